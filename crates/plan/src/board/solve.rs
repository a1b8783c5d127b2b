//! The orchestrator: a goal is split into tasks, whose results are scored and then combined.
//!
//! A weak task is split in its turn, so the tasks form a tree. What goes into the answer is, for
//! each task, its own result or those of its parts, whichever scored better.

use std::fmt::Write;
use std::sync::Arc;

use super::reflect::clipped;
use super::{Board, Decision, Missing};
use crate::Spec;
use crate::file::Prompt;
use crate::record::{Duty, Solving, State};

/// How much of a weak result its planner is shown.
const ATTEMPT_BYTES: usize = 8000;
const NAME_CHARS: usize = 40;

impl Board {
    /// How many rounds of tasks a goal has had.
    pub fn iterations(&self) -> u32 {
        let planners = self.tasks.iter().filter(|task| task.duty == Duty::Split);
        planners.map(|planner| 1 + self.round(planner.subject)).max().unwrap_or(0)
    }

    /// The score of the weakest result in the answer, and whether that is below the threshold.
    pub fn quality(&self) -> Option<(f64, bool)> {
        let threshold = f64::from_bits(self.setup.solving?.quality_threshold);
        let scores = self.chosen().into_iter().map(|index| self.score(index));
        let score = scores.collect::<Option<Vec<_>>>()?.into_iter().reduce(f64::min)?;
        Some((score, score < threshold))
    }

    /// Every task so far has finished.
    pub(super) fn go_on_solving(&mut self, solving: Solving, out: &mut Decision) {
        let threshold = f64::from_bits(solving.quality_threshold);
        let work = || (0..self.tasks.len()).filter(|&index| self.tasks[index].is_work());
        let is_unscored = |&index: &usize| solving.adaptive && self.score(index).is_none();
        let is_weak = |&index: &usize| {
            self.tasks[index].parts.is_empty()
                && self.score(index).is_some_and(|score| score < threshold)
                && self.round(Some(index)) < solving.max_iterations
        };
        let unscored: Vec<_> = work().filter(is_unscored).map(Some).collect();
        let weak: Vec<_> = work().filter(is_weak).map(Some).collect();
        let (duty, subjects) = match self.tasks.last().map(|task| task.duty) {
            None => (Duty::Split, vec![None]),
            Some(Duty::Combine) => return self.come_to_rest(State::Ended, String::new(), out),
            _ if !unscored.is_empty() => (Duty::Evaluate, unscored),
            _ if !weak.is_empty() => (Duty::Split, weak),
            _ => (Duty::Combine, vec![None]),
        };
        subjects.into_iter().for_each(|subject| self.call_helper(duty, subject, "", out));
    }

    /// Adds the tasks that a planner listed. A task needs those of all earlier stages, so no
    /// planner can make a cycle.
    pub(super) fn add_subtasks(&mut self, planner: usize) {
        let whole = self.tasks[planner].subject;
        let listed = self.tasks[planner].report.get("tasks").and_then(|tasks| tasks.as_array());
        let mut listed = listed.cloned().unwrap_or_default();
        listed.sort_by_key(|task| task["stage"].as_u64());
        let mut needs = whole.map_or(Vec::new(), |whole| self.tasks[whole].spec.needs.clone());
        for stage in listed.chunk_by(|first, second| first["stage"] == second["stage"]) {
            let earlier = needs.clone();
            for task in stage {
                let name = self.free_name(task["name"].as_str().unwrap_or_default());
                let prompt = Prompt::Text(task["prompt"].as_str().unwrap_or_default().to_owned());
                needs.push(name.clone());
                let index = self.tasks.len();
                whole.inspect(|&whole| self.tasks[whole].parts.push(index));
                let spec = Spec { name, prompt, needs: earlier.clone(), ..Spec::default() };
                self.add_work(Arc::new(spec), whole);
            }
        }
        self.rewire();
    }

    /// A legal name that is near the one wanted, and that no task has.
    fn free_name(&self, wanted: &str) -> String {
        let words = wanted.split(|symbol: char| !symbol.is_alphanumeric());
        let stem = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        let stem: String = stem.to_lowercase().chars().take(NAME_CHARS).collect();
        let stem = if stem.is_empty() { "task".to_owned() } else { stem };
        let mut names = [stem.clone()].into_iter().chain((2..).map(|it| format!("{stem}_{it}")));
        names.find(|name| !self.names.contains_key(name)).expect("there are names without end")
    }

    /// The round that made a task, from 1. The goal itself is of round 0.
    fn round(&self, task: Option<usize>) -> u32 {
        std::iter::successors(task, |&task| self.tasks[task].subject).count() as u32
    }

    fn score(&self, index: usize) -> Option<f64> {
        self.tasks[self.tasks[index].evaluator?].rated("score")
    }

    /// The tasks whose results make up the best answer so far.
    fn chosen(&self) -> Vec<usize> {
        let is_first = |&index: &usize| self.tasks[index].is_work() && self.round(Some(index)) == 1;
        (0..self.tasks.len()).filter(is_first).flat_map(|index| self.best(index).1).collect()
    }

    /// The task itself or the best of its parts, and the score of the weakest of those.
    fn best(&self, index: usize) -> (f64, Vec<usize>) {
        let own = self.score(index).unwrap_or_default();
        let (scores, parts): (Vec<_>, Vec<_>) =
            self.tasks[index].parts.iter().map(|&part| self.best(part)).unzip();
        match scores.into_iter().reduce(f64::min) {
            Some(weakest) if weakest > own => (weakest, parts.concat()),
            _ => (own, vec![index]),
        }
    }

    pub(super) fn subtask_prompt(&self, index: usize, text: &str) -> Result<String, Missing> {
        let task = &self.tasks[index];
        let mut prompt = format!("{text}\n\n### The goal that this is part of\n{}\n", self.goal());
        if let Some(whole) = task.subject {
            _ = write!(prompt, "\n### Feedback on an earlier try\n{}\n", self.feedback(whole));
        }
        Ok(prompt + &self.results(&task.needs)?)
    }

    pub(super) fn solving_prompt(
        &self,
        duty: Duty,
        subject: Option<usize>,
    ) -> Result<String, Missing> {
        let goal = self.goal();
        let Some(index) = subject else {
            let results = self.results(&self.chosen())?;
            return Ok(format!("The goal:\n{goal}\n{results}"));
        };
        let Prompt::Text(task) = &self.tasks[index].spec.prompt else { return Ok(goal.into()) };
        let (context, result) = ("### The goal that it is part of", self.results(&[index])?);
        Ok(match duty {
            Duty::Split => format!(
                "The result of this task was too weak. Split it into tasks that will do better.\n\n\
                 ### The task\n{task}\n\n### The feedback\n{}\n\n{context}\n{goal}\n{}",
                self.feedback(index),
                clipped(&result, ATTEMPT_BYTES)
            ),
            _ => format!("The task that was set:\n{task}\n\n{context}\n{goal}\n{result}"),
        })
    }

    fn goal(&self) -> &str {
        self.setup.input.trim()
    }

    fn feedback(&self, index: usize) -> &str {
        self.tasks[index].evaluator.map_or("", |it| self.tasks[it].reported("feedback"))
    }

    fn results(&self, tasks: &[usize]) -> Result<String, Missing> {
        self.require(tasks.iter().flat_map(|&index| self.steps(index)))?;
        let sections = tasks.iter().map(|&index| {
            let (name, output) = (&self.tasks[index].spec.name, self.output(index));
            format!("\n### The result of {name}\n{}\n", output.as_str().unwrap_or_default())
        });
        Ok(sections.collect())
    }
}
