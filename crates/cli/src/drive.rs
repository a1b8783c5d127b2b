//! Carries out a request to run threads, in the foreground or the background.
//!
//! An interrupted command leaves its threads idle, and stops only runs that it started itself.

pub mod background;
mod job;
mod live;

use std::time::Duration;

use anyhow::Context as _;
use futures::{StreamExt, TryStreamExt, stream};
pub use job::Job;
pub use live::Live;
use serde_json::json;
use threadle_client::pb::thread_event::Kind;
use threadle_client::{Client, Problem, ThreadEvents, pb};
use tokio_util::sync::CancellationToken;

use crate::context::Context;
use crate::exit::Exit;
use crate::interrupt;
use crate::output::{self, ClosedPipe, text};

/// How long an interrupted command tries to reach a server that is away.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
const STOPS_AT_ONCE: usize = 64;

/// Runs one thread and shows it live.
pub async fn foreground(context: &Context, job: Job) -> anyhow::Result<Exit> {
    let client = context.client().await?;
    let interrupted = interrupt::listen()?;
    let mut live = Live::new(context.out);
    let mut events = job.follow(client, live.detail());
    // Until the first event the run may yet be refused, and the thread be someone else's to stop.
    let mut event = next(&mut events).await?;
    let id = event.thread_id.clone();
    if !matches!(event.kind, Some(Kind::Result(_))) {
        live.announce(&id);
    }
    // The work matters more than the view of it, so a failed write is reported only at the end.
    let mut written = Ok(());
    let (result, exit) = loop {
        if let Some(Kind::Result(result)) = event.kind {
            break (result, None);
        }
        written = written.and_then(|()| live.show(&event));
        event = match interrupted.run_until_cancelled(live.next(client, &mut events)).await {
            Some(event) => event.map_err(|error| explain_outage(error, &id))?,
            None => {
                break (wind_up(client, &id, events, &mut live).await?, Some(Exit::Interrupted));
            }
        };
    };
    drop(live);
    let thread = result.thread.unwrap_or_default();
    result.notices.iter().for_each(|notice| context.out.notice(notice));
    match written.and_then(|()| output::thread::report(context.out, &thread)) {
        Err(error) if !error.is::<ClosedPipe>() => Err(error),
        _ if thread.state() == pb::ThreadState::Cancelled => Ok(exit.unwrap_or(Exit::Failed)),
        _ => Ok(exit.unwrap_or(Exit::after(&thread))),
    }
}

/// The next event of a stream that has not yet given its result.
pub async fn next(events: &mut ThreadEvents) -> anyhow::Result<pb::ThreadEvent> {
    events.try_next().await?.context("the stream of events ended early")
}

fn explain_outage(error: anyhow::Error, id: &str) -> anyhow::Error {
    match error.downcast_ref::<Problem>().filter(|problem| problem.is_transient()) {
        Some(problem) => {
            let id = text::short(id);
            let hint =
                format!("the run goes on when the server is back: `threadle thread watch {id}`");
            anyhow::Error::new(problem.clone().hint(hint)).context("lost the server")
        }
        None => error,
    }
}

/// Stops the run, and shows any step that it finished meanwhile.
async fn wind_up(
    client: &Client,
    id: &str,
    mut events: ThreadEvents,
    live: &mut Live,
) -> anyhow::Result<pb::RunResult> {
    let stopped = stop(client, id).await;
    let thread = stopped.with_context(|| format!("cannot stop thread {}", text::short(id)))?;
    let rest = async {
        while let Some(Ok(event)) = events.next().await {
            live.show(&event).ok();
        }
    };
    tokio::time::timeout(STOP_PATIENCE, rest).await.ok();
    Ok(pb::RunResult { thread: Some(thread), notices: vec!["the run was interrupted".to_owned()] })
}

async fn stop(client: &Client, id: &str) -> Result<pb::Thread, Problem> {
    client.clone().with_patience(STOP_PATIENCE).stop(id).await
}

/// Resumes every suspended thread that matches, and stays until they stop running.
pub async fn resume_all(
    context: &Context,
    request: pb::ResumeThreadsRequest,
) -> anyhow::Result<Exit> {
    let (client, out) = (context.client().await?, context.out);
    let interrupted = interrupt::listen()?;
    let ids = client.resume_all(request).await?;
    out.status(&resumed(ids.len()));
    let threads = see_through(client, &ids, &interrupted).await?;
    let summaries = || threads.iter().map(|it| output::thread::summary(it) + "\n").collect();
    out.result(&json!({ "threadIds": ids, "threads": threads }), summaries)?;
    if interrupted.is_cancelled() {
        out.hint("go on with `threadle thread resume THREAD` for each idle thread");
        return Ok(Exit::Interrupted);
    }
    Ok(threads.iter().map(Exit::after).find(|exit| *exit != Exit::Done).unwrap_or(Exit::Done))
}

fn resumed(threads: usize) -> String {
    match threads {
        0 => "No suspended thread matches.".to_owned(),
        count => format!("Resumed {}.", text::counted(count as u64, "thread")),
    }
}

/// Waits until none of the threads is running, or stops those that are left when interrupted.
async fn see_through(
    client: &Client,
    ids: &[String],
    interrupted: &CancellationToken,
) -> Result<Vec<pb::Thread>, Problem> {
    let mut outcomes = Vec::with_capacity(ids.len());
    for id in ids {
        match interrupted.run_until_cancelled(client.join(id, None)).await {
            Some(outcome) => outcomes.push(outcome),
            None => break,
        }
    }
    let stops = stream::iter(&ids[outcomes.len()..]).map(|id| stop(client, id));
    outcomes.extend(stops.buffered(STOPS_AT_ONCE).collect::<Vec<_>>().await);
    // One that finished early may have been deleted while we waited for the others.
    outcomes.retain(|outcome| !outcome.as_ref().is_err_and(|it| it.code == tonic::Code::NotFound));
    outcomes.into_iter().collect()
}
