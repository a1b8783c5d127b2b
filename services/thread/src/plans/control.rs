//! Resume and cancel. Both go through the plan's inbox, so only a runner ever writes its events.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use threadle_plan::JobState;
use threadle_plan::record::{Mail, State};
use threadle_proto::{Problem, pb};
use threadle_record::thread::Request;
use threadle_service::{Commit, now, problems};
use tokio::time::Instant;
use tonic::Code;

use super::Plans;
use super::stored::Stored;
use crate::receipt;
use crate::rules::Order;

/// A holder that takes longer than this to obey is frozen, and has the plan taken from it.
const ANSWER_WITHIN: Duration = Duration::from_secs(4);
const LOOK_AGAIN: Duration = Duration::from_millis(100);
const CANCELS_AT_ONCE: usize = 64;

pub(super) fn refusal(verb: &str, stored: &Stored) -> Problem {
    let id = format!("{:.10}", stored.plan.id);
    let (reason, why, hint) = match stored.plan.state {
        State::Ended => ("PLAN_ENDED", "it has ended", "show"),
        State::Cancelled => ("PLAN_CANCELLED", "it was cancelled", "show"),
        State::Running | State::Failed => ("PLAN_RUNNING", "it is running", "watch"),
    };
    Problem::new(Code::FailedPrecondition, reason, format!("cannot {verb} plan {id} because {why}"))
        .hint(format_args!("see it with `threadle plan {hint} {id}`"))
}

impl Plans {
    pub(super) async fn resume(
        self: &Arc<Self>,
        request: &Request,
        id: &str,
    ) -> Result<pb::Plan, Problem> {
        let ledger = &self.threads.ledger;
        loop {
            let mut stored = Stored::find(ledger, id).await?;
            if let Some(first) = receipt::recall(ledger, request).await? {
                let cursor = first.concat().parse().unwrap_or_default();
                return Ok(pb::Plan { cursor, ..stored.summary() });
            }
            if stored.is_running() || matches!(stored.plan.state, State::Ended | State::Cancelled) {
                return Err(refusal("resume", &stored));
            }
            let (plan, mut commit) = (&mut stored.plan, Commit::default());
            (plan.state, plan.reason, plan.updated_at) = (State::Running, String::new(), now());
            plan.resumes += 1;
            commit.append(&stored.name, pb::Log::Inbox, &Mail::Resume);
            receipt::remember(&mut commit, request, vec![stored.state.events.to_string()]);
            if let Some(taken) = self.take(stored, commit, None).await? {
                return Ok(taken.summary());
            }
        }
    }

    pub(super) async fn cancel(self: &Arc<Self>, id: &str) -> Result<pb::Plan, Problem> {
        let ledger = &self.threads.ledger;
        let mut stored = Stored::find(ledger, id).await?;
        let (mut log, mut overdue) = (ledger.watch(&stored.name, stored.state.events), None);
        while stored.plan.state != State::Cancelled {
            if stored.plan.state == State::Ended {
                return Err(refusal("cancel", &stored));
            }
            let mut commit = Commit::default();
            commit.append(&stored.name, pb::Log::Inbox, &Mail::Cancel);
            if !stored.held || overdue.is_some_and(|overdue| Instant::now() > overdue) {
                self.take(stored.clone(), commit, None).await?;
                overdue = Some(Instant::now() + ANSWER_WITHIN);
            } else if overdue.is_none() {
                ledger.commit(commit).await?;
                overdue = Some(Instant::now() + ANSWER_WITHIN);
            }
            _ = tokio::time::timeout(LOOK_AGAIN, log.next()).await;
            stored = stored.again(ledger).await?;
        }

        // The runner told the threads that were running. This waits for them, and sees to the rest.
        let board = self.replay(ledger, &stored).await?.board;
        let jobs = board.tasks().iter().flat_map(|task| &task.jobs);
        let cancelled = jobs.filter(|job| job.state == JobState::Cancelled);
        let threads: Vec<_> = cancelled.filter_map(|job| Some(job.thread?.to_string())).collect();
        let cancels = stream::iter(threads).map(|thread| self.cancel_thread(thread));
        cancels.buffer_unordered(CANCELS_AT_ONCE).try_collect::<()>().await?;
        self.withdraw_question(&board).await?;
        self.view(&stored, &board).await
    }

    async fn cancel_thread(&self, thread: String) -> Result<(), Problem> {
        let request = Request { id: "plan cancel".to_owned(), fingerprint: 0 };
        match self.threads.control(&request, &thread, Order::Cancel).await {
            Err(problem) if problem.code == Code::NotFound => Ok(()),
            cancelled => problems::unless_conflict(cancelled).map(drop),
        }
    }
}
