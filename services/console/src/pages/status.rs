//! The status panel of a thread or a chat, and taking its work over.

use askama::Template;
use axum::Router;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use threadle_client::{Client, Problem, pb};

use super::show::{self, Html};
use super::{Result, created, done, markdown};
use crate::Console;
use crate::caller::Caller;

#[derive(Template)]
#[template(path = "parts/status.html")]
struct Panel {
    status: pb::StatusDocument,
}

pub fn routes() -> Router<Console> {
    Router::new()
        .route("/statuses/{id}", get(go_to))
        .route("/statuses/{id}/refresh", post(refresh))
        .route("/statuses/{id}/take-over", post(take_over))
}

pub async fn panel(client: &Client, id: &str) -> std::result::Result<Html, Problem> {
    Ok(Html::of(&Panel { status: client.status(id).await? }))
}

/// The page of the work that a document is about.
pub fn path(status: &pb::StatusDocument) -> String {
    let section = if status.kind() == pb::WorkKind::Thread { "threads" } else { "chats" };
    format!("/{section}/{}", status.id)
}

/// The page of the work that starts from a card.
pub fn successor(card: &pb::HandoffCard) -> String {
    match card.thread_id.as_str() {
        "" => format!("/chats/{}", card.session_id),
        id => format!("/threads/{id}"),
    }
}

/// For a link that does not know whether its id is a thread's or a chat's.
async fn go_to(Caller { client }: Caller, Path(id): Path<String>) -> Result {
    Ok(Redirect::to(&path(&client.status(&id).await?)).into_response())
}

async fn refresh(Caller { client }: Caller, Path(id): Path<String>) -> Result {
    client.refresh_status(pb::RefreshStatusRequest { id, ..Default::default() }).await?;
    Ok(done())
}

async fn take_over(Caller { client }: Caller, Path(id): Path<String>) -> Result {
    let taken = client.take_over(pb::TakeOverRequest { id, ..Default::default() }).await?;
    Ok(created(successor(&taken.card.unwrap_or_default()), taken.notices))
}
