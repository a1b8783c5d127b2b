//! Advances one thread for as long as this process holds it.
//!
//! All that a runner knows can be read from the ledger again, so it may be dropped at any moment.
//! Each of its commits writes the thread's ref at the version that it last saw.

mod call;
mod draft;
mod mail;
mod record;
mod wait;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use threadle_proto::pb::thread_event::Kind;
use threadle_proto::pb::turn_outcome::Kind as Outcome;
use threadle_proto::{Problem, pb};
use threadle_record::thread::{Event, Mail, Rest, Run};
use threadle_service::ledger::{Claims, back_off};
use threadle_service::{Mode, Share, Signal, now, problems, wire};
use tracing::Instrument;

use crate::follow::Follower;
use crate::place::Place;
use crate::receipt::Receipt;
use crate::rules::{self, Halt, Order};
use crate::stored::{Change, QUEUE, Stored};
use crate::{Threads, view};

const CLAIMS_AT_ONCE: usize = 256;
const LOOK_FOR_ROOM: Duration = Duration::from_millis(50);

pub struct Runner {
    threads: Arc<Threads>,
    signal: Signal,
    pub stored: Stored,
    place: Place,
    pub follower: Option<Follower>,
    /// A stop or a cancel. It is acted on in the commit that moves the inbox cursor past it.
    order: Option<Order>,
    /// Somebody may have asked the gateway for the next turn already.
    resumed: bool,
    post: mail::Post,
    /// Its place among the process's runs.
    share: Share,
    /// The size of the turn's prompt, or before the first turn of the task.
    prompt: Share,
}

/// Whether the runner goes on, or has let go of the thread.
type Flow = Result<ControlFlow<()>, Problem>;

/// Runs the threads that were submitted to a server and that nobody holds.
pub async fn take_over(threads: Arc<Threads>) {
    let (mut claims, queues) = (Claims::new(&threads.ledger), [QUEUE.to_owned()]);
    while !threads.host.draining.is_cancelled() {
        let room = threads.host.runs.room().min(CLAIMS_AT_ONCE);
        if room == 0 || threads.host.prompts.room() == 0 {
            tokio::time::sleep(LOOK_FOR_ROOM).await;
            continue;
        }
        for (claimed, signal) in claims.next(&queues, room as u32).await {
            let (shared, share) = (Arc::clone(&threads), threads.host.runs.take(1));
            threads.host.spawn_work(async move {
                match Stored::read(claimed) {
                    Ok(stored) => shared.go_on(stored, signal, share).await,
                    Err(problem) => tracing::error!("cannot read a claimed thread: {problem}"),
                }
            });
        }
    }
}

impl Threads {
    async fn go_on(self: &Arc<Self>, stored: Stored, signal: Signal, share: Share) {
        match self.place(&self.patient, stored.thread.origin, stored.thread.head).await {
            Ok(place) => Runner::new(self, signal, stored, place, share).run().await,
            Err(problem) => self.give_up(stored.claim(), &problem).await,
        }
    }

    /// An outage is no fault of the work that met it. A server drops that work, and its claim loop
    /// finds it again.
    pub fn takes_up_again(&self, cause: &Problem) -> bool {
        let is_passing = cause.is_transient() && self.host.mode == Mode::Server;
        if is_passing {
            self.ledger.note_lost_answer();
        }
        is_passing
    }

    /// Suspends a thread that we hold and cannot advance, so that it does not seem to run.
    async fn give_up(self: &Arc<Self>, claim: pb::RefVersion, cause: &Problem) {
        if self.takes_up_again(cause) {
            return;
        }
        for failures in 0.. {
            let suspend = async {
                let found = self.patient.get(&claim.name).await?.map(Stored::read).transpose()?;
                let Some(mut stored) = found.filter(|stored| stored.state.version == claim.version)
                else {
                    return Ok(());
                };
                let mut change = Change::default();
                let (halt, result) = record::failure(&stored.thread, cause.to_string());
                stored.halt(&mut change, halt, result);
                problems::unless_conflict(self.save(&self.patient, &mut stored, change).await)
                    .map(drop)
            };
            let Err(problem) = suspend.await else { return };
            if failures == 0 {
                tracing::error!(
                    "{} cannot go on ({cause}), nor be suspended: {problem}",
                    claim.name
                );
            }
            // A command's claim ends with it. A server's must be seen to, when the disk has room.
            if self.host.mode == Mode::Command || self.host.draining.is_cancelled() {
                return;
            }
            back_off(failures).await;
        }
    }
}

impl Runner {
    pub fn new(
        threads: &Arc<Threads>,
        signal: Signal,
        stored: Stored,
        place: Place,
        share: Share,
    ) -> Box<Self> {
        Box::new(Self {
            threads: Arc::clone(threads),
            prompt: threads.host.prompts.take(place.task.as_ref().map_or(0, String::len)),
            // A thread that is already stored may have had a turn begun for it.
            resumed: stored.state.version != 0,
            signal,
            stored,
            place,
            follower: None,
            order: None,
            post: mail::Post::default(),
            share,
        })
    }

    /// Refuses a run that this process has no room for.
    pub fn check_room(&self) -> Result<(), Problem> {
        self.share.check().and_then(|()| self.prompt.check())
    }

    /// Boxed, since spawning moves a future some ten times, and this one takes kilobytes.
    pub fn run(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(self.advance_while_held())
    }

