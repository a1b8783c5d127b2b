//! A plan's state, which only [`Board::apply`] changes.
//!
//! Every thread that a plan runs is a job of some task on the board, the reflector's and the
//! planner's too. An event about one job costs the same however many there are. Only a revision,
//! a resume and a standstill look at the whole board.

mod bids;
mod decide;
mod launch;
mod reflect;
mod solve;
mod talk;
mod task;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;
use threadle_record::{ObjectId, PlanId, ThreadId};
use threadle_reply::{Output, Reply};

pub use self::decide::{Decision, Effect, Missing};
pub use self::launch::{Flow, Launch};
pub use self::reflect::{Reflection, Verdict};
pub use self::task::{Job, JobState, Task};
use crate::record::{Ask, Call, Duty, Event, Finish, Slot, Solving, Start, State};
use crate::{Definition, Performer, Spec, roles};

/// What a plan was started with.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub id: PlanId,
    /// For a goal, one with no tasks.
    pub definition: Arc<Definition>,
    pub input: String,
    pub solving: Option<Solving>,
    /// The agent for tasks that name none. Empty leaves it to the config.
    pub agent: String,
    /// `agent` takes every task, whatever the task names.
    pub is_rehearsal: bool,
    pub parallel: u32,
    pub max_prompt_bytes: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Board {
    setup: Setup,
    /// As last revised.
    definition: Arc<Definition>,
    state: State,
    reason: String,
    /// It only grows, so events can name a task by its position.
    tasks: Vec<Task>,
    names: HashMap<String, usize>,
    /// The jobs that could start now.
    ready: BTreeSet<Slot>,
    /// The thread of each job's latest attempt.
    threads: HashMap<ThreadId, Slot>,
    running: u32,
    /// How many of the plan's own jobs are finished, and how many there are.
    progress: (u32, u32),
    reflections: Vec<Reflection>,
    /// How many of them came before the plan last failed, and no longer count towards the limit.
    forgiven: usize,
    asks: Vec<Ask>,
    /// The replies that the current decision has been given.
    replies: HashMap<ObjectId, Reply>,
}

impl Board {
    pub fn new(setup: Setup) -> Self {
        let definition = Arc::clone(&setup.definition);
        let mut board = Self { setup, ..Self::default() };
        board.adopt(definition);
        board
    }

    pub fn id(&self) -> PlanId {
        self.setup.id
    }

    /// The plan's state, and why it failed.
    pub fn state(&self) -> (State, &str) {
        (self.state, &self.reason)
    }

