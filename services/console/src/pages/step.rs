//! A step's card, and what can be done with any step: ask it, fork it and look inside it.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use futures::TryStreamExt;
use serde_json::{Map, Value};
use threadle_client::pb::{self, ask_step_response};
use threadle_client::{Client, Problem};

use super::show::{self, Html};
use super::timeline::Entry;
use super::updates::{self, Update};
use super::{Result, Said, created, diff, markdown, render, transcript};
use crate::Console;
use crate::caller::Caller;

const FIELDS: usize = 40;
const FIELD_CHARACTERS: usize = 2000;

#[derive(Template)]
#[template(path = "parts/step.html")]
struct StepCard<'a> {
    step: &'a pb::Step,
    tools: String,
    /// The thread in which this step can be poked.
    head_of: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "parts/turn.html")]
struct TurnPart {
    entries: Vec<Entry>,
}

#[derive(Template)]
#[template(path = "parts/changes.html")]
struct ChangesPart {
    old: pb::Step,
    changes: Vec<diff::Change>,
}

#[derive(Template)]
#[template(path = "parts/answer.html")]
struct AnswerPart {
    answer: pb::Answer,
}

pub fn routes() -> Router<Console> {
    Router::new()
        .route("/steps/{id}/text", get(text))
        .route("/steps/{id}/turn", get(turn))
        .route("/steps/{id}/changes", get(changes))
        .route("/steps/{id}/ask", post(ask))
        .route("/steps/{id}/fork", post(fork))
}

pub async fn card(
    client: &Client,
    step: &pb::Step,
    thread: &pb::Thread,
) -> std::result::Result<Entry, Problem> {
    let is_head = thread.head == step.id && thread.state() != pb::ThreadState::Cancelled;
    let head_of = is_head.then_some(thread.id.as_str());
    let tools = transcript::tool_summary(&client.turn(&step.id).await?.messages);
    Ok(Entry { at: step.completed_at, html: Html::of(&StepCard { step, tools, head_of }) })
}

/// The output's fields but for its status, as text.
fn fields(step: &pb::Step) -> Vec<(String, String)> {
    let output: Map<String, Value> = serde_json::from_str(&step.output_json).unwrap_or_default();
    let text = |value| match value {
        Value::String(text) => text,
        other => other.to_string(),
    };
    output
        .into_iter()
        .filter(|(key, _)| key != "$status")
        .map(|(key, it)| (key, text(it)))
        .collect()
}

impl StepCard<'_> {
    fn is_clipped(&self, fields: &[(String, String)]) -> bool {
        self.step.body.chars().nth(markdown::MOST_CHARACTERS).is_some()
            || fields.len() > FIELDS
            || fields.iter().any(|(_, value)| value.chars().nth(FIELD_CHARACTERS).is_some())
    }
}

/// All that a step said, as plain text.
fn whole(step: &pb::Step) -> String {
    let fields: String = fields(step).iter().map(|(key, it)| format!("{key}: {it}\n")).collect();
    format!("status: {}\n{fields}\n{}\n", step.status, step.body.trim())
}

async fn text(Caller { client }: Caller, Path(id): Path<String>) -> Result {
    Ok(whole(&client.step(&id).await?).into_response())
}

async fn turn(Caller { client }: Caller, Path(id): Path<String>) -> Result {
    let turn = client.turn(&id).await?;
    Ok(render(&TurnPart { entries: transcript::entries(&turn.id, &turn.messages) }))
}

async fn changes(Caller { client }: Caller, Path(id): Path<String>) -> Result {
    let new = client.step(&id).await?;
    let old = client.step(&new.revises).await?;
    let shown = |step| show::clip(&whole(step), markdown::MOST_CHARACTERS).into_owned();
    let (before, after) = (shown(&old), shown(&new));
    let changes =
        threadle_service::heavy(before.len() + after.len(), || diff::changes(&before, &after));
    Ok(render(&ChangesPart { old, changes }))
}

async fn ask(
    State(console): State<Console>,
    Caller { client }: Caller,
    Path(step_id): Path<String>,
    Form(Said { text }): Form<Said>,
) -> Response {
    let events = client.ask(pb::AskStepRequest { step_id, question: text, ..Default::default() });
    let update = |response: pb::AskStepResponse| match response.kind? {
        ask_step_response::Kind::Activity(activity) => Update::of_activity(activity),
        ask_step_response::Kind::Answer(answer) => {
            Some(Update::Done { html: Html::of(&AnswerPart { answer }) })
        }
        ask_step_response::Kind::Heartbeat(_) => None,
    };
    updates::respond(&console, events.map_ok(update))
}

async fn fork(Caller { client }: Caller, Path(step_id): Path<String>) -> Result {
    let forked = client.fork(pb::ForkStepRequest { step_id, ..Default::default() }).await?;
    Ok(created(format!("/threads/{}", forked.thread.unwrap_or_default().id), forked.notices))
}
