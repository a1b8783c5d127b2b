//! Shows a plan live, until it stops running or the command is interrupted.

use anyhow::Context as _;
use futures::TryStreamExt;
use threadle_client::pb::plan_event::Kind;
use threadle_client::pb::{self, PlanState, ReflectionState, TaskState};

use super::show;
use crate::context::Context;
use crate::exit::Exit;
use crate::interrupt;
use crate::output::{ClosedPipe, Output, Spinner, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Interest {
    /// This command set the plan running, and its exit code says how that went.
    Running,
    Watching,
}

pub async fn follow(
    context: &Context,
    id: &str,
    cursor: u64,
    interest: Interest,
) -> anyhow::Result<Exit> {
    let (client, out) = (context.client().await?, context.out);
    let interrupted = interrupt::listen()?;
    let request = pb::WatchPlanRequest { plan_id: id.to_owned(), cursor, result_only: false };
    let (mut events, mut live) = (client.watch_plan(request), Live::new(out));
    let plan = loop {
        let Some(event) = interrupted.run_until_cancelled(events.try_next()).await else {
            let mut plan = client.plan(id).await?;
            // A server goes on without us, but the services in this process end with it.
            let is_ours = interest == Interest::Running && context.server().is_none();
            if is_ours && plan.state() == PlanState::Running {
                plan.set_state(PlanState::Idle);
            }
            break plan;
        };
        let event = event?.context("the stream of events ended early")?;
        match &event.kind {
            Some(Kind::Result(_)) | None => {}
            Some(_) if out.is_json() && interest == Interest::Watching => out.json_line(&event)?,
            Some(kind) => live.show(kind),
        }
        if let Some(Kind::Result(plan)) = event.kind {
            break plan;
        }
    };
    drop(live);
    let written = match interest {
        Interest::Watching if out.is_json() => {
            let (cursor, plan_id) = (plan.cursor, plan.id.clone());
            out.json_line(&pb::PlanEvent {
                cursor,
                plan_id,
                kind: Some(Kind::Result(plan.clone())),
            })
        }
        _ => out.result(&plan, || show::outcome(&plan)),
    };
    show::hint_next(out, &plan);
    match (written, plan.state()) {
        (Err(error), _) if !error.is::<ClosedPipe>() => Err(error),
        _ if interrupted.is_cancelled() => Ok(Exit::Interrupted),
        (_, state) if state == PlanState::Ended || interest == Interest::Watching => Ok(Exit::Done),
        _ => Ok(Exit::Failed),
    }
}

/// Progress, on standard error. The items of a fan-out are only counted, unless they fail.
struct Live {
    out: Output,
    spinner: Spinner,
    finished: u64,
}

impl Live {
    fn new(out: Output) -> Self {
        Self { out, spinner: Spinner::new(out), finished: 0 }
    }

    fn show(&mut self, kind: &Kind) {
        let line = match kind {
            Kind::Task(task) => {
                self.finished += u64::from(task.state() == TaskState::Finished);
                self.spinner.status(&format!("{} finished", text::counted(self.finished, "task")));
                let is_quiet = task.name.ends_with(']') && task.reason.is_empty();
                (!is_quiet).then(|| show::news(&task.name, task))
            }
            Kind::Helper(helper) if helper.parent.is_empty() => {
                Some(show::news(&helper.name, helper))
            }
            Kind::Helper(helper) => {
                Some(show::news(&format!("{} of {}", helper.name, helper.parent), helper))
            }
            Kind::Reflection(waiting) if waiting.state() == ReflectionState::AwaitingApproval => {
                return self.spinner.above(|| self.out.notice(&show::approval(waiting)));
            }
            Kind::Reflection(reflection) => Some(show::reflection_news(reflection)),
            Kind::Heartbeat(_) | Kind::Result(_) => None,
        };
        line.inspect(|line| self.spinner.above(|| self.out.status(line)));
    }
}
