//! A thread's page: its timeline, its workflow's graph and its status.

mod actions;
mod graph;

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query, State};
use axum::routing::get;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use threadle_client::pb::{self, ThreadState, activity, thread_event};
use threadle_client::{Client, Problem, ThreadEvents};

use self::graph::Graph;
use super::show::{self, Html};
use super::timeline::{Entry, Moment, Place, Timeline};
use super::updates::{self, Update};
use super::{btw, markdown, questions, render, status, step, transcript};
use crate::Console;
use crate::caller::Caller;

const PAGE_STEPS: u32 = 20;
/// The graph shows the path of at most this many of the latest steps.
const PATH_STEPS: u32 = 200;

#[derive(Template)]
#[template(path = "thread.html")]
struct ThreadPage {
    thread: pb::Thread,
    /// Only on the first page.
    task: Option<String>,
    timeline: Timeline,
    unfinished: Vec<Entry>,
    questions: Vec<Html>,
    graph: Graph,
    status: Html,
}

impl ThreadPage {
    fn is(&self, state: ThreadState) -> bool {
        self.thread.state() == state
    }
}

pub fn routes() -> Router<Console> {
    Router::new()
        .route("/threads/{id}", get(page))
        .route("/threads/{id}/events", get(events))
        .merge(actions::routes())
}

async fn page(
    Caller { client }: Caller,
    Path(id): Path<String>,
    Query(place): Query<Place>,
) -> super::Result {
    let thread = client.thread(&id).await?;
    let ((task, timeline), unfinished, questions, graph, status) = tokio::try_join!(
        timeline(&client, &thread, &place),
        unfinished(&client, &thread),
        questions::open(&client, &thread.id),
        graph(&client, &thread),
        status::panel(&client, &thread.id),
    )?;
    Ok(render(&ThreadPage { thread, task, timeline, unfinished, questions, graph, status }))
}

async fn steps(
    client: &Client,
    thread: &pb::Thread,
    request: pb::ListStepsRequest,
) -> Result<pb::ListStepsResponse, Problem> {
    let request = pb::ListStepsRequest { thread_id: thread.id.clone(), ..request };
    let mut page = client.step_service().list_steps(request).await?.into_inner();
    page.steps.reverse();
    Ok(page)
}

async fn timeline(
    client: &Client,
    thread: &pb::Thread,
    place: &Place,
) -> Result<(Option<String>, Timeline), Problem> {
    let page_token = place.page.clone();
    let request = pb::ListStepsRequest { page_size: PAGE_STEPS, page_token, ..Default::default() };
    let page = steps(client, thread, request).await?;
    let cards = try_join_all(page.steps.iter().map(|it| step::card(client, it, thread))).await?;
    let task = match page.steps.first() {
        None => Some(thread.title.clone()),
        Some(first) if first.previous.is_empty() => Some(task(client, thread, first).await?),
        Some(_) => None,
    };
    let log = |cursor| watch(client, thread, cursor, pb::Detail::Steps).map_ok(moment);
    let mut timeline = Timeline::of(cards, page.next_page_token, place, thread.cursor, log).await?;
    if timeline.is_latest && thread.state() != ThreadState::Running {
        timeline = timeline.with(unlogged_btws(client, thread).await?);
    }
    Ok((task, timeline))
}

/// Reading a thread up to its first step gives a heading and the task.
async fn task(client: &Client, thread: &pb::Thread, first: &pb::Step) -> Result<String, Problem> {
    let (thread_id, before) = (thread.id.clone(), first.id.clone());
    let text = client.read_thread(pb::ReadThreadRequest { thread_id, before, quota: 0 }).await?;
    Ok(text.markdown.split_once("## Task\n").map_or(&*thread.title, |(_, task)| task).to_owned())
}

fn watch(client: &Client, thread: &pb::Thread, cursor: u64, detail: pb::Detail) -> ThreadEvents {
    let (thread_id, detail) = (thread.id.clone(), detail.into());
    client.watch(pb::WatchThreadRequest { thread_id, cursor, detail, follow: false })
}

fn moment(event: pb::ThreadEvent) -> (u64, Moment) {
    let moment = match event.kind {
        Some(thread_event::Kind::Step(step)) => Moment::Clock(step.completed_at),
        Some(thread_event::Kind::Question(question)) => questions::moment(&question),
        Some(thread_event::Kind::Btw(exchange)) => Moment::Aside(btw::card(&exchange)),
        _ => Moment::Other,
    };
    (event.cursor, moment)
}

/// A btw leaves a thread at rest untouched, so it comes as activity until the next run logs it.
async fn unlogged_btws(client: &Client, thread: &pb::Thread) -> Result<Vec<Entry>, Problem> {
    let mut events = watch(client, thread, thread.cursor, pb::Detail::Unspecified);
    let mut cards = Vec::new();
    while let Some(thread_event::Kind::Activity(pb::Activity {
        kind: Some(activity::Kind::Btw(exchange)),
    })) = events.try_next().await?.and_then(|event| event.kind)
    {
        cards.push(btw::card(&exchange));
    }
    Ok(cards)
}

/// What the agent had written when it failed or was stopped.
async fn unfinished(client: &Client, thread: &pb::Thread) -> Result<Vec<Entry>, Problem> {
    if thread.unfinished_turn.is_empty() || thread.state() == ThreadState::Running {
        return Ok(Vec::new());
    }
    let mut messages = client.turn(&thread.unfinished_turn).await?.messages;
    messages.retain(|it| matches!(it.role(), pb::MessageRole::Assistant | pb::MessageRole::Tool));
    Ok(transcript::entries("unfinished", &messages))
}

async fn graph(client: &Client, thread: &pb::Thread) -> Result<Graph, Problem> {
    let request =
        pb::ListStepsRequest { page_size: PATH_STEPS, omit_bodies: true, ..Default::default() };
    let (workflow, path) =
        tokio::try_join!(client.workflow(&thread.workflow_id), steps(client, thread, request))?;
    Ok(Graph::of(&workflow, &path.steps, thread))
}

async fn events(
    State(console): State<Console>,
    Caller { client }: Caller,
    Path(id): Path<String>,
) -> super::Result {
    let pb::Thread { id: thread_id, cursor, .. } = client.thread(&id).await?;
    let request = pb::WatchThreadRequest { thread_id, cursor, follow: true, ..Default::default() };
    let update = |event: pb::ThreadEvent| match event.kind? {
        thread_event::Kind::Activity(activity) => Update::of_activity(activity),
        thread_event::Kind::Step(_) => Some(Update::TurnOver),
        thread_event::Kind::StateChange(change) if change.state() != ThreadState::Running => {
            Some(Update::TurnOver)
        }
        _ => Some(Update::Changed),
    };
    // The page may be older than the cursor.
    let first = stream::iter([Ok(Some(Update::Changed))]);
    Ok(updates::respond(&console, first.chain(client.watch(request).map_ok(update))))
}
