//! Turns an [`Answer`] into an HTTP response.

use std::io;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use serde_json::json;

use crate::answer::{Break, Form, Piece, Reply};
use crate::{Answer, Api, Seen, anthropic, gemini, openai, responses};

pub(crate) enum Frame {
    Bytes(Vec<u8>),
    Break(Break),
}

pub(crate) async fn respond(answer: Answer, seen: &Seen) -> Response {
    let mut response = match answer.form {
        Form::Error(status, message) => error(seen.api, status, &message),
        Form::Raw(status, chunks) => {
            (code(status), body(chunks.into_iter().map(Frame::Bytes).collect())).into_response()
        }
        Form::Reply if seen.is_streamed() => {
            let frames = match seen.api {
                Api::OpenAi => openai::streamed(&answer.reply, seen),
                Api::Anthropic => anthropic::streamed(&answer.reply, seen),
                Api::Responses => responses::streamed(&answer.reply, seen),
                Api::Gemini => gemini::streamed(&answer.reply),
            };
            ([("content-type", "text/event-stream")], body(frames)).into_response()
        }
        Form::Reply => whole(&answer.reply, seen).await,
    };
    for (name, value) in answer.headers {
        let name: axum::http::HeaderName = name.parse().expect("the script names a valid header");
        response.headers_mut().insert(name, value.parse().expect("the header's value is valid"));
    }
    response
}

pub(crate) fn error(api: Api, status: u16, message: &str) -> Response {
    let kind = match status {
        429 => "rate_limit_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    let mut body = json!({ "error": { "type": kind, "message": message } });
    if api == Api::Anthropic {
        body["type"] = "error".into();
    }
    (code(status), Json(body)).into_response()
}

async fn whole(reply: &Reply, seen: &Seen) -> Response {
    for piece in &reply.pieces {
        match piece {
            Piece::Break(Break::Wait(gate)) => gate.pass().await,
            Piece::Break(Break::Drop) => {
                return Response::new(body(vec![Frame::Break(Break::Drop)]));
            }
            _ => {}
        }
    }
    Json(match seen.api {
        Api::OpenAi => openai::whole(reply, seen),
        Api::Anthropic => anthropic::whole(reply, seen),
        Api::Responses | Api::Gemini => return error(seen.api, 400, "this API is only streamed"),
    })
    .into_response()
}

fn body(frames: Vec<Frame>) -> Body {
    Body::from_stream(futures::stream::iter(frames).then(|frame| async {
        // Yielding lets the frame before this one reach the socket.
        tokio::task::yield_now().await;
        match frame {
            Frame::Bytes(bytes) => Ok(bytes),
            Frame::Break(Break::Wait(gate)) => {
                gate.pass().await;
                Ok(Vec::new())
            }
            Frame::Break(Break::Drop) => Err(io::Error::other("the script drops the connection")),
        }
    }))
}

fn code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).expect("the script gives a valid status")
}
