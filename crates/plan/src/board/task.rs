//! A task on the board, and its jobs: one, or one for each item of its `for_each`.

use std::sync::Arc;

use serde_json::Value;
use threadle_record::{ObjectId, ThreadId};
use threadle_reply::Output;

use crate::Spec;
use crate::record::{Duty, Slot};

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub spec: Arc<Spec>,
    pub duty: Duty,
    /// The task that a helper is about, or the one that a planner split into this and others.
    pub subject: Option<usize>,
    /// A revision dropped it.
    pub is_removed: bool,
    /// Until a task with `for_each` has its items, one job stands for them all.
    pub jobs: Vec<Job>,
    pub items: Option<Vec<Value>>,
    /// A helper's output.
    pub report: Output,
    /// The helpers that bid for it, and the agents that it was given to, in order.
    pub bids: Vec<usize>,
    pub awards: Vec<String>,
    pub evaluator: Option<usize>,
    /// The tasks that it was split into.
    pub(super) parts: Vec<usize>,
    pub(super) needs: Vec<usize>,
    pub(super) dependents: Vec<usize>,
    /// How many of its needs, its jobs and its bids are still to finish.
    pub(super) unmet: usize,
    pub(super) unfinished: usize,
    pub(super) open_bids: usize,
    /// Where in `bids` the latest negotiation begins.
    pub(super) first_bid: usize,
    /// What its prompt can read. It is built once for all of its items.
    pub(super) scope: Option<Output>,
}

#[derive(Clone, Debug, Default)]
pub struct Job {
    pub state: JobState,
    /// The latest attempt's thread and agent.
    pub thread: Option<ThreadId>,
    pub agent: String,
    pub attempts: u32,
    /// Why the last attempt failed.
    pub reason: String,
    /// The step that holds the result.
    pub step: Option<ObjectId>,
    /// The intermediate result that it shared last, as JSON.
    pub shared: String,
    /// The failures since it was last given its tries.
    pub(super) failures: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JobState {
    #[default]
    Waiting,
    Running,
    Finished,
    Failed,
    Cancelled,
}

impl Task {
    pub(super) fn new(spec: Arc<Spec>, duty: Duty, subject: Option<usize>) -> Self {
        Self { spec, duty, subject, jobs: vec![Job::default()], unfinished: 1, ..Self::default() }
    }

    /// Whether it is one of the plan's own tasks, as the plan stands.
    pub fn is_work(&self) -> bool {
        self.duty == Duty::Work && !self.is_removed
    }

    /// `NAME`, or `NAME[ITEM]` for an item.
    pub fn job_name(&self, item: usize) -> String {
        match self.items {
            Some(_) => format!("{}[{item}]", self.spec.name),
            None => self.spec.name.clone(),
        }
    }

    /// A text field of a helper's output.
    pub fn reported(&self, field: &str) -> &str {
        self.report.get(field).and_then(Value::as_str).unwrap_or_default()
    }

    /// A number in a helper's output.
    pub fn rated(&self, field: &str) -> Option<f64> {
        self.report.get(field)?.as_f64()
    }

    /// Whether the plan cannot end without it.
    pub(super) fn is_essential(&self) -> bool {
        !self.is_removed && !matches!(self.duty, Duty::Bid | Duty::Reflect | Duty::Replan)
    }

    /// `index` is the task's own position.
    pub(super) fn slots(&self, index: usize) -> impl Iterator<Item = (Slot, &Job)> {
        self.jobs.iter().zip(0..).map(move |(job, item)| (Slot { task: index as u32, item }, job))
    }

    /// Names the first job that failed for good, and says why it did.
    pub(super) fn failure(&self) -> Option<String> {
        let mut failed = (0..).zip(&self.jobs).filter(|(_, job)| job.state == JobState::Failed);
        let (item, job) = failed.next()?;
        let others = match failed.count() {
            0 => String::new(),
            count => format!(" (as did {count} more of its items)"),
        };
        let noun = if self.duty == Duty::Work { "task" } else { "the" };
        Some(format!("{noun} {} failed{others}: {}", self.job_name(item), job.reason))
    }
}