    /// Every task that the plan has had, helpers and removed ones included.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    pub fn reflections(&self) -> &[Reflection] {
        &self.reflections
    }

    /// How many jobs are finished and how many there are, helpers aside.
    pub fn progress(&self) -> (u32, u32) {
        self.progress
    }

    /// The tasks whose results are the plan's: the combiner, or those that no other needs.
    pub fn last_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| match self.setup.solving {
            Some(_) => task.duty == Duty::Combine,
            None => task.is_work() && task.dependents.is_empty(),
        })
    }

    /// Applies an event that [`Board::decide`] made, here or in another process.
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::StateChanged((state, reason)) => self.change_state(*state, reason),
            Event::Expanded((task, items)) => self.expand(*task as usize, items),
            Event::Started(start) => self.start(start),
            Event::Finished(finish) => self.finish(finish),
            Event::Failed((slot, reason)) => self.fail(*slot, reason),
            Event::Called(call) => self.call(call),
            Event::Proposed(revision) => self.propose(revision),
            Event::Adopted => self.adopt_proposal(),
            Event::Rejected(reason) => self.conclude(Verdict::Rejected(reason.clone())),
            Event::Shared((slot, json)) => self.job_mut(*slot).shared.clone_from(json),
            Event::Asked(ask) => self.asks.push(ask.clone()),
            Event::Answered(id) => self.asks.retain(|ask| ask.correlation_id != *id),
        }
    }

    fn job(&self, slot: Slot) -> &Job {
        &self.tasks[slot.task as usize].jobs[slot.item as usize]
    }

    fn job_mut(&mut self, slot: Slot) -> &mut Job {
        &mut self.tasks[slot.task as usize].jobs[slot.item as usize]
    }

    fn set_state(&mut self, slot: Slot, state: JobState) -> &mut Job {
        let was = std::mem::replace(&mut self.job_mut(slot).state, state);
        self.running -= u32::from(was == JobState::Running);
        self.running += u32::from(state == JobState::Running);
        match state {
            JobState::Waiting => self.ready.insert(slot),
            _ => self.ready.remove(&slot),
        };
        self.job_mut(slot)
    }

    fn change_state(&mut self, state: State, reason: &str) {
        (self.state, self.reason) = (state, reason.to_owned());
        match state {
            State::Running => {
                self.forgiven = self.reflections.len();
                self.forget_failures();
            }
            State::Cancelled => {
                let jobs = self.tasks.iter_mut().flat_map(|task| &mut task.jobs);
                jobs.filter(|job| matches!(job.state, JobState::Waiting | JobState::Running))
                    .for_each(|job| job.state = JobState::Cancelled);
            }
            State::Failed | State::Ended => {}
        }
    }

    fn expand(&mut self, index: usize, items: &str) {
        let items: Vec<Value> = serde_json::from_str(items).unwrap_or_default();
        self.withdraw(index);
        let task = &mut self.tasks[index];
        self.progress.1 = self.progress.1 - 1 + items.len() as u32;
        (task.jobs, task.unfinished) = (vec![Job::default(); items.len()], items.len());
        task.items = Some(items);
        if task.unfinished == 0 { self.release_dependents(index) } else { self.offer(index) }
    }

    fn start(&mut self, Start { slot, thread, agent }: &Start) {
        let job = self.set_state(*slot, JobState::Running);
        (job.attempts, job.agent, job.shared) = (job.attempts + 1, agent.clone(), String::new());
        if let Some(earlier) = job.thread.replace(*thread) {
            self.threads.remove(&earlier);
        }
        self.threads.insert(*thread, *slot);
        self.note_award(slot.task as usize, agent);
    }

    fn finish(&mut self, Finish { slot, step, report }: &Finish) {
        let is_revised = self.job(*slot).state == JobState::Finished;
        let job = self.set_state(*slot, JobState::Finished);
        (job.step, job.reason) = (Some(*step), String::new());
        if is_revised {
            return;
        }
        let index = slot.task as usize;
        let task = &mut self.tasks[index];
        task.unfinished -= 1;
        task.report = serde_json::from_str::<Output>(report).unwrap_or_default();
        match task.duty {
            Duty::Work => {
                self.progress.0 += 1;
                if task.unfinished == 0 {
                    self.release_dependents(index);
                }
            }
            Duty::Bid => self.close_bid(index),
            Duty::Split => self.add_subtasks(index),
            Duty::Reflect | Duty::Replan | Duty::Evaluate | Duty::Combine => {}
        }
    }

    fn fail(&mut self, slot: Slot, reason: &str) {
        let index = slot.task as usize;
        // What fails before it has a thread would fail again in the same way.
        let was_running = self.job(slot).state == JobState::Running;
        let may_retry = was_running && self.job(slot).failures + 1 < self.tries(index);
        let job =
            self.set_state(slot, if may_retry { JobState::Waiting } else { JobState::Failed });
        (job.failures, job.reason) = (job.failures + 1, reason.to_owned());
        if self.tasks[index].duty == Duty::Bid {
            self.close_bid(index);
        }
    }

    fn call(&mut self, Call { duty, subject, agent }: &Call) {
        let (index, subject) = (self.tasks.len(), subject.map(|subject| subject as usize));
        let spec = Spec {
            name: roles::helper(*duty).0.to_owned(),
            performer: Performer::Agent(agent.clone()),
            timeout: subject
                .filter(|_| *duty == Duty::Bid)
                .map(|it| self.tasks[it].spec.bid_timeout),
            ..Spec::default()
        };
        self.tasks.push(Task::new(Arc::new(spec), *duty, subject));
        self.offer(index);
        match (duty, subject) {
            (Duty::Bid, Some(subject)) => self.open_bid(subject, index),
            (Duty::Reflect, Some(subject)) => self.open_reflection(subject, index),
            (Duty::Replan, _) => self.note_replanner(index),
            (Duty::Evaluate, Some(subject)) => self.tasks[subject].evaluator = Some(index),
            _ => {}
        }
    }

    /// Makes the board's tasks those of a definition. A task keeps what it has finished.
    fn adopt(&mut self, definition: Arc<Definition>) {
        let mut former = std::mem::take(&mut self.names);
        for spec in &definition.tasks {
            let is_same = |&index: &usize| self.tasks[index].spec.for_each == spec.for_each;
            match former.get(&spec.name).copied().filter(is_same) {
                Some(index) => {
                    former.remove(&spec.name);
                    (self.tasks[index].spec, self.tasks[index].scope) = (Arc::clone(spec), None);
                    self.names.insert(spec.name.clone(), index);
                }
                None => self.add_work(Arc::clone(spec), None),
            }
        }
        former.into_values().for_each(|index| self.tasks[index].is_removed = true);
        self.definition = definition;
        self.forget_failures();
    }

    fn add_work(&mut self, spec: Arc<Spec>, subject: Option<usize>) {
        self.names.insert(spec.name.clone(), self.tasks.len());
        self.tasks.push(Task::new(spec, Duty::Work, subject));
    }

    /// Gives every job that failed its tries again.
    fn forget_failures(&mut self) {
        for task in self.tasks.iter_mut().filter(|task| task.is_essential()) {
            for job in task.jobs.iter_mut().filter(|job| job.state == JobState::Failed) {
                (job.state, job.failures) = (JobState::Waiting, 0);
                task.first_bid = task.bids.len();
            }
        }
        self.rewire();
    }

    /// Works out again which tasks need which, and which jobs are ready.
    fn rewire(&mut self) {
        self.ready.clear();
        self.progress = (0, 0);
        self.tasks.iter_mut().for_each(|task| task.dependents.clear());
        for index in 0..self.tasks.len() {
            let task = &self.tasks[index];
            if task.is_work() {
                self.progress.0 += (task.jobs.len() - task.unfinished) as u32;
                self.progress.1 += task.jobs.len() as u32;
                let needs: Vec<_> = task.spec.needs.iter().map(|name| self.names[name]).collect();
                needs.iter().for_each(|&need| self.tasks[need].dependents.push(index));
                let unmet = needs.iter().filter(|&&need| self.tasks[need].unfinished > 0).count();
                (self.tasks[index].needs, self.tasks[index].unmet) = (needs, unmet);
            }
            self.offer(index);
        }
    }

    fn release_dependents(&mut self, index: usize) {
        self.tasks[index].scope = None;
        for dependent in self.tasks[index].dependents.clone() {
            self.tasks[dependent].unmet -= 1;
            self.offer(dependent);
        }
    }

    /// Makes a task's waiting jobs ready, if nothing holds the task back.
    fn offer(&mut self, index: usize) {
        let task = &self.tasks[index];
        if !task.is_removed && task.unmet == 0 && task.open_bids == 0 {
            let waiting = task.slots(index).filter(|(_, job)| job.state == JobState::Waiting);
            self.ready.extend(waiting.map(|(slot, _)| slot));
        }
    }

    fn withdraw(&mut self, index: usize) {
        self.tasks[index].slots(index).for_each(|(slot, _)| _ = self.ready.remove(&slot));
    }
}
