//! Advances one plan for as long as this process holds it.
//!
//! A decision's events, the threads that it starts and the inbox cursor are one commit, at the
//! version of the plan that the runner last saw. So a runner may be dropped at any moment.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use threadle_plan::record::{Event, Mail, State};
use threadle_plan::{Board, Decision, Effect, Missing};
use threadle_proto::{Problem, pb};
use threadle_record::ObjectId;
use threadle_record::thread::{self, Thread};
use threadle_reply::Reply;
use threadle_service::ledger::{Claims, back_off, decode};
use threadle_service::{Commit, Mode, Signal, now, problems};

use super::approval::Approval;
use super::news::News;
use super::stored::{Replay, Stored};
use super::{Plans, QUEUE, run_id};
use crate::chores::Chore;
use crate::notify::{self, Notification};
use crate::place::read_output;

/// How long a server keeps a plan to which nothing happens.
const LINGER: Duration = Duration::from_secs(1);
/// A waiting plan is looked at this often, in case its holder died just as mail came.
const RECHECK_MILLIS: u64 = 3_600_000;
const READS_AT_ONCE: usize = 32;

struct Runner {
    plans: Arc<Plans>,
    signal: Signal,
    stored: Stored,
    board: Board,
    news: News,
}

/// Runs the plans that were submitted to a server, that are due and that nobody holds.
pub async fn take_over(plans: Arc<Plans>) {
    let (mut claims, queues) = (Claims::new(&plans.threads.ledger), [QUEUE.to_owned()]);
    while !plans.threads.host.draining.is_cancelled() {
        for (claimed, signal) in claims.next(&queues, 64).await {
            match Stored::read(claimed) {
                Ok(stored) => {
                    let kept = plans.boards().remove(&stored.plan.id);
                    let replay = kept.map(|(_, replay)| Arc::unwrap_or_clone(replay));
                    plans.threads.host.spawn_work(Arc::clone(&plans).run(stored, signal, replay));
                }
                Err(problem) => tracing::error!("cannot read a claimed plan: {problem}"),
            }
        }
    }
}

impl Plans {
    /// Commits the plan as held by this process, and runs it. `None` if somebody changed it first.
    pub(super) async fn take(
        self: &Arc<Self>,
        mut stored: Stored,
        mut commit: Commit,
        replay: Option<Replay>,
    ) -> Result<Option<Stored>, Problem> {
        let (plans, host) = (Arc::clone(self), &self.threads.host);
        if host.draining.is_cancelled() {
            return Err(problems::stopping());
        }
        if stored.state.version == 0 {
            host.runs.admit()?;
        }
        // In a task of its own: a caller that hangs up must not leave a claim with no runner.
        let taking = host.spawn_work(async move {
            let (ledger, host) = (&plans.threads.patient, &plans.threads.host);
            let queue = if host.mode == Mode::Server { QUEUE } else { "" };
            let (signal, index) = (ledger.signal(&stored.name), commit.writes());
            stored.write(&mut commit, Some(ledger.hold(queue).await?));
            let Some(states) = problems::unless_conflict(ledger.commit(commit).await)? else {
                return Ok(None);
            };
            (stored.state, stored.held) = (states[index], true);
            host.spawn_work(Arc::clone(&plans).run(stored.clone(), signal, replay));
            Ok(Some(stored))
        });
        taking.await.map_err(problems::internal)?
    }

    async fn run(self: Arc<Self>, mut stored: Stored, signal: Signal, kept: Option<Replay>) {
        let ledger = &self.threads.patient;
        let replay = match kept {
            Some(mut replay) => {
                replay.catch_up(ledger, &stored.name, stored.state.events).await.map(|()| replay)
            }
            None => self.replay(ledger, &stored).await,
        };
        let result = match replay {
            Ok(Replay { board, .. }) => {
                let (plans, news) = (Arc::clone(&self), News::new(&self));
                let mut runner = Runner { plans, signal, stored: stored.clone(), board, news };
                let result = runner.run().await;
                stored.state = runner.stored.state;
                result
            }
            Err(problem) => Err(problem),
        };
        match result {
            // The plan was taken from us.
            Err(problem) if problems::is_conflict(&problem) => {}
            Err(problem) if self.threads.takes_up_again(&problem) => {}
            Err(problem) => self.give_up(&stored, &problem).await,
            Ok(()) => {}
        }
    }

    /// Fails a plan that we hold and cannot advance, so that it does not seem to run.
    async fn give_up(&self, held: &Stored, cause: &Problem) {
        let (ledger, host) = (&self.threads.patient, &self.threads.host);
        tracing::error!("{} cannot go on: {cause}", held.name);
        for failures in 0.. {
            let fail = async {
                let (mut stored, mut commit) = (held.again(ledger).await?, Commit::default());
                (stored.plan.state, stored.plan.reason) = (State::Failed, cause.to_string());
                stored.state.version = held.state.version;
                stored.write(&mut commit, Some(pb::Placement::default()));
                let event = Event::StateChanged((State::Failed, cause.to_string()));
                commit.append(&stored.name, pb::Log::Events, &event);
                problems::unless_conflict(ledger.commit(commit).await)
            };
            // A command's claim ends with it. A server's must be seen to, when the disk has room.
            if fail.await.is_ok() || host.mode == Mode::Command || host.draining.is_cancelled() {
                return;
            }
            back_off(failures).await;
        }
    }
}

