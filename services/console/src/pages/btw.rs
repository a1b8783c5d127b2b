//! Saying something to a thread's or a chat's agent on the side.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::post;
use axum::{Form, Router};
use futures::TryStreamExt;
use threadle_client::BtwEvents;
use threadle_client::pb::{self, btw_update};

use super::show::{self, Html};
use super::timeline::Entry;
use super::updates::{self, Update};
use super::{Said, markdown};
use crate::Console;
use crate::caller::Caller;

#[derive(Template)]
#[template(path = "parts/btw.html")]
struct BtwCard<'a> {
    exchange: &'a pb::BtwExchange,
}

pub fn card(exchange: &pb::BtwExchange) -> Entry {
    Entry { at: exchange.at, html: Html::of(&BtwCard { exchange }) }
}

pub fn routes() -> Router<Console> {
    Router::new()
        .route("/threads/{id}/btw", post(to_thread))
        .route("/chats/{id}/btw", post(to_chat))
}

async fn to_thread(
    State(console): State<Console>,
    Caller { client }: Caller,
    Path(thread_id): Path<String>,
    Form(Said { text }): Form<Said>,
) -> Response {
    let request = pb::BtwThreadRequest { thread_id, text, ..Default::default() };
    respond(&console, client.btw_thread(request))
}

async fn to_chat(
    State(console): State<Console>,
    Caller { client }: Caller,
    Path(session_id): Path<String>,
    Form(Said { text }): Form<Said>,
) -> Response {
    let request = pb::BtwSessionRequest { session_id, text, ..Default::default() };
    respond(&console, client.btw_session(request))
}

pub fn respond(console: &Console, events: BtwEvents) -> Response {
    let update = |kind| match kind {
        btw_update::Kind::Text(text) => Update::Text { text },
        btw_update::Kind::Done(exchange) => Update::Done { html: card(&exchange).html },
    };
    updates::respond(console, events.map_ok(move |event| event.kind.map(update)))
}
