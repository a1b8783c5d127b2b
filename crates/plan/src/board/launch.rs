//! Starts a job that is ready: its items, its agent, its prompt and its thread's id.

use std::time::Duration;

use serde_json::{Value, json};
use threadle_record::{ObjectId, ThreadId};
use threadle_reply::{BODY, Output, STATUS};

use super::{Board, Decision, Missing};
use crate::file::Prompt;
use crate::record::{Duty, Event, Slot, Start};
use crate::{ForEach, Performer, roles};

const MAX_ITEMS: usize = 100_000;

/// A thread to create and run.
#[derive(Debug)]
pub struct Launch {
    pub thread: ThreadId,
    /// The name of the job, or for a helper that of the task which it is about, if any.
    pub task: String,
    pub workflow: Flow,
    /// Empty leaves it to the config.
    pub agent: String,
    pub prompt: String,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Flow {
    /// One of the workflows that the plan names.
    Named(String),
    /// The text of a workflow with one role.
    Written(String),
}

impl Board {
    pub(super) fn launch(&mut self, slot: Slot, out: &mut Decision) -> Result<(), Missing> {
        let index = slot.task as usize;
        let task = &self.tasks[index];
        if let (Some(for_each), None) = (&task.spec.for_each, &task.items) {
            match self.items(for_each)? {
                Ok(items) => self.emit(Event::Expanded((slot.task, items.to_string())), out),
                Err(reason) => self.fail_job(slot, reason, out),
            }
            return Ok(());
        }
        let prompt = match self.prompt(slot)? {
            Ok(prompt) if prompt.len() <= self.setup.max_prompt_bytes => prompt,
            other => {
                let limit = self.setup.max_prompt_bytes;
                let too_large = || format!("its prompt is over the limit of {limit} bytes");
                self.fail_job(slot, other.err().unwrap_or_else(too_large), out);
                return Ok(());
            }
        };
        let agent = match &self.tasks[index].spec.performer {
            Performer::Agent(agent) => agent.clone(),
            Performer::Workflow(_) => String::new(),
            Performer::Candidates(_) => match self.negotiate(slot, &prompt, out) {
                Some(winner) => winner,
                None => return Ok(()),
            },
        };
        self.start_thread(slot, agent, prompt, out);
        Ok(())
    }

    fn start_thread(&mut self, slot: Slot, named: String, prompt: String, out: &mut Decision) {
        let (task, setup) = (&self.tasks[slot.task as usize], &self.setup);
        let numbers = [slot.task, slot.item, self.job(slot).attempts].map(u32::to_le_bytes);
        let thread = ThreadId::derive(&[b"task", &setup.id.0, numbers.as_flattened()]);
        let agent = if named.is_empty() { setup.agent.clone() } else { named };
        let is_news = task.is_work() && task.items.is_none();
        out.launches.push(Launch {
            thread,
            task: match (task.duty, task.subject) {
                (Duty::Work, _) => task.job_name(slot.item as usize),
                (_, subject) => subject.map_or("", |it| &self.tasks[it].spec.name).to_owned(),
            },
            workflow: match (&task.spec.performer, task.duty) {
                (Performer::Workflow(name), _) => Flow::Named(name.clone()),
                (_, Duty::Work) => {
                    let write = || roles::task(&setup.definition.name, &task.spec);
                    Flow::Written(task.spec.written.get_or_init(write).clone())
                }
                (_, duty) => Flow::Written(roles::helper(duty).1.to_owned()),
            },
            agent: if setup.is_rehearsal { &setup.agent } else { &agent }.clone(),
            prompt,
            timeout: task.spec.timeout,
        });
        self.emit(Event::Started(Start { slot, thread, agent }), out);
        if is_news {
            self.publish("task.progress", slot, json!({}), out);
        }
    }