impl Runner {
    async fn run(&mut self) -> Result<(), Problem> {
        let host = self.plans.threads.host.clone();
        let is_server = host.mode == Mode::Server;
        while !host.draining.is_cancelled() {
            let has_more = self.advance().await?;
            if self.stored.plan.state != State::Running {
                return Ok(());
            }
            self.plans.open_desk();
            if has_more || self.has_mail() {
                continue;
            }
            tokio::select! {
                () = self.signal.raised() => {}
                () = host.draining.cancelled() => {}
                () = tokio::time::sleep(LINGER), if is_server => {
                    return self.let_go(now() + RECHECK_MILLIS).await;
                }
            }
        }
        // A command's plan is idle from the moment that the command is gone.
        if is_server { self.let_go(0).await } else { Ok(()) }
    }

    fn has_mail(&self) -> bool {
        self.stored.state.inbox > self.stored.plan.inbox_cursor
    }

    /// Reads at least as far as the inbox is known to reach.
    async fn read_inbox(&mut self) -> Result<VecDeque<Mail>, Problem> {
        let (ledger, mut mail) = (&self.plans.threads.patient, VecDeque::new());
        loop {
            let (name, cursor) = (&self.stored.name, self.stored.plan.inbox_cursor);
            let entries = ledger.read_log(name, pb::Log::Inbox, cursor).await?;
            for entry in &entries {
                mail.push_back(decode(&entry.value)?);
                self.stored.plan.inbox_cursor = entry.number;
            }
            if entries.is_empty() || !self.has_mail() {
                return Ok(mail);
            }
        }
    }

    /// Makes one decision and commits it. True if there is more to decide at once.
    async fn advance(&mut self) -> Result<bool, Problem> {
        let mut mail = self.read_inbox().await?;
        let had_mail = !mail.is_empty();
        if mail.contains(&Mail::Resume) && !mail.contains(&Mail::Cancel) {
            self.plans.take_up_threads(&self.stored.plan, &self.board).await?;
        }
        let mut decision = Decision::default();
        while let Err(Missing(steps)) = self.board.decide(&mut mail, &mut decision) {
            let reads = stream::iter(steps).map(|step| self.plans.reply(step));
            let replies: Vec<_> = reads.buffer_unordered(READS_AT_ONCE).try_collect().await?;
            replies.into_iter().for_each(|(step, reply)| self.board.learn(step, reply));
        }
        let mut asked = None;
        match self.plans.approval(&self.stored.plan, &self.board).await? {
            Approval::NotNeeded | Approval::Open => {}
            Approval::JustAsked(question) => {
                asked = Some(notify::of_revision(&self.stored.plan, &question))
            }
            Approval::Given => self.board.approve(true, &mut decision),
            Approval::Refused => self.board.approve(false, &mut decision),
        }
        let has_more = decision.has_more;
        if had_mail || !decision.events.is_empty() {
            self.commit(decision, asked).await?;
        }
        Ok(has_more)
    }

    async fn commit(
        &mut self,
        decision: Decision,
        asked: Option<Notification>,
    ) -> Result<(), Problem> {
        let (threads, stored, mut commit) =
            (&self.plans.threads, &mut self.stored, Commit::default());
        let (plan, (state, reason)) = (&mut stored.plan, self.board.state());
        (plan.state, plan.reason, plan.updated_at) = (state, reason.to_owned(), now());
        (plan.finished, plan.total) = self.board.progress();
        stored.write(&mut commit, (state != State::Running).then(pb::Placement::default));
        for event in &decision.events {
            commit.append(&stored.name, pb::Log::Events, event);
        }
        for effect in &decision.effects {
            if let Effect::Cancel(thread) = effect {
                let order = thread::Mail::Cancel(run_id(&stored.plan));
                commit.append(&Thread::ref_name(*thread), pb::Log::Inbox, &order);
            }
        }
        let launched = self.plans.stage(&stored.plan, decision.launches, &mut commit).await?;
        let cursor = stored.state.events + decision.events.len() as u64;
        let chores = notify::of_plan(&stored.plan, cursor).or(asked).map(Chore::Notify).into_iter();
        let chores = chores.filter(|chore| chore.is_needed(&threads.host.config)).collect();
        let chores = threads.plan_chores(&mut commit, chores).await?;

        let states = threads.patient.commit(commit).await?;
        stored.state = states[0];
        launched.start(threads, &states);
        chores.start(threads, &states);
        self.news.send(decision.effects);
        Ok(())
    }

    /// Leaves the plan to be claimed when mail comes, or at `due_at`.
    async fn let_go(&mut self, due_at: u64) -> Result<(), Problem> {
        let (ledger, mut commit) = (&self.plans.threads.patient, Commit::default());
        let replay =
            Replay { board: std::mem::take(&mut self.board), cursor: self.stored.state.events };
        self.plans.boards().insert(self.stored.plan.id, Arc::new(replay));
        let placement = pb::Placement { owner: String::new(), queue: QUEUE.to_owned(), due_at };
        self.stored.write(&mut commit, Some(placement));
        self.stored.state = ledger.commit(commit).await?[0];
        if self.has_mail() {
            // It came while we held the plan, and so did not make it due.
            let mut commit = Commit::default();
            commit.append(&self.stored.name, pb::Log::Inbox, &Mail::Wake);
            ledger.commit(commit).await?;
        }
        Ok(())
    }
}

impl Plans {
    async fn reply(&self, id: ObjectId) -> Result<(ObjectId, Reply), Problem> {
        let step = self.threads.patient.step(id).await?;
        Ok((id, Reply { output: read_output(&step.output)?, body: step.body }))
    }
}
