//! Reflect and replan. It begins only at a standstill, so a revision never meets a running task.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::Value;

use super::{Board, Decision, JobState, Missing};
use crate::record::{Duty, Event, Revision, State};
use crate::revision;

/// How much a reflector is shown: of the plan, of each output, and how many outputs.
const PLAN_BYTES: usize = 32_000;
const OUTPUT_BYTES: usize = 2000;
const OUTPUTS: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Reflection {
    /// The task that failed, and how.
    pub task: usize,
    pub error: String,
    /// The helpers, whose reports hold the diagnosis and the edits.
    pub reflector: usize,
    pub replanner: Option<usize>,
    pub revision: Option<Revision>,
    /// Absent while it is open.
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Adopted,
    Rejected(String),
}

/// The start of a text, for a prompt.
pub(super) fn clipped(text: &str, bytes: usize) -> String {
    let end = text.floor_char_boundary(bytes);
    format!("{}{}", &text[..end], if end < text.len() { "\n[The rest is left out.]" } else { "" })
}

impl Board {
    /// The reflection whose revision a human has yet to confirm, and its number, from 1.
    pub fn awaits_approval(&self) -> Option<(usize, &Reflection)> {
        let asks = self.setup.definition.adaptive.approve && self.state == State::Running;
        Some((self.reflections.len(), self.open().filter(|open| asks && open.revision.is_some())?))
    }

    /// Takes a human's answer to [`Board::awaits_approval`].
    pub fn approve(&mut self, is_approved: bool, out: &mut Decision) {
        if self.awaits_approval().is_some() {
            let rejected = || Event::Rejected("a human rejected the revision".to_owned());
            self.emit(if is_approved { Event::Adopted } else { rejected() }, out);
            out.has_more = true;
        }
    }

    pub(super) fn is_reflecting(&self) -> bool {
        self.open().is_some()
    }

    fn open(&self) -> Option<&Reflection> {
        self.reflections.last().filter(|reflection| reflection.verdict.is_none())
    }

    /// `failures` are the tasks that failed for good, each with its cause. There is one at least.
    pub(super) fn meet_failures(&mut self, failures: Vec<(usize, String)>, out: &mut Decision) {
        let adaptive = &self.setup.definition.adaptive;
        let is_skipped = |index: usize| adaptive.skip_stages.contains(&self.tasks[index].spec.name);
        // No revision could end a plan in which such a task has failed.
        let skipped = failures.iter().find(|(index, _)| is_skipped(*index));
        let (index, cause) = skipped.unwrap_or(&failures[0]).clone();
        let (recent, limit) = (&self.reflections[self.forgiven..], adaptive.max_reflections);
        if !adaptive.enabled || skipped.is_some() {
            return self.come_to_rest(State::Failed, cause, out);
        }
        if recent.len() < limit as usize {
            let agent = adaptive.reflection_agent.clone();
            return self.call_helper(Duty::Reflect, Some(index), &agent, out);
        }
        let mut reason = format!("{cause}; the limit of {limit} reflections is reached");
        let mut causes = recent.iter().map(|it| self.tasks[it.reflector].reported("root_cause"));
        if let Some(last) = causes.rfind(|cause| !cause.is_empty()) {
            reason += &format!("; the last cause found: {last}");
        }
        self.come_to_rest(State::Failed, reason, out);
    }

    /// The open reflection's latest helper has finished or failed.
    pub(super) fn go_on_reflecting(&mut self, out: &mut Decision) {
        let Some(open) = self.open() else { return };
        let (original, task) = (Arc::clone(&self.setup.definition), open.task);
        let helper = &self.tasks[open.replanner.unwrap_or(open.reflector)];
        if let Some(failure) = helper.failure() {
            return self.emit(Event::Rejected(failure), out);
        }
        if open.replanner.is_none() {
            let agent = &original.adaptive.reflection_agent;
            return self.call_helper(Duty::Replan, Some(task), agent, out);
        }
        let is_finished =
            |name: &str| self.names.get(name).is_some_and(|&it| self.tasks[it].unfinished == 0);
        match revision::revise(&self.definition, &original, &helper.report, is_finished) {
            Err(reason) => self.emit(Event::Rejected(reason), out),
            Ok(revision) => {
                self.emit(Event::Proposed(revision), out);
                if !original.adaptive.approve {
                    self.emit(Event::Adopted, out);
                }
            }
        }
    }