    async fn advance_while_held(mut self: Box<Self>) {
        let (run, _active) = crate::telemetry::running(&self.stored.thread);
        loop {
            let thread = &self.stored.thread;
            let span = tracing::info_span!(parent: &run, "step", thread = %thread.id, role = thread.next_role, number = thread.step_count + 1);
            match self.advance().instrument(span).await {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => return,
                // The thread was taken from us. Whoever has it now will end the run.
                Err(problem) if problems::is_conflict(&problem) => return,
                Err(problem) => {
                    Box::pin(self.threads.give_up(self.stored.claim(), &problem)).await;
                    return self.tell(self.stored.state.events, Err(problem));
                }
            }
        }
    }

    fn current(&self) -> &Run {
        self.stored.thread.run.as_ref().expect("a runner stops when it ends its run")
    }

    fn current_mut(&mut self) -> &mut Run {
        self.stored.thread.run.as_mut().expect("a runner stops when it ends its run")
    }

    async fn advance(&mut self) -> Flow {
        if self.stored.state.inbox > self.stored.thread.inbox_cursor {
            Box::pin(self.read_inbox()).await?;
        }
        if !self.post.news.events.is_empty() {
            self.post.to_show.clear();
            return Box::pin(self.save_news()).await.map(ControlFlow::Continue);
        }
        let mut change = Change::default();
        if let Some(halt) = self.halt() {
            // A run that is out of time may have left a turn in a worker's queue.
            if self.order.is_some() || halt.rest == Rest::Suspended {
                Box::pin(self.threads.drop_turns(&self.stored, &mut change.commit)).await?;
            }
            return Box::pin(self.finish(change, halt, Receipt::default())).await;
        }
        if let Some(flow) = self.before_turn().await? {
            return Ok(flow);
        }
        let mut draft = match self.draft(&mut change.commit).await? {
            Ok(draft) => draft,
            Err(reason) => return Box::pin(self.fail(change, reason)).await,
        };
        self.prompt = self.threads.host.prompts.take(draft.request.prompt.len());
        let notes_sent = draft.request.notes.len();
        let mut outcome = self.call(&mut draft.request).await?;
        if !self.post.news.events.is_empty() {
            Box::pin(self.save_news()).await?;
        }
        let usage = wire::read_usage(outcome.usage);
        self.stored.thread.usage += usage;
        self.current_mut().tokens = self.current().tokens.saturating_add(usage.total());
        match outcome.kind.take() {
            Some(Outcome::Replied(replied)) => {
                self.record_step(change, draft, replied, outcome).await
            }
            Some(Outcome::Failed(failed)) => {
                Box::pin(self.record_failure(change, draft, failed, outcome)).await
            }
            Some(Outcome::Parked(parked)) => {
                // A note that crossed this outcome reaches a queued turn only with another call.
                if self.stored.thread.notes.len() > notes_sent {
                    change.commit.append(&self.stored.name, pb::Log::Inbox, &Mail::Wake);
                }
                Box::pin(self.park(change, draft, parked, outcome)).await
            }
            None => Err(problems::internal("the gateway sent an empty outcome")),
        }
    }

    /// Whether the run ends before its next turn.
    fn halt(&self) -> Option<Halt> {
        let (thread, run) = (&self.stored.thread, self.current());
        if let Some(order) = self.order {
            return Some(Halt::ordered(thread, order));
        }
        // A turn that is with a worker elsewhere is the current step, which a pause lets finish.
        let is_mid_turn = run.wait.as_ref().is_some_and(|wait| wait.until.is_none());
        if run.poke.is_some() || (is_mid_turn && run.pausing) {
            None
        } else {
            rules::halt(thread, run, now())
        }
    }

    /// Commits, and only then tells the follower.
    async fn save(&mut self, change: Change) -> Result<(), Problem> {
        let detail = self.follower.as_ref().map_or(pb::Detail::Result, |follower| follower.detail);
        let events = if detail == pb::Detail::Result { Vec::new() } else { change.events.clone() };
        let first = self.stored.state.events + 1;
        self.threads.save(&self.threads.patient, &mut self.stored, change).await?;
        for (cursor, event) in (first..).zip(events) {
            let kind = match (event, self.place.head()) {
                (Event::StateChanged(change), _) => Kind::StateChange(view::state_change(&change)),
                (Event::Question(question), _) => Kind::Question(wire::question(*question)),
                (Event::Btw(exchange), _) => Kind::Btw(wire::exchange(*exchange)),
                (Event::StepMade(_), head) => Kind::Step(
                    head.map(|(id, step)| wire::step(*id, step.clone())).unwrap_or_default(),
                ),
            };
            self.tell(cursor, Ok(kind));
        }
        Ok(())
    }

    async fn finish(&mut self, mut change: Change, halt: Halt, result: Receipt) -> Flow {
        let receipt = self.stored.halt(&mut change, halt, result);
        self.save(change).await?;
        self.tell(receipt.last_event, receipt.result(self.place.output_json()).map(Kind::Result));
        Ok(ControlFlow::Break(()))
    }

    async fn fail(&mut self, change: Change, reason: String) -> Flow {
        let (halt, result) = record::failure(&self.stored.thread, reason);
        self.finish(change, halt, result).await
    }

    fn tell(&mut self, cursor: u64, kind: Result<Kind, Problem>) {
        self.follower.take_if(|follower| !follower.send(cursor, kind));
    }
}
