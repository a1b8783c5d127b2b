//! The threads of a plan's jobs: new ones, made in the plan's own commit, and those that a dead
//! command left unfinished.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use threadle_plan::record::{Mail, Plan, Rested};
use threadle_plan::{Board, Flow, Launch};
use threadle_proto::{Problem, pb};
use threadle_record::thread::{Request, Rest, Run, Thread};
use threadle_record::{Object, Origin, ThreadId};
use threadle_service::{Commit, heavy, now, problems};

use super::{Plans, run_id};
use crate::catalog::Pinned;
use crate::create::blank;
use crate::place::Place;
use crate::rules::Goal;
use crate::runner::Runner;
use crate::stored::{Change, Stored};
use crate::submit::{Subject, Submission};
use crate::{Threads, list};

const RESUMES_AT_ONCE: usize = 64;

/// Threads that are in a commit, each with its place among the commit's writes.
pub struct Launched(Vec<(usize, Box<Runner>)>);

impl Launched {
    pub fn start(self, threads: &Arc<Threads>, states: &[pb::RefState]) {
        for (index, mut runner) in self.0 {
            runner.stored.state = states[index];
            threads.host.spawn_work(runner.run());
        }
    }
}

fn request(plan: &Plan) -> Request {
    Request { id: run_id(plan), fingerprint: plan.fingerprint }
}

impl Plans {
    /// Adds the threads to the commit, running and held by this process.
    pub(super) async fn stage(
        &self,
        plan: &Plan,
        launches: Vec<Launch>,
        commit: &mut Commit,
    ) -> Result<Launched, Problem> {
        let (threads, request) = (&self.threads, request(plan));
        let (mut workflows, mut launched) = (HashMap::new(), Vec::new());
        for Launch { thread: id, task, workflow, agent, prompt, timeout } in launches {
            if !workflows.contains_key(&workflow) {
                workflows.insert(workflow.clone(), self.workflow(plan, &workflow, commit).await?);
            }
            let pinned = workflows[&workflow].clone();
            let text = heavy(prompt.len(), || commit.object(&Object::Text(prompt.clone())));
            let origin = Origin { workflow: pinned.id, task: text };
            let mut place = Place::new(pinned, origin);
            let mut labels = vec![("plan".to_owned(), plan.id.to_string())];
            labels.extend((!task.is_empty()).then(|| ("task".to_owned(), task)));
            let blank = blank(&request, commit.object(&Object::Origin(origin)), &place, &prompt);
            let cwd = plan.cwd.clone();
            let mut thread = Thread { id, agent, cwd, labels, plan: Some(plan.id), ..blank };
            thread.next_role = place.next_role(&thread)?;
            place.task = Some(prompt);

            let run = Run {
                request: request.clone(),
                max_steps: threads.host.config.limits.steps,
                max_time: timeout.map(|limit| limit.as_millis() as u64),
                started_at: now(),
                ..Run::default()
            };
            let (mut stored, mut change) = (Stored::new(thread), Change::default());
            let (placement, index) = (threads.hold().await?, commit.writes());
            (stored.held, stored.queued) = (true, !placement.queue.is_empty());
            stored.begin_run(&mut change, run, placement);
            let write = commit.write(&stored.name, 0, &stored.thread);
            (write.labels, write.placement) =
                (Some(list::labels(&stored.thread)), change.placement);
            for event in &change.events {
                commit.append(&stored.name, pb::Log::Events, event);
            }
            let (signal, share) = (threads.patient.signal(&stored.name), threads.host.runs.take(1));
            launched.push((index, Runner::new(threads, signal, stored, place, share)));
        }
        Ok(Launched(launched))
    }

    async fn workflow(
        &self,
        plan: &Plan,
        flow: &Flow,
        commit: &mut Commit,
    ) -> Result<Pinned, Problem> {
        match flow {
            Flow::Named(name) => match plan.workflows.iter().find(|(pinned, _)| pinned == name) {
                Some((_, id)) => self.threads.catalog.pinned(*id).await,
                None => Err(problems::damaged(format_args!("the plan has no workflow {name}"))),
            },
            Flow::Written(text) => {
                let file = pb::SourceFile { path: "task.yaml".to_owned(), text: text.clone() };
                self.threads.catalog.take(Some(pb::WorkflowSource { files: vec![file] }), commit)
            }
        }
    }

    /// Runs the threads that the board has as running, and that are idle. It is safe to repeat.
    pub(super) async fn take_up_threads(&self, plan: &Plan, board: &Board) -> Result<(), Problem> {
        let running: Vec<_> = board.running().collect();
        let resumes = stream::iter(running).map(|(id, limit)| self.take_up(plan, id, limit));
        resumes.buffer_unordered(RESUMES_AT_ONCE).try_collect().await
    }

    async fn take_up(
        &self,
        plan: &Plan,
        thread: ThreadId,
        limit: Option<Duration>,
    ) -> Result<(), Problem> {
        // Unlike a resume, this is refused by a thread that has ended or failed meanwhile.
        let goal = Goal::Execute { count: u32::MAX };
        let options =
            pb::RunOptions { max_time: limit.map(Into::into), detach: true, ..Default::default() };
        let submission = Submission { request: request(plan), goal, options };
        match self.threads.submit(Subject::Existing(thread.to_string()), submission).await {
            Ok(_) => Ok(()),
            // The plan has heard from such a thread, or will.
            Err(problem) if problem.reason.starts_with("THREAD_") => Ok(()),
            Err(problem) if problem.is_transient() => Err(problem),
            Err(Problem { message: reason, .. }) => {
                let rested = Rested { thread, rest: Rest::Suspended, reason, head: None };
                let mut commit = Commit::default();
                commit.append(&Plan::ref_name(plan.id), pb::Log::Inbox, &Mail::Rested(rested));
                self.threads.patient.commit(commit).await.map(drop)
            }
        }
    }
}
