//! New threads, from a workflow or from a step. A thread's id is a hash of its request's, so a
//! retry finds the thread that it made.

use std::collections::BTreeMap;
use std::sync::Arc;

use threadle_proto::pb::new_thread::Workflow;
use threadle_proto::{Problem, pb};
use threadle_record::thread::{Request, Rest, Thread};
use threadle_record::{Object, ObjectId, Origin, Step, ThreadId};
use threadle_service::{heavy, now, problems};
use threadle_workflow::END;
use tonic::Code;

use crate::git::git_commit;
use crate::place::Place;
use crate::stored::{Change, Stored};
use crate::{Threads, receipt};

const TITLE_CHARS: usize = 80;
const MAX_LABELS: usize = 32;
const LABEL_BYTES: usize = 256;

/// A thread that is not stored yet.
pub struct Blueprint {
    pub stored: Stored,
    pub place: Place,
    pub change: Change,
}

pub fn title(task: &str) -> String {
    task.trim_start()
        .chars()
        .take_while(|&character| character != '\n')
        .take(TITLE_CHARS)
        .collect::<String>()
        .trim_end()
        .to_owned()
}

fn checked_labels(labels: BTreeMap<String, String>) -> Result<Vec<(String, String)>, Problem> {
    if labels.len() > MAX_LABELS {
        return Err(problems::invalid(format_args!(
            "a thread may have at most {MAX_LABELS} labels"
        )));
    }
    let is_bad = |(key, value): &(&String, &String)| {
        key.is_empty() || key.contains('=') || key.len() + value.len() > LABEL_BYTES
    };
    match labels.iter().find(is_bad) {
        Some((key, _)) => Err(problems::invalid(format_args!(
            "the label {key:.80?} needs a key without `=`, and may have at most {LABEL_BYTES} bytes"
        ))),
        None => Ok(labels.into_iter().collect()),
    }
}

pub fn blank(request: &Request, origin: ObjectId, place: &Place, task: &str) -> Thread {
    let at = now();
    Thread {
        id: ThreadId::derive(&[request.id.as_bytes()]),
        origin,
        workflow_name: place.workflow().name.clone(),
        workflow: place.pinned.id,
        title: title(task),
        fingerprint: request.fingerprint,
        created_at: at,
        updated_at: at,
        ..Thread::default()
    }
}

impl Threads {
    /// An empty name leaves the choice to the config.
    pub fn check_agent(&self, name: &str) -> Result<(), Problem> {
        let known = (!name.is_empty()).then(|| self.host.config.agent(name)).transpose();
        known.map(drop).map_err(|error| problems::unknown_agent(&error))
    }

    /// Refuses a text that is too long, or blank when it is needed.
    pub fn check_text(&self, what: &str, text: &str, is_needed: bool) -> Result<(), Problem> {
        if is_needed && text.trim().is_empty() {
            return Err(problems::invalid(format_args!("{what} is empty")));
        }
        problems::check_size(what, text.len(), self.host.config.limits.text_bytes)
    }

    pub async fn blueprint(
        &self,
        request: &Request,
        new: pb::NewThread,
    ) -> Result<Blueprint, Problem> {
        self.check_text("the prompt", &new.prompt, true)?;
        self.check_agent(&new.agent)?;
        let (labels, cwd) =
            (checked_labels(new.labels)?, self.workspace.thread_directory(&new.cwd)?);
        let mut change = Change::default();
        let pinned = match new.workflow {
            Some(Workflow::WorkflowName(name)) => self.catalog.named(&name).await?.0,
            Some(Workflow::Source(source)) => {
                self.catalog.take(Some(source), &mut change.commit)?
            }
            None => {
                return Err(problems::invalid("a thread needs a `workflow_name` or a `source`"));
            }
        };
        let task =
            heavy(new.prompt.len(), || change.commit.object(&Object::Text(new.prompt.clone())));
        let origin = Origin { workflow: pinned.id, task };
        let mut place = Place::new(pinned, origin);
        let blank =
            blank(request, change.commit.object(&Object::Origin(origin)), &place, &new.prompt);
        let facts = threadle_status::facts(&new.project, &cwd).map_err(problems::invalid)?;
        let mut thread = Thread { agent: new.agent, cwd, labels, facts, ..blank };
        self.set_permissions(&mut thread, &new.permissions)?;
        thread.next_role = place.next_role(&thread)?;
        place.task = Some(new.prompt);
        Ok(Blueprint { stored: Stored::new(thread), place, change })
    }

