//! The list of chats, and starting one.

use askama::Template;
use axum::extract::Query;
use axum::routing::get;
use axum::{Form, Router};
use serde::Deserialize;
use threadle_client::pb;

use super::{PAGE_ROWS, Paging, Result, created, render, show};
use crate::Console;
use crate::caller::Caller;

#[derive(Template)]
#[template(path = "chats.html")]
struct ChatsPage {
    sessions: Vec<pb::Session>,
    page: String,
    next_page: String,
    agents: Vec<pb::AgentInfo>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Start {
    agent: String,
    cwd: String,
}

pub fn routes() -> Router<Console> {
    Router::new().route("/chats", get(page).post(start))
}

async fn page(Caller { client }: Caller, Query(Paging { page }): Query<Paging>) -> Result {
    let page_token = page.clone();
    let request =
        pb::ListSessionsRequest { page_size: PAGE_ROWS, page_token, ..Default::default() };
    let pb::ListSessionsResponse { sessions, next_page_token: next_page } =
        client.session_service().list_sessions(request).await?.into_inner();
    Ok(render(&ChatsPage { sessions, page, next_page, agents: client.agents().await? }))
}

async fn start(Caller { client }: Caller, Form(form): Form<Start>) -> Result {
    let (agent, cwd) = (form.agent.trim().to_owned(), form.cwd.trim().to_owned());
    let request = pb::CreateSessionRequest { agent, cwd, ..Default::default() };
    Ok(created(format!("/chats/{}", client.create_session(request).await?.id), Vec::new()))
}