    /// The inner error is why the job fails.
    pub(super) fn prompt(&mut self, slot: Slot) -> Result<Result<String, String>, Missing> {
        let index = slot.task as usize;
        let spec = std::sync::Arc::clone(&self.tasks[index].spec);
        let template = match &spec.prompt {
            Prompt::Template(template) => template,
            Prompt::Text(text) => return self.subtask_prompt(index, text).map(Ok),
            Prompt::Helper => return self.helper_prompt(index),
        };
        let mut scope = match self.tasks[index].scope.take() {
            Some(scope) => scope,
            None => self.scope(index, &template.paths("tasks"))?,
        };
        let task = &mut self.tasks[index];
        if let Some(items) = &task.items {
            scope.insert("item".to_owned(), items[slot.item as usize].clone());
            scope.insert("index".to_owned(), slot.item.into());
        }
        let rendered = template.render(&scope, "", self.setup.max_prompt_bytes);
        task.scope = task.items.is_some().then_some(scope);
        Ok(match rendered {
            Ok(prompt) if prompt.trim().is_empty() => Err("its prompt came out empty".to_owned()),
            Ok(prompt) => Ok(prompt),
            Err(error) => Err(format!("cannot render its prompt: {error}")),
        })
    }

    fn helper_prompt(&mut self, index: usize) -> Result<Result<String, String>, Missing> {
        let task = &self.tasks[index];
        match (task.duty, task.subject) {
            (Duty::Bid, Some(subject)) => self.prompt(Slot { task: subject as u32, item: 0 }),
            (Duty::Reflect | Duty::Replan, _) => self.reflection_prompt(task.duty).map(Ok),
            (duty, subject) => self.solving_prompt(duty, subject).map(Ok),
        }
    }

    /// Holds only the outputs that the template reads, which are under `paths`.
    fn scope(&self, index: usize, paths: &[Vec<&str>]) -> Result<Output, Missing> {
        let read: Vec<usize> = match paths.iter().any(Vec::is_empty) {
            true => self.tasks[index].needs.clone(),
            false => paths.iter().map(|path| self.names[path[0]]).collect(),
        };
        self.require(read.iter().flat_map(|&need| self.steps(need)))?;
        let outputs = read.into_iter().map(|need| (&self.tasks[need].spec.name, self.output(need)));
        Ok(Output::from_iter([
            ("input".to_owned(), self.setup.input.as_str().into()),
            ("tasks".to_owned(), outputs.collect()),
        ]))
    }

    pub(super) fn steps(&self, index: usize) -> impl Iterator<Item = ObjectId> {
        self.tasks[index].jobs.iter().filter_map(|job| job.step)
    }

    /// A finished task's output: its job's, or a list of its items'. The replies must be at hand.
    pub(super) fn output(&self, index: usize) -> Value {
        let mut outputs = self.steps(index).map(|step| self.job_output(index, step));
        match self.tasks[index].items {
            Some(_) => outputs.collect(),
            None => outputs.next().unwrap_or_default(),
        }
    }

    /// The reply's text, or if the task has fields, those and the text under `_body`.
    pub(super) fn job_output(&self, index: usize, step: ObjectId) -> Value {
        let (spec, reply) = (&self.tasks[index].spec, &self.replies[&step]);
        let (mut fields, body) = (reply.output.clone(), Value::from(reply.body.trim()));
        match (&spec.performer, &spec.output) {
            (Performer::Workflow(_), _) => {}
            (_, Some(_)) => _ = fields.shift_remove(STATUS),
            (_, None) => return body,
        }
        fields.insert(BODY.to_owned(), body);
        fields.into()
    }

    fn items(&self, for_each: &ForEach) -> Result<Result<Value, String>, Missing> {
        let (value, source) = match for_each {
            ForEach::Items(items) => (items.clone().into(), "`for_each`".to_owned()),
            ForEach::Input => (self.setup.input.as_str().into(), "the input".to_owned()),
            ForEach::Output(name, keys) => {
                let need = self.names[name];
                self.require(self.steps(need))?;
                let value = keys.iter().fold(self.output(need), |mut value, key| match value {
                    Value::String(_) if key == BODY => value,
                    _ => value.get_mut(key).map(Value::take).unwrap_or_default(),
                });
                let path = keys.iter().fold(format!("tasks.{name}"), |path, key| path + "." + key);
                (value, format!("`{path}`"))
            }
        };
        let items = match value {
            Value::Array(items) => items,
            Value::String(text) => serde_json::from_str(&text).unwrap_or_else(|_| {
                let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
                lines.take(MAX_ITEMS + 1).map(Value::from).collect()
            }),
            _ => return Ok(Err(format!("{source} is not a list"))),
        };
        Ok(match items.len() {
            0..=MAX_ITEMS => Ok(items.into()),
            _ => Err(format!("{source} is over the limit of {MAX_ITEMS} items")),
        })
    }
}