    pub(super) fn open_reflection(&mut self, task: usize, reflector: usize) {
        let error = self.tasks[task].failure().unwrap_or_default();
        self.reflections.push(Reflection { task, error, reflector, ..Reflection::default() });
    }

    pub(super) fn note_replanner(&mut self, replanner: usize) {
        self.edit_open(|open| open.replanner = Some(replanner));
    }

    pub(super) fn propose(&mut self, revision: &Revision) {
        self.edit_open(|open| open.revision = Some(revision.clone()));
    }

    pub(super) fn conclude(&mut self, verdict: Verdict) {
        self.edit_open(|open| open.verdict = Some(verdict));
    }

    fn edit_open(&mut self, edit: impl FnOnce(&mut Reflection)) {
        if let Some(open) = self.reflections.last_mut() {
            edit(open);
        }
    }

    pub(super) fn adopt_proposal(&mut self) {
        match self.open().and_then(|open| open.revision.as_ref()).map(revision::definition) {
            Some(Ok(definition)) => {
                self.conclude(Verdict::Adopted);
                self.adopt(Arc::new(definition));
            }
            Some(Err(faults)) => self.conclude(Verdict::Rejected(faults.to_string())),
            None => {}
        }
    }

    pub(super) fn reflection_prompt(&self, duty: Duty) -> Result<String, Missing> {
        let Some((open, earlier)) = self.reflections.split_last() else { return Ok(String::new()) };
        // What the failed task read matters most, and then what finished last.
        let mut order = self.tasks[open.task].needs.clone();
        order.truncate(OUTPUTS);
        let others = (0..self.tasks.len()).rev().filter(|it| !order.contains(it));
        let shown = order.iter().copied().chain(others).filter(|&it| self.tasks[it].is_work());
        let shown: Vec<_> = shown
            .flat_map(|index| {
                let jobs = self.tasks[index].jobs.iter().enumerate();
                jobs.filter_map(move |(item, job)| Some((index, item, job.step?))).take(3)
            })
            .take(OUTPUTS)
            .collect();
        self.require(shown.iter().map(|&(.., step)| step))?;

        let mut text = format!("A plan has stopped, because {}\n", open.error);
        let mut section = |heading: &str, body: &str, bytes: usize| {
            if !body.trim().is_empty() {
                _ = write!(text, "\n### {heading}\n{}\n", clipped(body.trim(), bytes));
            }
        };
        section("The plan's tasks", &self.definition.json["tasks"].to_string(), PLAN_BYTES);
        section("Their states", &self.states(), PLAN_BYTES);
        section("The plan's input", &self.setup.input, OUTPUT_BYTES);
        for (index, item, step) in shown {
            let heading = format!("The output of {}", self.tasks[index].job_name(item));
            match self.job_output(index, step) {
                Value::String(output) => section(&heading, &output, OUTPUT_BYTES),
                output => section(&heading, &output.to_string(), OUTPUT_BYTES),
            }
        }
        for reflection in &earlier[earlier.len().saturating_sub(3)..] {
            section("What was tried before", &self.recount(reflection), OUTPUT_BYTES);
        }
        if duty == Duty::Replan {
            let diagnosis = Value::from(self.tasks[open.reflector].report.clone());
            section("The diagnosis", &diagnosis.to_string(), PLAN_BYTES);
            let original = &self.setup.definition;
            let allowed = format!(
                "Agents: {:?}. Workflows: {:?}. A task that names neither has the default agent.",
                original.agents(),
                original.workflows()
            );
            section("All that a task may name", &allowed, PLAN_BYTES);
        }
        Ok(text)
    }

    fn states(&self) -> String {
        let lines = self.tasks.iter().filter(|task| task.is_work()).map(|task| {
            let failed = task.jobs.iter().find(|job| job.state == JobState::Failed);
            match failed {
                Some(job) => format!("{}: failed: {}\n", task.spec.name, clipped(&job.reason, 300)),
                None if task.unfinished == 0 => format!("{}: finished\n", task.spec.name),
                None => format!("{}: waiting\n", task.spec.name),
            }
        });
        lines.collect()
    }

    fn recount(&self, reflection: &Reflection) -> String {
        let outcome = match &reflection.verdict {
            Some(Verdict::Rejected(reason)) => format!("It was not used, because {reason}"),
            _ => "It was used.".to_owned(),
        };
        let fix = self.tasks[reflection.reflector].reported("suggested_fix");
        let changes = reflection.revision.as_ref().map(|it| it.changes.join("\n"));
        format!("{outcome}\nThe fix: {fix}\n{}", changes.unwrap_or_default())
    }
}
