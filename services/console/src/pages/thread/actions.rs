//! The forms that start and steer a thread. A run belongs to the server, and outlives the page.

use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::post;
use axum::{Form, Router};
use futures::TryStreamExt;
use serde::Deserialize;
use threadle_client::pb::{self, new_thread, thread_event};

use crate::Console;
use crate::caller::Caller;
use crate::pages::updates::{self, Update};
use crate::pages::{Result, Said, created, done};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Start {
    /// The name of an added workflow, or nothing to use `source`.
    workflow: String,
    source: String,
    text: String,
    agent: String,
    cwd: String,
}

#[derive(Deserialize)]
struct Poke {
    text: String,
    /// The step that the person was looking at.
    head: String,
}

pub fn routes() -> Router<Console> {
    Router::new()
        .route("/threads", post(start))
        .route("/threads/{id}/resume", post(resume))
        .route("/threads/{id}/poke", post(poke))
        .route("/threads/{id}/note", post(note))
        .route("/threads/{id}/pause", post(pause))
        .route("/threads/{id}/stop", post(stop))
        .route("/threads/{id}/cancel", post(cancel))
}

fn detached() -> Option<pb::RunOptions> {
    Some(pb::RunOptions { detach: true, ..Default::default() })
}

async fn start(Caller { client }: Caller, Form(form): Form<Start>) -> Result {
    let workflow = if form.workflow.is_empty() {
        let file = pb::SourceFile { path: "workflow.yaml".to_owned(), text: form.source };
        new_thread::Workflow::Source(pb::WorkflowSource { files: vec![file] })
    } else {
        new_thread::Workflow::WorkflowName(form.workflow)
    };
    let thread = Some(pb::NewThread {
        workflow: Some(workflow),
        prompt: form.text,
        agent: form.agent.trim().to_owned(),
        cwd: form.cwd.trim().to_owned(),
        ..Default::default()
    });
    let request = pb::RunThreadRequest { thread, options: detached(), ..Default::default() };
    let result = client.run(request).result().await?;
    Ok(created(format!("/threads/{}", result.thread.unwrap_or_default().id), result.notices))
}

async fn resume(
    Caller { client }: Caller,
    Path(thread_id): Path<String>,
    Form(Said { text: prompt }): Form<Said>,
) -> Result {
    let request =
        pb::ResumeThreadRequest { thread_id, prompt, options: detached(), ..Default::default() };
    client.resume(request).result().await?;
    Ok(done())
}

/// It is followed to its end, since a poke that fails leaves no trace in the thread.
async fn poke(
    State(console): State<Console>,
    Caller { client }: Caller,
    Path(thread_id): Path<String>,
    Form(Poke { text: prompt, head: if_head }): Form<Poke>,
) -> Response {
    let options = Some(pb::RunOptions { detail: pb::Detail::Result.into(), ..Default::default() });
    let request =
        pb::PokeThreadRequest { thread_id, prompt, if_head, options, ..Default::default() };
    let update = |event: pb::ThreadEvent| match event.kind? {
        thread_event::Kind::Result(result) => {
            Some(Update::Notice { text: result.notices.join("\n") })
        }
        _ => None,
    };
    updates::respond(&console, client.poke(request).map_ok(update))
}

async fn note(
    State(console): State<Console>,
    Caller { client }: Caller,
    Path(thread_id): Path<String>,
    Form(Said { text }): Form<Said>,
) -> Response {
    let kind = pb::BtwKind::Info.into();
    let request = pb::BtwThreadRequest { thread_id, text, kind, ..Default::default() };
    crate::pages::btw::respond(&console, client.btw_thread(request))
}

async fn pause(Caller { client }: Caller, Path(id): Path<String>) -> Result {
    client.pause(&id).await?;
    Ok(done())
}

async fn stop(Caller { client }: Caller, Path(id): Path<String>) -> Result {
    client.stop(&id).await?;
    Ok(done())
}

async fn cancel(Caller { client }: Caller, Path(id): Path<String>) -> Result {
    client.cancel(&id).await?;
    Ok(done())
}
