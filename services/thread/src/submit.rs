//! Accepts runs. A run is stored together with the claim on its thread, so of two only one wins.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use threadle_proto::{Problem, pb};
use threadle_record::thread::{Request, Rest, Run};
use threadle_record::{Object, ThreadId};
use threadle_service::changes::{self, Call};
use threadle_service::{Commit, now, problems};
use tokio::sync::oneshot;
use tonic::Code;

use crate::create::Blueprint;
use crate::follow::{self, Following};
use crate::receipt::{self, Receipt};
use crate::rules::{self, Goal, Halt};
use crate::runner::Runner;
use crate::stored::{Change, Stored};
use crate::{Threads, plans};

const RESUMES_AT_ONCE: usize = 64;

pub enum Subject {
    New(pb::NewThread),
    Existing(String),
}

pub struct Submission {
    pub request: Request,
    pub goal: Goal,
    pub options: pb::RunOptions,
}

enum Accepted {
    Ours(Box<Runner>),
    /// The request was made before, and its run's events come after this cursor.
    Repeated(ThreadId, u64),
}

impl Threads {
    /// Returns once the run is on disk. From then on it does not depend on the caller.
    pub async fn submit(
        self: &Arc<Self>,
        subject: Subject,
        submission: Submission,
    ) -> Result<Following, Problem> {
        if self.host.draining.is_cancelled() {
            return Err(problems::stopping());
        }
        let (threads, (answer, answered)) = (Arc::clone(self), oneshot::channel());
        // In a task of its own: a caller that hangs up must not leave a claim with no runner.
        self.host.spawn_work(async move {
            let accepted = Box::pin(threads.accept(subject, &submission)).await;
            let Submission { request, options, .. } = submission;
            match accepted {
                Ok(Accepted::Ours(mut runner)) => {
                    let (follower, following) =
                        follow::link(&runner.stored, request, &options, &threads.host.unread);
                    runner.follower = Some(follower);
                    drop(answer.send(Ok(following)));
                    runner.run().await;
                }
                Ok(Accepted::Repeated(id, cursor)) => {
                    drop(answer.send(Ok(Following::repeat(id, request, cursor, &options))))
                }
                Err(problem) => drop(answer.send(Err(problem))),
            }
        });
        answered.await.map_err(problems::internal)?
    }

    async fn accept(
        self: &Arc<Self>,
        subject: Subject,
        submission: &Submission,
    ) -> Result<Accepted, Problem> {
        let request = &submission.request;
        self.check(submission)?;
        let mut stored = match subject {
            Subject::Existing(id) => Stored::find(&self.ledger, &id).await?,
            Subject::New(new) => {
                let blueprint = self.blueprint(request, new).await?;
                let id = blueprint.stored.thread.id;
                if let Some(runner) = self.begin(blueprint, submission).await? {
                    return Ok(Accepted::Ours(runner));
                }
                let stored = Stored::load(&self.ledger, id).await?;
                receipt::check_same(stored.thread.fingerprint, request)?;
                stored
            }
        };
        loop {
            let id = stored.thread.id;
            // The receipt is read second: it is written by the commit that takes the run away.
            if let Some(run) = stored.thread.run.as_ref().filter(|run| run.request.id == request.id)
            {
                receipt::check_same(run.request.fingerprint, request)?;
                if stored.live_run().is_some() {
                    return Ok(Accepted::Repeated(id, run.cursor));
                }
            } else if let Some((receipt, _)) = Receipt::find(&self.ledger, id, request).await? {
                return Ok(Accepted::Repeated(id, receipt.first_event));
            } else {
                let admitted =
                    rules::admit(&stored.thread, stored.live_run().is_some(), &submission.goal);
                admitted.map_err(|refusal| refusal.problem(submission.goal.verb(), id))?;
            }
            let place = self.place(&self.ledger, stored.thread.origin, stored.thread.head).await?;
            if let Some(runner) = self
                .begin(Blueprint { stored, place, change: Change::default() }, submission)
                .await?
            {
                return Ok(Accepted::Ours(runner));
            }
            stored = Stored::load(&self.ledger, id).await?;
        }
    }

    fn check(&self, submission: &Submission) -> Result<(), Problem> {
        self.check_agent(&submission.options.agent)?;
        match &submission.goal {
            Goal::Execute { .. } => Ok(()),
            Goal::Resume { text, .. } => self.check_text("the prompt", text, false),
            Goal::Poke { text, .. } => self.check_text("the prompt", text, true),
        }
    }

