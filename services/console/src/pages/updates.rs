//! What a page is told while it is open, as server-sent events of one JSON object each.

use std::time::Duration;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt};
use serde::Serialize;
use threadle_client::Problem;
use threadle_client::pb::{self, activity};

use super::show::{self, Html};
use super::{btw, transcript};
use crate::Console;

/// Well under the idle timeout of common proxies.
const HEARTBEAT: Duration = Duration::from_secs(15);

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Update {
    /// Something durable happened, so the page is out of date.
    Changed,
    /// Likewise, and the page will hold what was streamed.
    TurnOver,
    Started {
        name: String,
        hue: String,
    },
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    Progress {
        text: String,
    },
    Notice {
        text: String,
    },
    ToolCall {
        id: String,
        html: Html,
    },
    ToolResult {
        id: String,
        text: String,
        failed: bool,
    },
    /// The card of a btw exchange that the thread has not logged yet.
    Btw {
        html: Html,
    },
    /// What a supervisor's upkeep has cost.
    Upkeep {
        text: String,
    },
    /// The end of an answer to the page's own question.
    Done {
        html: Html,
    },
    Error {
        text: String,
    },
}

impl Update {
    pub fn of_activity(activity: pb::Activity) -> Option<Self> {
        Some(match activity.kind? {
            activity::Kind::Started(turn) => {
                let name = if turn.role.is_empty() { turn.agent } else { turn.role };
                Self::Started { hue: show::hue(&name), name }
            }
            activity::Kind::Text(text) => Self::Text { text },
            activity::Kind::Reasoning(text) => Self::Reasoning { text },
            activity::Kind::Progress(text) => Self::Progress { text },
            activity::Kind::Notice(text) => Self::Notice { text },
            activity::Kind::ToolCall(call) => {
                Self::ToolCall { html: transcript::tool(&call, None), id: call.id }
            }
            activity::Kind::ToolResult(result) => Self::ToolResult {
                text: show::clip(&result.content, transcript::TOOL_CHARACTERS).into_owned(),
                id: result.call_id,
                failed: result.is_error,
            },
            activity::Kind::Btw(exchange) => Self::Btw { html: btw::card(&exchange).html },
        })
    }
}

/// Ends when the process begins to stop, and the page then turns to another replica.
pub fn respond(
    console: &Console,
    updates: impl Stream<Item = Result<Option<Update>, Problem>> + Send + 'static,
) -> Response {
    let events = updates
        .filter_map(async |update| update.unwrap_or_else(|problem| Some(failure(problem))))
        .map(|update| Event::default().json_data(update))
        .take_until(console.host.draining.clone().cancelled_owned());
    let events = Sse::new(events).keep_alive(KeepAlive::new().interval(HEARTBEAT));
    // Otherwise nginx holds events back until it has a bufferful.
    ([("x-accel-buffering", "no")], events).into_response()
}

fn failure(Problem { message, hint, .. }: Problem) -> Update {
    Update::Error { text: format!("{message}\n{hint}").trim_end().to_owned() }
}
