//! The bus's mailboxes, and its dead letters, which can be replayed.

use askama::Template;
use axum::extract::Query;
use axum::routing::{get, post};
use axum::{Form, Router};
use serde::Deserialize;
use threadle_client::pb;

use super::{PAGE_ROWS, Result, done, render, show};
use crate::Console;
use crate::caller::Caller;

const PAYLOAD_CHARACTERS: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Place {
    /// The page of mailboxes.
    page: String,
    /// Only this address's dead letters.
    agent: String,
}

#[derive(Template)]
#[template(path = "bus.html")]
struct BusPage {
    mailboxes: Vec<pb::Mailbox>,
    page: String,
    next_page: String,
    agent: String,
    dead: pb::ListDeadLettersResponse,
}

#[derive(Deserialize)]
struct Letter {
    agent: String,
    id: String,
}

pub fn routes() -> Router<Console> {
    Router::new().route("/bus", get(page)).route("/bus/replay", post(replay))
}

async fn page(Caller { client }: Caller, Query(Place { page, agent }): Query<Place>) -> Result {
    let (mut bus, page_size, page_token) = (client.message_bus(), PAGE_ROWS, page.clone());
    let request = pb::ListMailboxesRequest { page_size, page_token, ..Default::default() };
    let pb::ListMailboxesResponse { mailboxes, next_page_token: next_page, .. } =
        bus.list_mailboxes(request).await?.into_inner();
    let request =
        pb::ListDeadLettersRequest { page_size, agent: agent.clone(), ..Default::default() };
    let dead = bus.list_dead_letters(request).await?.into_inner();
    Ok(render(&BusPage { mailboxes, page, next_page, agent, dead }))
}

async fn replay(Caller { client }: Caller, Form(Letter { agent, id }): Form<Letter>) -> Result {
    let request = pb::ReplayDeadLettersRequest { agent, ids: vec![id], ..Default::default() };
    client.message_bus().replay_dead_letters(request).await?;
    Ok(done())
}
