//! The chat API, as REST and as a WebSocket. Each handler makes one call with its caller's rights.

mod extract;
mod frames;
mod openapi;
mod shapes;
mod socket;

use axum::routing::{get, post};
use axum::{Json, Router};
pub use extract::Parameters;
use threadle_client::pb;

use self::extract::{Body, Id, RequestId};
use self::shapes::{MessagePage, NewMessage, NewSession, Paging, Reply, Session};
use crate::Console;
use crate::caller::Caller;
use crate::error::HttpError;

const SESSIONS: &str = "/api/v1/chat/sessions";
const SESSION: &str = "/api/v1/chat/sessions/{id}";
const MESSAGES: &str = "/api/v1/chat/sessions/{id}/messages";

type Answer<T> = Result<Json<T>, HttpError>;

pub fn routes() -> Router<Console> {
    Router::new()
        .route("/api/v1/openapi.json", get(async || Json(openapi::document())))
        .route(SESSIONS, post(create_session))
        .route(SESSION, get(get_session).delete(close_session))
        .route(MESSAGES, get(list_messages).post(send_message))
        .route("/ws/chat/{id}", get(socket::open))
}

async fn create_session(
    Caller { client, .. }: Caller,
    RequestId(request_id): RequestId,
    Body(asked): Body<NewSession>,
) -> Answer<Session> {
    let request = pb::CreateSessionRequest {
        request_id,
        agent: asked.agent_name.unwrap_or_default(),
        instructions: asked.instructions.unwrap_or_default(),
        metadata: asked.metadata.unwrap_or_default(),
        ..Default::default()
    };
    Ok(Json(client.create_session(request).await?.into()))
}

async fn get_session(Caller { client, .. }: Caller, Id(id): Id) -> Answer<Session> {
    Ok(Json(client.session(&id).await?.into()))
}

async fn close_session(Caller { client, .. }: Caller, Id(id): Id) -> Answer<Session> {
    Ok(Json(client.close_session(&id).await?.into()))
}

async fn send_message(
    Caller { client, .. }: Caller,
    Id(session_id): Id,
    RequestId(request_id): RequestId,
    Body(NewMessage { content, interrupt }): Body<NewMessage>,
) -> Answer<Reply> {
    let request = pb::SendMessageRequest { request_id, session_id, content, interrupt };
    Ok(Json(client.send_message(request).await?.into()))
}

async fn list_messages(
    Caller { client, .. }: Caller,
    Id(session_id): Id,
    Parameters(Paging { page_size, page_token, newest_first }): Parameters<Paging>,
) -> Answer<MessagePage> {
    let request = pb::ListMessagesRequest { session_id, newest_first, page_size, page_token };
    Ok(Json(client.session_service().list_messages(request).await?.into_inner().into()))
}
