//! The configured agents, and the workers that are connected.

use askama::Template;
use threadle_client::pb;

use super::{Result, render};
use crate::caller::Caller;

#[derive(Template)]
#[template(path = "agents.html")]
struct AgentsPage {
    agents: Vec<pb::AgentInfo>,
}

pub async fn page(Caller { client }: Caller) -> Result {
    Ok(render(&AgentsPage { agents: client.agents().await? }))
}
