//! The WebSocket's frames, and how a session's events become them. Nothing here does I/O.
//!
//! A frame's cursor never passes an event of which a frame is still to come, so a client that
//! reconnects with the last cursor that it saw misses nothing.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use threadle_client::pb::activity::Kind as Activity;
use threadle_client::pb::session_event::Kind as Event;
use threadle_client::{Problem, pb};
use tonic::Code;

use super::shapes::{Reply, ToolCall};

#[derive(Deserialize)]
pub struct Incoming {
    #[serde(default)]
    pub request_id: String,
    #[serde(flatten)]
    pub kind: Asked,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Asked {
    Message {
        content: String,
        #[serde(default)]
        interrupt: bool,
    },
    Cancel,
    Answer {
        content: String,
        question_id: Option<String>,
    },
    Btw {
        #[serde(alias = "question")]
        content: String,
        kind: Option<BtwKind>,
    },
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BtwKind {
    Question = pb::BtwKind::Question as isize,
    Info = pb::BtwKind::Info as isize,
}

#[derive(Debug, Serialize)]
pub struct Frame {
    #[serde(flatten)]
    kind: Told,
    cursor: u64,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Told {
    Token {
        content: String,
        /// It begins a message, so the text that the client holds is over or void.
        first: bool,
    },
    ToolCall(ToolCall),
    ToolResult {
        id: String,
        name: String,
        content: String,
        is_error: bool,
    },
    AskHuman {
        question_id: String,
        question: String,
        options: Vec<String>,
        approval: bool,
    },
    Btw {
        id: String,
        kind: BtwKind,
        question: String,
        content: String,
    },
    FinalAnswer {
        request_id: String,
        #[serde(flatten)]
        reply: Reply,
    },
    Error {
        request_id: String,
        reason: String,
        content: String,
        hint: String,
    },
}

/// What one socket has been told.
#[derive(Default)]
pub struct Teller {
    cursor: u64,
    is_mid_message: bool,
    /// How many frames of this turn were about each call. Some models use an id more than once.
    told_of: HashMap<String, usize>,
}

impl Teller {
    pub fn at(cursor: u64) -> Self {
        Self { cursor, ..Self::default() }
    }

    pub fn error(&self, request_id: String, problem: Problem) -> Frame {
        self.frame(error(request_id, problem))
    }

    pub fn question(&self, question: pb::Question) -> Frame {
        self.frame(ask_human(question))
    }

    pub fn event(&mut self, event: pb::SessionEvent) -> Vec<Frame> {
        let mut frames = Vec::new();
        let told = match event.kind {
            Some(Event::Activity(activity)) => activity.kind.and_then(|it| self.activity(it)),
            Some(Event::Question(it)) if it.state() == pb::QuestionState::Open => {
                Some(ask_human(it))
            }
            Some(Event::Btw(exchange)) => Some(btw(exchange)),
            Some(Event::Reply(reply)) => {
                // Activity is not stored, so that of a turn which ended meanwhile is made again.
                for (id, told) in tool_use(&reply.messages) {
                    match self.told_of.get_mut(id) {
                        Some(count @ 1..) => *count -= 1,
                        _ => frames.push(self.frame(told)),
                    }
                }
                *self = Self::at(self.cursor);
                Some(ending(reply))
            }
            Some(Event::State(state)) if state == pb::SessionState::Closed as i32 => {
                let closed = "the session was closed";
                Some(error(
                    String::new(),
                    Problem::new(Code::FailedPrecondition, "SESSION_CLOSED", closed),
                ))
            }
            _ => None,
        };
        self.cursor = event.cursor;
        frames.extend(told.map(|told| self.frame(told)));
        frames
    }

    fn frame(&self, kind: Told) -> Frame {
        Frame { kind, cursor: self.cursor }
    }

    fn activity(&mut self, activity: Activity) -> Option<Told> {
        match activity {
            Activity::Text(content) => {
                let first = !std::mem::replace(&mut self.is_mid_message, true);
                Some(Told::Token { content, first })
            }
            Activity::Started(_) | Activity::Notice(_) => {
                self.is_mid_message = false;
                None
            }
            Activity::ToolCall(call) => {
                self.is_mid_message = false;
                *self.told_of.entry(call.id.clone()).or_default() += 1;
                Some(Told::ToolCall(call.into()))
            }
            Activity::ToolResult(pb::ToolResult { call_id: id, name, content, is_error }) => {
                *self.told_of.entry(id.clone()).or_default() += 1;
                Some(Told::ToolResult { id, name, content, is_error })
            }
            Activity::Reasoning(_) | Activity::Progress(_) | Activity::Btw(_) => None,
        }
    }
}

/// A turn's calls and results, each with the call's id.
fn tool_use(messages: &[pb::Message]) -> Vec<(&str, Told)> {
    let (mut all, mut open): (_, &[pb::ToolCall]) = (Vec::new(), &[]);
    for message in messages {
        if message.role() == pb::MessageRole::Tool {
            let id = &message.tool_call_id;
            let name = open.iter().find(|call| call.id == *id).map(|call| call.name.clone());
            let result = Told::ToolResult {
                id: id.clone(),
                name: name.unwrap_or_default(),
                content: message.content.clone(),
                is_error: message.is_error,
            };
            all.push((id.as_str(), result));
        } else if !message.tool_calls.is_empty() {
            open = &message.tool_calls;
            all.extend(open.iter().map(|it| (it.id.as_str(), Told::ToolCall(it.clone().into()))));
        }
    }
    all
}

fn ending(reply: pb::ChatReply) -> Told {
    let request_id = reply.request_id.clone();
    if reply.error.is_empty() {
        return Told::FinalAnswer { request_id, reply: reply.into() };
    }
    let message = format!("the agent failed: {}", reply.error);
    error(request_id, Problem::new(Code::Aborted, "TURN_FAILED", message))
}

fn ask_human(pb::Question { id, text, options, approval, .. }: pb::Question) -> Told {
    Told::AskHuman { question_id: id, question: text, options, approval }
}

fn btw(exchange: pb::BtwExchange) -> Told {
    let kind = if exchange.kind() == pb::BtwKind::Info { BtwKind::Info } else { BtwKind::Question };
    Told::Btw { id: exchange.id, kind, question: exchange.text, content: exchange.answer }
}

fn error(request_id: String, Problem { reason, message, hint, .. }: Problem) -> Told {
    Told::Error { request_id, reason, content: message, hint }
}
