//! Waiting, for a retry, a worker or a human. The wait is stored, so it survives a crash.
//!
//! A server lets go of a waiting thread, which then costs nothing until it falls due. A command
//! keeps its own, because no server would run it.

use std::ops::ControlFlow;

use futures::StreamExt;
use prost::Message;
use threadle_proto::{Problem, pb};
use threadle_record::thread::{Mail, Wait};
use threadle_service::{Commit, Mode, now, problems};

use super::call::until;
use super::draft::Draft;
use super::{Flow, Runner};
use crate::rules::{self, Order};
use crate::stored::{Change, QUEUE};

impl Runner {
    /// Sees to whatever comes before the next turn. `None` means that the turn can begin.
    pub(super) async fn before_turn(&mut self) -> Result<Option<ControlFlow<()>>, Problem> {
        let (host, run) = (&self.threads.host, self.current());
        let is_draining = host.draining.is_cancelled();
        if rules::deadline(run).is_some_and(|deadline| now() >= deadline) {
            return Box::pin(self.run_out_of_time()).await.map(Some);
        }
        if is_draining && host.mode == Mode::Command {
            self.order = Some(Order::Stop);
            return Ok(Some(ControlFlow::Continue(())));
        }
        let is_early =
            run.wait.as_ref().and_then(|wait| wait.until).is_some_and(|until| now() < until);
        if is_early || run.waits_for_human() {
            return Box::pin(self.rest(Change::default())).await.map(Some);
        }
        if is_draining {
            // The mail that ended a wait has been read, so no other would make the thread due.
            if let Some(wait) = &mut self.current_mut().wait {
                wait.until.get_or_insert(0);
            }
            return Box::pin(self.rest(Change::default())).await.map(Some);
        }
        if let Some(wait) = run.wait.clone() {
            Box::pin(self.clear_if_over(wait)).await?;
        }
        Ok(None)
    }

    async fn run_out_of_time(&mut self) -> Flow {
        let (mut change, reason) = (Change::default(), rules::out_of_time(self.current()));
        self.threads.drop_turns(&self.stored, &mut change.commit).await?;
        self.fail(change, reason).await
    }

    /// This comes before the turn, since a commit during the turn would void the turn's claim.
    async fn clear_if_over(&mut self, wait: Wait) -> Result<(), Problem> {
        let (is_retry, mut gateway) = (!wait.reason.is_empty(), self.threads.gateway.clone());
        let is_for_gateway = !is_retry && wait.until.is_some();
        if is_retry
            || (is_for_gateway && gateway.list_agents(pb::ListAgentsRequest {}).await.is_ok())
        {
            let mut change = Change::default();
            self.stored.set_wait(&mut change, None);
            self.save(change).await?;
        }
        Ok(())
    }

    pub(super) async fn park(
        &mut self,
        mut change: Change,
        draft: Draft,
        parked: pb::TurnParked,
        outcome: pb::TurnOutcome,
    ) -> Flow {
        self.resumed = true;
        if self.order.is_some() {
            return Ok(ControlFlow::Continue(()));
        }
        self.keep_unfinished(&mut change, draft, &outcome)?;
        let pb::TurnParked { waiting_for, reason, retry_after } = parked;
        let queued_turn = outcome.stored.clone().filter(|_| retry_after.is_none());
        match (&queued_turn, outcome.stored) {
            // If the turn has moved on, the mail that says so may have come and gone.
            (Some(turn), _) => change.commit.check(turn.clone()),
            (None, Some(spent)) => change.commit.delete(&spent.name),
            (None, None) => {}
        }
        let before = self.stored.thread.clone();
        let run = self.current_mut();
        run.failures += u32::from(!reason.is_empty());
        let wait = Wait {
            waiting_for,
            reason,
            until: retry_after.map(|delay| now().saturating_add(delay)),
        };
        // The worker that a turn is queued for may have asked its question already.
        let has_asked = run.waits_for_human() && wait.until.is_none();
        match &mut run.wait {
            _ if has_asked => {}
            Some(same) if same.waiting_for == wait.waiting_for && wait.reason.is_empty() => {
                *same = wait
            }
            _ => self.stored.set_wait(&mut change, Some(wait)),
        }
        match self.rest(change).await {
            Err(problem)
                if problems::is_conflict(&problem)
                    && queued_turn.is_some()
                    && self.still_holds().await? =>
            {
                self.stored.thread = before;
                Ok(ControlFlow::Continue(()))
            }
            flow => flow,
        }
    }

    async fn still_holds(&self) -> Result<bool, Problem> {
        let found = self.threads.patient.get(&self.stored.name).await?;
        Ok(found
            .and_then(|found| found.state)
            .is_some_and(|state| state.version == self.stored.state.version))
    }

    /// Commits the change, and waits until the thread is due, or leaves it to be claimed then.
    async fn rest(&mut self, mut change: Change) -> Flow {
        let run = self.current();
        let wait_ends = run.wait.as_ref().map_or(Some(0), |wait| wait.until);
        let due = wait_ends.into_iter().chain(rules::deadline(run)).min();
        let is_server = self.threads.host.mode == Mode::Server;
        if is_server {
            change.placement = Some(pb::Placement {
                owner: String::new(),
                queue: QUEUE.to_owned(),
                due_at: due.unwrap_or(u64::MAX),
            });
        }
        self.save(change).await?;
        let has_mail = self.stored.state.inbox > self.stored.thread.inbox_cursor;
        if is_server {
            if has_mail {
                // It came while we held the thread, and so did not make it due.
                let mut commit = Commit::default();
                commit.append(&self.stored.name, pb::Log::Inbox, &Mail::Wake);
                self.threads.patient.commit(commit).await?;
            }
            return Ok(ControlFlow::Break(()));
        }
        if !has_mail {
            self.wait_here(due).await?;
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Shows the follower what a worker elsewhere is saying meanwhile.
    async fn wait_here(&mut self, due: Option<u64>) -> Result<(), Problem> {
        let (cursor, draining) = (self.stored.state.events, self.threads.host.draining.clone());
        let mut log = self.threads.patient.watch(&self.stored.name, cursor);
        loop {
            tokio::select! {
                () = self.signal.raised() => return self.read_inbox().await,
                () = until(due) => return Ok(()),
                () = draining.cancelled() => return Ok(()),
                Some(tail) = log.next() => {
                    let tail = tail?;
                    // Only whoever has taken the thread from us can have added an event.
                    if !tail.events.is_empty() {
                        return Ok(());
                    }
                    for activity in tail.drafts.iter().flat_map(|draft| pb::Activity::decode(draft.value.as_slice())) {
                        self.tell_activity(|| activity);
                    }
                }
            }
        }
    }
}
