//! What a plan says on the bus: news of its tasks, and answers to tasks that ask for a result.
//!
//! The plan answers, and not the task that is asked. So a finished task can be asked, and a
//! question is held only while its answer can come: never if that would close a circle of waits.

use std::collections::HashSet;

use serde_json::{Value, json};
use threadle_record::ThreadId;

use super::{Board, Decision, Effect, JobState, Missing};
use crate::Performer;
use crate::record::{Ask, Event, Slot};

const PROGRESS: &str = "task.progress";

fn word(state: JobState) -> &'static str {
    match state {
        JobState::Waiting => "waiting",
        JobState::Running => "running",
        JobState::Finished => "finished",
        JobState::Failed => "failed",
        JobState::Cancelled => "cancelled",
    }
}

fn merged(mut base: Value, more: Value) -> Value {
    if let (Some(base), Value::Object(more)) = (base.as_object_mut(), more) {
        base.extend(more);
    }
    base
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

impl Board {
    /// Publishes where a job stands, with more fields.
    pub(super) fn publish(&self, topic: &'static str, slot: Slot, more: Value, out: &mut Decision) {
        out.effects.push(Effect::Publish { topic, payload: merged(self.describe(slot), more) });
    }

    fn describe(&self, slot: Slot) -> Value {
        let (task, job) = (&self.tasks[slot.task as usize], self.job(slot));
        let has_one_role = !matches!(task.spec.performer, Performer::Workflow(_));
        let mailbox = job.thread.filter(|_| has_one_role);
        json!({
            "plan": self.setup.id.to_string(),
            "task": task.job_name(slot.item as usize),
            "state": word(job.state),
            "thread": job.thread.map(|thread| thread.to_string()),
            "address": mailbox.map(|thread| format!("{thread}/{}", task.spec.name)),
        })
    }

    /// A job has just finished. Items are counted and not told one by one, as there may be many.
    pub(super) fn tell_result(&self, slot: Slot, out: &mut Decision) {
        let (index, task) = (slot.task as usize, &self.tasks[slot.task as usize]);
        if task.items.is_none() {
            return self.publish("task.result", slot, json!({ "result": self.output(index) }), out);
        }
        let (total, finished) = (task.jobs.len(), task.jobs.len() - task.unfinished);
        if finished == total || finished.is_multiple_of(total.div_ceil(20)) {
            let payload = json!({
                "plan": self.setup.id.to_string(),
                "task": task.spec.name,
                "state": if finished == total { "finished" } else { "running" },
                "finished": finished,
                "total": total,
            });
            let topic = if finished == total { "task.result" } else { PROGRESS };
            out.effects.push(Effect::Publish { topic, payload });
        }
    }

    pub(super) fn hear_shared(&mut self, thread: ThreadId, json: &str, out: &mut Decision) {
        if let Some(slot) = self.running_slot(thread) {
            self.emit(Event::Shared((slot, json.to_owned())), out);
            self.publish(PROGRESS, slot, json!({ "result": parsed(json) }), out);
        }
    }

    pub(super) fn hear_ask(&mut self, ask: &Ask, out: &mut Decision) -> Result<(), Missing> {
        let payload = match self.answer(ask)? {
            Some(payload) => payload,
            None if self.would_deadlock(ask) => {
                self.unavailable(ask, "it is waiting for a result from the task that asks")
            }
            None => {
                self.emit(Event::Asked(ask.clone()), out);
                return Ok(());
            }
        };
        out.effects.push(answer_to(ask, payload));
        Ok(())
    }

    /// Answers the questions that were held and need not be any longer.
    pub(super) fn answer_asks(&mut self, out: &mut Decision) -> Result<(), Missing> {
        for ask in self.asks.clone() {
            if let Some(payload) = self.answer(&ask)? {
                out.effects.push(answer_to(&ask, payload));
                self.emit(Event::Answered(ask.correlation_id), out);
            }
        }
        Ok(())
    }

    fn running_slot(&self, thread: ThreadId) -> Option<Slot> {
        self.threads.get(&thread).copied().filter(|&it| self.job(it).state == JobState::Running)
    }

    /// The job of this name: `NAME`, or `NAME[ITEM]`.
    fn slot_named(&self, name: &str) -> Option<Slot> {
        let (name, item) = match name.strip_suffix(']').and_then(|name| name.split_once('[')) {
            Some((name, item)) => (name, Some(item.parse().ok()?)),
            None => (name, None),
        };
        let index = *self.names.get(name)?;
        let task = &self.tasks[index];
        let exists = item.map_or(task.items.is_none(), |item| (item as usize) < task.jobs.len());
        exists.then_some(Slot { task: index as u32, item: item.unwrap_or(0) })
    }

    /// `None` while the job that is asked runs and has shared nothing.
    fn answer(&self, ask: &Ask) -> Result<Option<Value>, Missing> {
        let Some(slot) = self.slot_named(&ask.task) else {
            let reason = "the plan has no such task; an item of `for_each` is named NAME[INDEX]";
            return Ok(Some(self.unavailable(ask, reason)));
        };
        let job = self.job(slot);
        let result = match (job.step, job.state) {
            (Some(step), _) => {
                self.require([step])?;
                self.job_output(slot.task as usize, step)
            }
            (_, JobState::Running) if !job.shared.is_empty() => parsed(&job.shared),
            (_, JobState::Running) if self.running_slot(ask.thread).is_some() => return Ok(None),
            // It may need the task that asks, or the place that that one holds.
            (_, JobState::Waiting) => return Ok(Some(self.unavailable(ask, "it has not started"))),
            _ => return Ok(Some(self.unavailable(ask, "it has given no result"))),
        };
        let answer = json!({ "available": true, "result": result, "shared": parsed(&job.shared) });
        Ok(Some(merged(self.describe(slot), answer)))
    }

    fn unavailable(&self, ask: &Ask, reason: &str) -> Value {
        let known = self.slot_named(&ask.task).map(|slot| self.describe(slot));
        let about = known.unwrap_or_else(|| json!({ "task": ask.task }));
        merged(about, json!({ "available": false, "reason": reason }))
    }

    /// Whether the job that is asked waits, by way of any others, for the one that asks.
    fn would_deadlock(&self, ask: &Ask) -> bool {
        let asked = |ask: &Ask| {
            let job = self.job(self.slot_named(&ask.task)?);
            job.thread.filter(|_| job.state == JobState::Running && job.shared.is_empty())
        };
        let (mut seen, mut pending) = (HashSet::new(), Vec::from_iter(asked(ask)));
        while let Some(thread) = pending.pop() {
            if seen.insert(thread) {
                pending.extend(self.asks.iter().filter(|it| it.thread == thread).filter_map(asked));
            }
        }
        seen.contains(&ask.thread)
    }
}

fn answer_to(ask: &Ask, payload: Value) -> Effect {
    let (address, correlation_id) = (ask.address.clone(), ask.correlation_id.clone());
    Effect::Answer { address, correlation_id, payload }
}