    pub async fn start(
        self: &Arc<Self>,
        request: &Request,
        new: pb::NewThread,
    ) -> Result<pb::Thread, Problem> {
        self.create(request, self.blueprint(request, new).await?).await
    }

    /// Stores a thread, or returns it as it was first stored.
    async fn create(
        self: &Arc<Self>,
        request: &Request,
        mut new: Blueprint,
    ) -> Result<pb::Thread, Problem> {
        if problems::unless_conflict(self.save(&self.ledger, &mut new.stored, new.change).await)?
            .is_none()
        {
            let first = Stored::load(&self.ledger, new.stored.thread.id).await?.thread;
            receipt::check_same(first.fingerprint, request)?;
            let thread = &mut new.stored.thread;
            (thread.created_at, thread.updated_at) = (first.created_at, first.created_at);
        }
        Ok(new.stored.view(new.place.output_json()))
    }

    /// Finds a step by any unique prefix of its id.
    pub async fn find_step(&self, id: &str) -> Result<ObjectId, Problem> {
        let found =
            self.steps.clone().get_step(pb::GetStepRequest { step_id: id.to_owned() }).await?;
        found.into_inner().step.unwrap_or_default().id.parse().map_err(problems::internal)
    }

    /// The thread that made a step, unless it has been deleted.
    pub async fn maker(&self, step: &Step) -> Result<Option<Thread>, Problem> {
        match Stored::load(&self.ledger, step.thread).await {
            Err(problem) if problem.code == Code::NotFound => Ok(None),
            stored => Ok(Some(stored?.thread)),
        }
    }

    pub async fn fork(
        self: &Arc<Self>,
        request: &Request,
        step_id: &str,
        cwd: &str,
    ) -> Result<pb::ForkStepResponse, Problem> {
        let id = self.find_step(step_id).await?;
        let step = self.ledger.step(id).await?;
        let place = self.place(&self.ledger, step.origin, Some(id)).await?;
        let maker = match self.maker(&step).await? {
            Some(maker) => maker,
            None => Thread {
                title: title(&self.ledger.text(place.origin.task).await?),
                cwd: step.cwd.clone(),
                ..Thread::default()
            },
        };
        let cwd = if cwd.is_empty() {
            maker.cwd.clone()
        } else {
            self.workspace.thread_directory(cwd)?
        };
        let mut thread = Thread {
            head: Some(id),
            forked_from: Some(id),
            step_count: step.number,
            usage: step.total_usage,
            moved: cwd != maker.cwd,
            cwd,
            agent: maker.agent,
            labels: maker.labels,
            facts: maker.facts,
            ..blank(request, step.origin, &place, &maker.title)
        };
        thread.next_role = place.next_role(&thread)?;
        if let Some(reason) = place.suspension() {
            (thread.rest, thread.reason) = (Rest::Suspended, reason);
        } else if thread.next_role == END {
            (thread.rest, thread.next_role) = (Rest::Ended, String::new());
        }
        let notices =
            drift(&step, if thread.moved { &thread.cwd } else { &step.cwd }).into_iter().collect();
        let blueprint = Blueprint { stored: Stored::new(thread), place, change: Change::default() };
        Ok(pb::ForkStepResponse { thread: Some(self.create(request, blueprint).await?), notices })
    }
}

/// A fork does not rewind files, so it says when they have visibly moved on.
fn drift(step: &Step, directory: &str) -> Option<String> {
    if !std::path::Path::new(directory).is_dir() {
        return Some(format!(
            "the directory {directory} no longer exists; fork again with --cwd to choose another"
        ));
    }
    let (then, current) = (&step.git_commit, git_commit(directory));
    (!then.is_empty() && *then != current).then(|| {
        let current = if current.is_empty() { "no commit".to_owned() } else { format!("commit {current:.12}") };
        format!("{directory} has moved on: it is at {current}, and the step was made at {then:.12}. Files are not rewound")
    })
}
