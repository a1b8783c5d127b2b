//! `ThreadService`: each handler reads its request, makes one call and converts the answer.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use prost::Message;
use threadle_proto::pb;
use threadle_record::thread::Request as Asked;
use threadle_service::lookup::{self, Kind};
use threadle_service::{Replies, problems, replies, with_heartbeats};
use tonic::{Request, Response, Status};

use crate::Threads;
use crate::follow::{Following, Until};
use crate::rules::{Goal, Order};
use crate::stored::Stored;
use crate::submit::{Subject, Submission};

pub struct Service(pub Arc<Threads>);

type Answer<T> = Result<Response<T>, Status>;

/// Identifies a request for a run. The options that only say how to follow it are left out, as a
/// client changes those when it reconnects.
fn run_request<T: Message>(
    method: &str,
    request: &mut T,
    parts: impl Fn(&mut T) -> (&str, &mut Option<pb::RunOptions>),
) -> Result<(Asked, pb::RunOptions), Status> {
    let (id, options) = parts(request);
    let (id, given) = (id.to_owned(), options.take().unwrap_or_default());
    *options = Some(pb::RunOptions { detach: false, detail: 0, cursor: 0, ..given.clone() });
    Ok((lookup::request(&id, method, request)?, given))
}

impl Service {
    async fn run<T: 'static>(
        &self,
        subject: Subject,
        goal: Goal,
        (request, options): (Asked, pb::RunOptions),
        wrap: fn(Option<pb::ThreadEvent>) -> T,
    ) -> Answer<Replies<T>> {
        let following = self.0.submit(subject, Submission { request, goal, options }).await?;
        Ok(replies(following.events(Arc::clone(&self.0)).map_ok(move |event| wrap(Some(event)))))
    }

    async fn control(
        &self,
        order: Order,
        request_id: &str,
        thread_id: &str,
    ) -> Result<Option<pb::Thread>, Status> {
        let request = lookup::request(request_id, &format!("{order:?}"), &())?;
        Ok(Some(self.0.control(&request, thread_id, order).await?))
    }
}

#[tonic::async_trait]
impl pb::thread_service_server::ThreadService for Service {
    type RunThreadStream = Replies<pb::RunThreadResponse>;
    type ExecuteThreadStream = Replies<pb::ExecuteThreadResponse>;
    type ResumeThreadStream = Replies<pb::ResumeThreadResponse>;
    type PokeThreadStream = Replies<pb::PokeThreadResponse>;
    type WatchThreadStream = Replies<pb::WatchThreadResponse>;
    type BtwThreadStream = Replies<pb::BtwThreadResponse>;
    type AskStepStream = Replies<pb::AskStepResponse>;

    async fn validate_workflow(
        &self,
        request: Request<pb::ValidateWorkflowRequest>,
    ) -> Answer<pb::ValidateWorkflowResponse> {
        Ok(Response::new(self.0.catalog.validate(request.into_inner().source)))
    }

    async fn add_workflow(
        &self,
        request: Request<pb::AddWorkflowRequest>,
    ) -> Answer<pb::AddWorkflowResponse> {
        let request = request.into_inner();
        let asked = lookup::request(&request.request_id, "AddWorkflow", &request)?;
        Ok(Response::new(pb::AddWorkflowResponse {
            workflow: Some(self.0.catalog.add(&asked, request.source).await?),
        }))
    }

    async fn list_workflows(
        &self,
        request: Request<pb::ListWorkflowsRequest>,
    ) -> Answer<pb::ListWorkflowsResponse> {
        Ok(Response::new(self.0.catalog.list(request.into_inner()).await?))
    }

    async fn get_workflow(
        &self,
        request: Request<pb::GetWorkflowRequest>,
    ) -> Answer<pb::GetWorkflowResponse> {
        Ok(Response::new(self.0.catalog.get(&request.get_ref().name).await?))
    }

    async fn start_thread(
        &self,
        request: Request<pb::StartThreadRequest>,
    ) -> Answer<pb::StartThreadResponse> {
        let request = request.into_inner();
        let asked = lookup::request(&request.request_id, "StartThread", &request)?;
        let thread = self.0.start(&asked, request.thread.unwrap_or_default()).await?;
        Ok(Response::new(pb::StartThreadResponse { thread: Some(thread) }))
    }

    async fn run_thread(
        &self,
        request: Request<pb::RunThreadRequest>,
    ) -> Answer<Self::RunThreadStream> {
        let mut request = request.into_inner();
        let asked = run_request("RunThread", &mut request, |it| (&it.request_id, &mut it.options))?;
        let goal =
            Goal::Resume { text: String::new(), fresh_session: false, only_if_suspended: false };
        self.run(Subject::New(request.thread.unwrap_or_default()), goal, asked, |event| {
            pb::RunThreadResponse { event }
        })
        .await
    }

    async fn execute_thread(
        &self,
        request: Request<pb::ExecuteThreadRequest>,
    ) -> Answer<Self::ExecuteThreadStream> {
        let mut request = request.into_inner();
        let asked =
            run_request("ExecuteThread", &mut request, |it| (&it.request_id, &mut it.options))?;
        let goal = Goal::Execute { count: request.count };
        self.run(Subject::Existing(request.thread_id), goal, asked, |event| {
            pb::ExecuteThreadResponse { event }
        })
        .await
    }

