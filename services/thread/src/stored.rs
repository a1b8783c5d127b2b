//! A thread's ref as it was read, and the changes that can be committed to it.

use std::sync::Arc;

use threadle_proto::{Problem, pb};
use threadle_record::ThreadId;
use threadle_record::thread::{Event, Rest, Run, StateChange, Thread, Wait};
use threadle_service::ledger::decode;
use threadle_service::lookup::Kind;
use threadle_service::{Commit, Ledger, Mode, now, telemetry, tombstone};

use crate::chores::Chore;
use crate::receipt::Receipt;
use crate::rules::Halt;
use crate::{Threads, list, notify, plans};

/// Holds the runs that were submitted to a server.
pub const QUEUE: &str = "threads";

/// A reason is copied into events, receipts and lists.
pub const REASON_CHARS: usize = 4000;

pub struct Stored {
    pub name: String,
    pub thread: Thread,
    pub state: pb::RefState,
    /// A live process holds it.
    pub held: bool,
    /// A server will run it if nobody holds it.
    pub queued: bool,
}

/// All that one commit does, apart from writing the thread's record.
#[derive(Default)]
pub struct Change {
    pub commit: Commit,
    pub events: Vec<Event>,
    pub placement: Option<pb::Placement>,
    pub chores: Vec<Chore>,
}

impl Stored {
    pub fn new(thread: Thread) -> Self {
        Self {
            name: Thread::ref_name(thread.id),
            thread,
            state: pb::RefState::default(),
            held: false,
            queued: false,
        }
    }

    pub fn read(found: pb::Ref) -> Result<Self, Problem> {
        Ok(Self {
            thread: decode(&found.value)?,
            name: found.name,
            state: found.state.unwrap_or_default(),
            held: found.held,
            queued: found.placement.is_some_and(|placement| !placement.queue.is_empty()),
        })
    }

    pub async fn load(ledger: &Ledger, id: ThreadId) -> Result<Self, Problem> {
        Self::read(
            ledger.get(&Thread::ref_name(id)).await?.ok_or_else(|| Kind::Thread.not_found(id))?,
        )
    }

    /// Finds a thread by any unique prefix of its id.
    pub async fn find(ledger: &Ledger, id: &str) -> Result<Self, Problem> {
        let (prefix, request) = threadle_service::lookup::threads(id)?;
        Self::read(Kind::Thread.only(&prefix, ledger.list(request).await?)?)
    }

    /// The run that is in progress. One whose command has died is not.
    pub fn live_run(&self) -> Option<&Run> {
        self.thread.run.as_ref().filter(|_| self.held || self.queued)
    }

    pub fn claim(&self) -> pb::RefVersion {
        pb::RefVersion { name: self.name.clone(), version: self.state.version }
    }

    /// The cursor of the thread's last event once `change` is committed.
    pub fn cursor_after(&self, change: &Change) -> u64 {
        self.state.events + change.events.len() as u64
    }

    pub fn begin_run(&mut self, change: &mut Change, run: Run, placement: pb::Placement) {
        let (cursor, traceparent) = (self.cursor_after(change), telemetry::traceparent());
        self.thread.run = Some(Run { cursor, traceparent, ..run });
        change.placement = Some(placement);
        self.set_wait(change, None);
        // The run's own client is told of this event from the thread, and others from the log.
        if let Some(Event::StateChanged(running)) = change.events.last_mut() {
            running.at = self.thread.updated_at;
        }
    }

    /// Records what the run is waiting for, or that it no longer is.
    pub fn set_wait(&mut self, change: &mut Change, wait: Option<Wait>) {
        let Wait { waiting_for, reason, .. } = wait.clone().unwrap_or_default();
        change.events.push(Event::StateChanged(StateChange {
            rest: None,
            reason,
            waiting_for,
            at: now(),
            unfinished: self.thread.unfinished,
        }));
        if let Some(run) = &mut self.thread.run {
            run.wait = wait;
        }
    }

    /// Brings the thread to rest. If it has a run, that ends, and its result is kept for a retry.
    pub fn halt(&mut self, change: &mut Change, halt: Halt, result: Receipt) -> Receipt {
        let (thread, at) = (&mut self.thread, now());
        let is_news = (thread.rest, &thread.reason) != (halt.rest, &halt.reason);
        let mut reason = halt.reason;
        if let Some((end, _)) = reason.char_indices().nth(REASON_CHARS) {
            reason.replace_range(end.., "…");
        }
        (thread.rest, thread.reason, thread.updated_at) = (halt.rest, reason.clone(), at);
        if matches!(halt.rest, Rest::Ended | Rest::Cancelled) {
            thread.next_role.clear();
        }
        let run = thread.run.take();
        let (rest, unfinished) = (Some(halt.rest), thread.unfinished);
        change.events.push(Event::StateChanged(StateChange {
            rest,
            reason,
            waiting_for: String::new(),
            at,
            unfinished,
        }));
        change.placement = Some(pb::Placement::default());
        let mut receipt = Receipt {
            thread: self.thread.clone(),
            last_event: self.cursor_after(change),
            ..result
        };
        plans::tell(&self.thread, &mut change.commit);
        // A plan speaks for its own runs, and never asks for their results again.
        if self.thread.plan.is_some() && run.as_ref().is_some_and(plans::is_own) {
            return receipt;
        }
        if is_news {
            change.chores.extend(
                notify::notification(&receipt.thread, receipt.last_event).map(Chore::Notify),
            );
        }
        if let Some(run) = run {
            if run.poke.is_some() && run.steps == 0 {
                receipt.failure.get_or_insert_with(|| "it was stopped".to_owned());
            }
            (receipt.fingerprint, receipt.first_event) = (run.request.fingerprint, run.cursor);
            change.commit.write(&Receipt::name(self.thread.id, &run.request), 0, &receipt);
        }
        receipt
    }
}

impl Threads {
    /// The placement of a run that this process is about to take.
    pub async fn hold(&self) -> Result<pb::Placement, Problem> {
        self.patient.hold(if self.host.mode == Mode::Server { QUEUE } else { "" }).await
    }

    /// Commits the thread's record with the change, if nobody else has written it since it was read.
    pub async fn save(
        self: &Arc<Self>,
        ledger: &Ledger,
        stored: &mut Stored,
        change: Change,
    ) -> Result<(), Problem> {
        let Change { mut commit, events, placement, mut chores } = change;
        chores.retain(|chore| chore.is_needed(&self.host.config));
        let chores = self.plan_chores(&mut commit, chores).await?;
        if stored.state.version == 0 {
            tombstone::check_absent(&mut commit, &stored.name);
        }
        let index = commit.writes();
        let write = commit.write(&stored.name, stored.state.version, &stored.thread);
        // Labels follow the state, which changes only with the placement.
        if placement.is_some() || stored.state.version == 0 {
            write.labels = Some(list::labels(&stored.thread));
        }
        let holding = placement.as_ref().map(|it| (!it.owner.is_empty(), !it.queue.is_empty()));
        write.placement = placement;
        for event in &events {
            commit.append(&stored.name, pb::Log::Events, event);
        }
        let states = ledger.commit(commit).await?;
        stored.state = states[index];
        crate::telemetry::committed(&stored.thread, &events);
        (stored.held, stored.queued) = holding.unwrap_or((stored.held, stored.queued));
        chores.start(self, &states);
        Ok(())
    }
}
