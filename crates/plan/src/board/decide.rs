//! Decides what a plan does next. Nothing here does I/O or reads a clock.
//!
//! The caller commits a decision's events together with the threads that it launches, and only
//! then carries out its other effects.

use std::collections::VecDeque;

use serde_json::{Value, json};
use threadle_record::thread::Rest;
use threadle_record::{ObjectId, ThreadId};
use threadle_reply::Reply;

use super::{Board, JobState, Launch};
use crate::record::{Call, Duty, Event, Finish, Mail, Rested, Slot, State};

/// Keeps one commit small, so that its threads run while the next is written. The caller decides
/// again while [`Decision::has_more`].
const LAUNCHES_AT_ONCE: usize = 32;

#[derive(Debug, Default)]
pub struct Decision {
    /// They have been applied to the board.
    pub events: Vec<Event>,
    pub launches: Vec<Launch>,
    pub effects: Vec<Effect>,
    pub has_more: bool,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Cancel(ThreadId),
    /// News for the bus. The plan does not depend on its delivery.
    Publish {
        topic: &'static str,
        payload: Value,
    },
    Answer {
        address: String,
        correlation_id: String,
        payload: Value,
    },
}

/// The steps whose replies a decision needs. [`Board::learn`] them, and decide again.
#[derive(Debug)]
pub struct Missing(pub Vec<ObjectId>);

impl Board {
    pub fn learn(&mut self, step: ObjectId, reply: Reply) {
        self.replies.insert(step, reply);
    }

    /// Acts on the mail and starts what can start. After an error, a call with the same arguments
    /// goes on from where this one stopped.
    pub fn decide(&mut self, mail: &mut VecDeque<Mail>, out: &mut Decision) -> Result<(), Missing> {
        while let Some(next) = mail.front() {
            self.hear(next, out)?;
            mail.pop_front();
        }
        while self.state == State::Running && !out.has_more {
            match self.next_ready() {
                Some(_) if out.launches.len() == LAUNCHES_AT_ONCE => out.has_more = true,
                Some(slot) => self.launch(slot, out)?,
                None if self.running > 0 || self.awaits_approval().is_some() => break,
                None => self.standstill(out),
            }
        }
        self.answer_asks(out)?;
        self.replies.clear();
        Ok(())
    }

    /// The threads of the jobs that are running, each with its time limit.
    pub fn running(&self) -> impl Iterator<Item = (ThreadId, Option<std::time::Duration>)> {
        self.tasks.iter().flat_map(|task| {
            let running = task.jobs.iter().filter(|job| job.state == JobState::Running);
            running.filter_map(|job| Some((job.thread?, task.spec.timeout)))
        })
    }

    pub(super) fn emit(&mut self, event: Event, out: &mut Decision) {
        self.apply(&event);
        out.events.push(event);
    }

    pub(super) fn call_helper(
        &mut self,
        duty: Duty,
        subject: Option<usize>,
        agent: &str,
        out: &mut Decision,
    ) {
        let call = Call { duty, subject: subject.map(|it| it as u32), agent: agent.to_owned() };
        self.emit(Event::Called(call), out);
    }

    pub(super) fn come_to_rest(&mut self, state: State, reason: String, out: &mut Decision) {
        self.emit(Event::StateChanged((state, reason)), out);
    }

    /// Makes sure that these steps' replies are at hand.
    pub(super) fn require(&self, steps: impl IntoIterator<Item = ObjectId>) -> Result<(), Missing> {
        let missing: Vec<_> =
            steps.into_iter().filter(|step| !self.replies.contains_key(step)).collect();
        if missing.is_empty() { Ok(()) } else { Err(Missing(missing)) }
    }

    fn next_ready(&self) -> Option<Slot> {
        // A task that a revision may yet change must not start. Helpers come last on the board.
        let next = if self.is_reflecting() {
            self.ready.last().filter(|slot| !self.tasks[slot.task as usize].is_work())
        } else {
            self.ready.first()
        };
        next.copied().filter(|_| self.running < self.setup.parallel)
    }

    fn hear(&mut self, mail: &Mail, out: &mut Decision) -> Result<(), Missing> {
        match (mail, self.state) {
            (_, State::Ended | State::Cancelled) | (Mail::Wake | Mail::Question(_), _) => {}
            (Mail::Rested(rested), _) => self.hear_rested(rested, out)?,
            (Mail::Resume, State::Running) => {}
            (Mail::Resume, State::Failed) => {
                self.emit(Event::StateChanged((State::Running, String::new())), out)
            }
            (Mail::Cancel, _) => {
                out.effects.extend(self.running().map(|(thread, _)| Effect::Cancel(thread)));
                self.come_to_rest(State::Cancelled, String::new(), out);
            }
            (Mail::Shared((thread, json)), _) => self.hear_shared(*thread, json, out),
            (Mail::Asked(ask), _) => self.hear_ask(ask, out)?,
        }
        Ok(())
    }

    fn hear_rested(&mut self, rested: &Rested, out: &mut Decision) -> Result<(), Missing> {
        let Some(&slot) = self.threads.get(&rested.thread) else { return Ok(()) };
        let (task, job) = (&self.tasks[slot.task as usize], self.job(slot));
        let is_running = job.state == JobState::Running;
        match (rested.rest, rested.head) {
            // A person may have poked a finished task's thread, or resumed a failed one's.
            (Rest::Ended, Some(step)) if is_running || task.is_work() && job.step != Some(step) => {
                self.finish_job(slot, step, out)?
            }
            (Rest::Idle, _) => {}
            _ if !is_running => {}
            (Rest::Suspended, _) => self.fail_job(slot, rested.reason.clone(), out),
            (Rest::Ended, _) => self.fail_job(slot, "its workflow ended with no step".into(), out),
            (Rest::Cancelled, _) => self.fail_job(slot, "its thread was cancelled".into(), out),
        }
        Ok(())
    }

    fn finish_job(
        &mut self,
        slot: Slot,
        step: ObjectId,
        out: &mut Decision,
    ) -> Result<(), Missing> {
        let task = &self.tasks[slot.task as usize];
        let (is_work, is_item) = (task.duty == Duty::Work, task.items.is_some());
        self.require((!is_item).then_some(step))?;
        let report = match is_work {
            true => String::new(),
            false => Value::from(self.replies[&step].output.clone()).to_string(),
        };
        self.emit(Event::Finished(Finish { slot, step, report }), out);
        if is_work {
            self.tell_result(slot, out);
        }
        Ok(())
    }

    pub(super) fn fail_job(&mut self, slot: Slot, reason: String, out: &mut Decision) {
        self.emit(Event::Failed((slot, reason.clone())), out);
        if self.tasks[slot.task as usize].is_work() {
            match self.job(slot).state {
                JobState::Failed => {
                    self.publish("task.result", slot, json!({ "error": reason }), out)
                }
                _ => self.publish("task.progress", slot, json!({ "error": reason }), out),
            }
        }
    }

    /// Nothing runs and nothing can start. Each call moves the plan on, or brings it to rest.
    fn standstill(&mut self, out: &mut Decision) {
        if self.is_reflecting() {
            return self.go_on_reflecting(out);
        }
        let essential = self.tasks.iter().enumerate().filter(|(_, task)| task.is_essential());
        let failures: Vec<_> =
            essential.filter_map(|(index, task)| Some((index, task.failure()?))).collect();
        match self.setup.solving {
            _ if !failures.is_empty() => self.meet_failures(failures, out),
            Some(solving) => self.go_on_solving(solving, out),
            None => self.come_to_rest(State::Ended, String::new(), out),
        }
    }
}