    /// Stores the run and claims the thread. `None` if somebody changed the thread first.
    async fn begin(
        self: &Arc<Self>,
        blueprint: Blueprint,
        submission: &Submission,
    ) -> Result<Option<Box<Runner>>, Problem> {
        let Blueprint { mut stored, place, mut change } = blueprint;
        let (is_new, placement) = (stored.state.version == 0, self.hold().await?);
        if stored.thread.run.as_ref().is_some_and(|run| run.request == submission.request) {
            // Its command died, and now the same request has come again.
            change.placement = Some(placement);
        } else {
            if stored.thread.run.is_some() {
                let halt = Halt::unchanged(&stored.thread);
                stored.halt(&mut change, halt, Receipt::default());
            }
            let run = self.plan(&mut stored, &mut change.commit, submission)?;
            if run.poke.is_none() {
                stored.thread.next_role = place.next_role(&stored.thread)?;
            }
            if !run.until_role.is_empty() && place.workflow().role(&run.until_role).is_none() {
                let roles: Vec<_> =
                    place.workflow().roles().iter().map(|role| role.name.as_str()).collect();
                let message = format!(
                    "the workflow has no role {:.80}; it has {}",
                    run.until_role,
                    roles.join(", ")
                );
                return Err(problems::invalid(message));
            }
            stored.thread.updated_at = run.started_at;
            stored.begin_run(&mut change, run, placement);
        }
        let (signal, share) = (self.patient.signal(&stored.name), self.host.runs.take(1));
        let mut runner = Runner::new(self, signal, stored, place, share);
        runner.check_agent()?;
        // A plan's tasks were admitted with their plan.
        if !runner.stored.thread.run.as_ref().is_some_and(plans::is_own)
            && let Err(overloaded) = runner.check_room()
        {
            // A request that is repeated only follows the thread that it made.
            let is_repeat = is_new && self.ledger.get(&runner.stored.name).await?.is_some();
            return if is_repeat { Ok(None) } else { Err(overloaded) };
        }
        let saved = self.save(&self.patient, &mut runner.stored, change).await;
        Ok(problems::unless_conflict(saved)?.map(|()| runner))
    }

    /// The run that a submission asks for. What `resume` asks of the next step goes in the thread.
    fn plan(
        &self,
        stored: &mut Stored,
        commit: &mut Commit,
        submission: &Submission,
    ) -> Result<Run, Problem> {
        let (thread, options) = (&mut stored.thread, &submission.options);
        self.set_permissions(thread, &options.permissions)?;
        let max_time = options.max_time.map(Duration::try_from).transpose();
        let max_time = max_time.map_err(|_| problems::invalid("max_time is negative"))?;
        let mut run = Run {
            request: submission.request.clone(),
            agent: options.agent.clone(),
            until_role: options.until_role.clone(),
            max_steps: if options.max_steps == 0 {
                self.host.config.limits.steps
            } else {
                options.max_steps
            },
            max_tokens: Some(options.max_tokens).filter(|&limit| limit > 0),
            max_time: max_time
                .filter(|limit| !limit.is_zero())
                .map(|limit| limit.as_millis().try_into().unwrap_or(u64::MAX)),
            started_at: now(),
            ..Run::default()
        };
        match &submission.goal {
            Goal::Execute { count: 0 } if !run.until_role.is_empty() => {}
            Goal::Execute { count } => run.count = Some((*count).max(1)),
            Goal::Poke { text, .. } => run.poke = Some(commit.object(&Object::Text(text.clone()))),
            Goal::Resume { text, fresh_session, .. } => {
                let resumption = &mut thread.resumption;
                resumption.restart |= thread.rest == Rest::Ended;
                resumption.fresh_session |= fresh_session;
                if !text.trim().is_empty() {
                    // A poke can leave a thread about to end, where no role would read the text.
                    resumption.restart |= thread.next_role == threadle_workflow::END;
                    let note = commit.object(&Object::Text(text.clone()));
                    resumption.notes.retain(|earlier| *earlier != note);
                    resumption.notes.push(note);
                }
                (thread.rest, thread.reason) = (Rest::Idle, String::new());
            }
        }
        Ok(run)
    }

    pub async fn resume_all(
        self: &Arc<Self>,
        request: &Request,
        asked: pb::ResumeThreadsRequest,
    ) -> Result<Vec<String>, Problem> {
        if let Some(first) = receipt::recall(&self.ledger, request).await? {
            return Ok(first);
        }
        let filter = pb::ThreadFilter {
            state: pb::ThreadState::Suspended.into(),
            ..asked.filter.clone().unwrap_or_default()
        };
        let mut query = pb::ListThreadsRequest {
            filter: Some(filter),
            page_size: 1000,
            page_token: String::new(),
        };
        let mut resumed = Vec::new();
        loop {
            let page = self.list(query.clone()).await?;
            let resumes = futures::stream::iter(page.threads)
                .map(|thread| self.resume_one(thread.id, request, &asked));
            resumed.extend(
                resumes
                    .buffered(RESUMES_AT_ONCE)
                    .try_collect::<Vec<_>>()
                    .await?
                    .into_iter()
                    .flatten(),
            );
            query.page_token = page.next_page_token;
            if query.page_token.is_empty() {
                break;
            }
        }
        let mut commit = Commit::default();
        receipt::remember(&mut commit, request, resumed.clone());
        problems::unless_conflict(self.ledger.commit(commit).await)?;
        Ok(resumed)
    }

    /// `None` if the thread was resumed or deleted by somebody else since it was listed.
    async fn resume_one(
        self: &Arc<Self>,
        id: String,
        request: &Request,
        asked: &pb::ResumeThreadsRequest,
    ) -> Result<Option<String>, Problem> {
        let goal = Goal::Resume {
            text: asked.prompt.clone(),
            fresh_session: asked.fresh_session,
            only_if_suspended: true,
        };
        let submission = Submission {
            request: request.clone(),
            goal,
            options: asked.options.clone().unwrap_or_default(),
        };
        let call = Call::current().as_ref().map(Call::again);
        match changes::within(call, self.submit(Subject::Existing(id.clone()), submission)).await {
            Err(problem)
                if problem.code == Code::NotFound || problem.reason.starts_with("THREAD_") =>
            {
                Ok(None)
            }
            following => following.map(|_| Some(id)),
        }
    }
}
