//! Opening a supervisor, and what its chat has that others lack: reminders, handoff cards, the
//! project's memory, and upkeep for as long as its page is in view.

use askama::Template;
use axum::routing::{get, post};
use axum::{Form, Router};
use futures::{Stream, StreamExt};
use serde::Deserialize;
use threadle_client::{Client, Problem, pb};

use super::show::{self, Html};
use super::timeline::Entry;
use super::updates::Update;
use super::{Result, created, done, markdown, render, status};
use crate::Console;
use crate::caller::Caller;

/// How much of the project's active work the panel lists.
const PANEL_ROWS: u32 = 8;

#[derive(Template)]
#[template(path = "supervisor.html")]
struct SupervisorPage {
    agents: Vec<pb::AgentInfo>,
}

#[derive(Template)]
#[template(path = "parts/supervisor.html")]
struct Panel<'a> {
    project: &'a str,
    list: pb::ListStatusesResponse,
    memories: Vec<pb::Memory>,
}

#[derive(Template)]
#[template(path = "parts/reminder.html")]
struct ReminderCard<'a> {
    reminder: &'a pb::Reminder,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Open {
    project: String,
    agent: String,
}

#[derive(Deserialize)]
struct Forget {
    project: String,
    id: String,
}

pub fn routes() -> Router<Console> {
    Router::new()
        .route("/supervisor", get(page).post(open))
        .route("/supervisor/forget", post(forget))
}

pub fn card(reminder: &pb::Reminder) -> Entry {
    Entry { at: reminder.at, html: Html::of(&ReminderCard { reminder }) }
}

pub async fn panel(client: &Client, project: &str) -> std::result::Result<Html, Problem> {
    let request = pb::ListStatusesRequest {
        project: project.to_owned(),
        page_size: PANEL_ROWS,
        ..Default::default()
    };
    let (list, memories) = tokio::try_join!(client.status_page(request), client.memories(project))?;
    Ok(Html::of(&Panel { project, list, memories }))
}

/// A failure is only shown in the panel: someone who may just read still sees the chat.
pub fn upkeep(
    client: &Client,
    session_id: &str,
) -> impl Stream<Item = std::result::Result<Option<Update>, Problem>> + use<> {
    let describe = |report: pb::SuperviseResponse| {
        let spent = Some(show::tokens(&report.usage)).filter(|spent| !spent.is_empty());
        let spent = spent.unwrap_or_else(|| "No tokens".to_owned());
        format!("{spent} so far, and {} left this hour.", show::amount(report.tokens_left))
    };
    client.supervise(session_id).map(move |report| {
        Ok(Some(Update::Upkeep { text: report.map_or_else(|problem| problem.message, describe) }))
    })
}

async fn page(Caller { client }: Caller) -> Result {
    let mut agents = client.agents().await?;
    agents.retain(|agent| agent.kind == "llm");
    Ok(render(&SupervisorPage { agents }))
}

async fn open(Caller { client }: Caller, Form(form): Form<Open>) -> Result {
    let (project, agent) = (form.project.trim().to_owned(), form.agent.trim().to_owned());
    let request = pb::OpenSupervisorRequest { project, agent, ..Default::default() };
    Ok(created(format!("/chats/{}", client.open_supervisor(request).await?.id), Vec::new()))
}

async fn forget(Caller { client }: Caller, Form(Forget { project, id }): Form<Forget>) -> Result {
    client.delete_memory(&project, &id).await?;
    Ok(done())
}