    async fn resume_thread(
        &self,
        request: Request<pb::ResumeThreadRequest>,
    ) -> Answer<Self::ResumeThreadStream> {
        let mut request = request.into_inner();
        let asked =
            run_request("ResumeThread", &mut request, |it| (&it.request_id, &mut it.options))?;
        let goal = Goal::Resume {
            text: request.prompt,
            fresh_session: request.fresh_session,
            only_if_suspended: false,
        };
        self.run(Subject::Existing(request.thread_id), goal, asked, |event| {
            pb::ResumeThreadResponse { event }
        })
        .await
    }

    async fn resume_threads(
        &self,
        request: Request<pb::ResumeThreadsRequest>,
    ) -> Answer<pb::ResumeThreadsResponse> {
        let request = request.into_inner();
        let asked = lookup::request(&request.request_id, "ResumeThreads", &request)?;
        Ok(Response::new(pb::ResumeThreadsResponse {
            thread_ids: self.0.resume_all(&asked, request).await?,
        }))
    }

    async fn poke_thread(
        &self,
        request: Request<pb::PokeThreadRequest>,
    ) -> Answer<Self::PokeThreadStream> {
        let mut request = request.into_inner();
        let asked =
            run_request("PokeThread", &mut request, |it| (&it.request_id, &mut it.options))?;
        let if_head = (!request.if_head.is_empty())
            .then(|| Kind::Step.prefix(&request.if_head))
            .transpose()?;
        let goal = Goal::Poke { text: request.prompt, if_head };
        self.run(Subject::Existing(request.thread_id), goal, asked, |event| {
            pb::PokeThreadResponse { event }
        })
        .await
    }

    async fn pause_thread(
        &self,
        request: Request<pb::PauseThreadRequest>,
    ) -> Answer<pb::PauseThreadResponse> {
        let pb::PauseThreadRequest { request_id, thread_id } = request.get_ref();
        Ok(Response::new(pb::PauseThreadResponse {
            thread: self.control(Order::Pause, request_id, thread_id).await?,
        }))
    }

    async fn stop_thread(
        &self,
        request: Request<pb::StopThreadRequest>,
    ) -> Answer<pb::StopThreadResponse> {
        let pb::StopThreadRequest { request_id, thread_id } = request.get_ref();
        Ok(Response::new(pb::StopThreadResponse {
            thread: self.control(Order::Stop, request_id, thread_id).await?,
        }))
    }

    async fn cancel_thread(
        &self,
        request: Request<pb::CancelThreadRequest>,
    ) -> Answer<pb::CancelThreadResponse> {
        let pb::CancelThreadRequest { request_id, thread_id } = request.get_ref();
        Ok(Response::new(pb::CancelThreadResponse {
            thread: self.control(Order::Cancel, request_id, thread_id).await?,
        }))
    }

    async fn delete_thread(
        &self,
        request: Request<pb::DeleteThreadRequest>,
    ) -> Answer<pb::DeleteThreadResponse> {
        let request = request.into_inner();
        let asked = lookup::request(&request.request_id, "DeleteThread", &request)?;
        Ok(Response::new(pb::DeleteThreadResponse {
            id: self.0.delete(&asked, &request.thread_id).await?,
        }))
    }

    async fn join_thread(
        &self,
        request: Request<pb::JoinThreadRequest>,
    ) -> Answer<pb::JoinThreadResponse> {
        let limit = request.get_ref().timeout.map(Duration::try_from).transpose();
        let limit = limit.map_err(|_| problems::invalid("the timeout is negative"))?;
        Ok(Response::new(pb::JoinThreadResponse {
            thread: Some(self.0.join(&request.get_ref().thread_id, limit).await?),
        }))
    }

    async fn get_thread(
        &self,
        request: Request<pb::GetThreadRequest>,
    ) -> Answer<pb::GetThreadResponse> {
        let stored = Stored::find(&self.0.ledger, &request.get_ref().thread_id).await?;
        Ok(Response::new(pb::GetThreadResponse { thread: Some(self.0.view(&stored).await?) }))
    }

    async fn list_threads(
        &self,
        request: Request<pb::ListThreadsRequest>,
    ) -> Answer<pb::ListThreadsResponse> {
        Ok(Response::new(self.0.list(request.into_inner()).await?))
    }

    async fn watch_thread(
        &self,
        request: Request<pb::WatchThreadRequest>,
    ) -> Answer<Self::WatchThreadStream> {
        let request = request.into_inner();
        let id = Stored::find(&self.0.ledger, &request.thread_id).await?.thread.id;
        let until = if request.follow { Until::Cancelled } else { Until::AtRest };
        let events =
            Following::new(id, request.cursor, request.detail(), until).events(Arc::clone(&self.0));
        Ok(replies(events.map_ok(|event| pb::WatchThreadResponse { event: Some(event) })))
    }

    async fn ask_step(&self, request: Request<pb::AskStepRequest>) -> Answer<Self::AskStepStream> {
        let heartbeat = || {
            Ok(pb::AskStepResponse {
                kind: Some(pb::ask_step_response::Kind::Heartbeat(pb::Heartbeat {})),
            })
        };
        Ok(replies(
            with_heartbeats(self.0.ask(request.into_inner()).await?)
                .map(move |item| item.unwrap_or_else(heartbeat)),
        ))
    }

    async fn btw_thread(
        &self,
        request: Request<pb::BtwThreadRequest>,
    ) -> Answer<Self::BtwThreadStream> {
        Ok(replies(self.0.btw(request.into_inner()).await?))
    }

    async fn fork_step(
        &self,
        request: Request<pb::ForkStepRequest>,
    ) -> Answer<pb::ForkStepResponse> {
        let request = request.into_inner();
        let asked = lookup::request(&request.request_id, "ForkStep", &request)?;
        Ok(Response::new(self.0.fork(&asked, &request.step_id, &request.cwd).await?))
    }
}
