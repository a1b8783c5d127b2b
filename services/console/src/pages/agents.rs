//! The configured agents, and the workers that are connected.

use askama::Template;
use axum::Router;
use axum::routing::get;
use threadle_client::pb;

use super::{Result, render, show};
use crate::Console;
use crate::caller::Caller;

#[derive(Template)]
#[template(path = "agents.html")]
struct AgentsPage {
    agents: Vec<pb::AgentInfo>,
}

pub fn routes() -> Router<Console> {
    Router::new().route("/agents", get(page))
}

fn describe(kind: &str) -> &str {
    match kind {
        "llm" => "A model",
        "acp" => "A coding agent",
        "command" => "A command",
        "worker" => "A worker",
        "rehearsal" => "Walks any workflow with no model",
        other => other,
    }
}

async fn page(Caller { client }: Caller) -> Result {
    let mut agents = client.agents().await?;
    agents.sort_by_key(|agent| (!agent.missing.is_empty(), agent.kind != "worker"));
    Ok(render(&AgentsPage { agents }))
}
