//! The calls that change workflows and threads and have a single answer.

use std::time::Duration;

use threadle_proto::{Problem, pb};
use tokio::time::Instant;

use crate::client::{Client, call, fill_request_id, required};

/// Defines a method for a call that names a thread and answers with it.
macro_rules! control_method {
    ($(#[$doc:meta])* $name:ident, $method:ident, $request:ident) => {
        $(#[$doc])*
        pub async fn $name(&self, thread_id: &str) -> Result<pb::Thread, Problem> {
            let mut request = pb::$request { thread_id: thread_id.into(), ..Default::default() };
            fill_request_id(&mut request.request_id);
            required(call!(self.thread_service().$method(request))?.thread)
        }
    };
}

impl Client {
    /// Stores a workflow under its name, in place of any other of that name.
    pub async fn add_workflow(&self, source: pb::WorkflowSource) -> Result<pb::Workflow, Problem> {
        let mut request = pb::AddWorkflowRequest { source: Some(source), ..Default::default() };
        fill_request_id(&mut request.request_id);
        required(call!(self.thread_service().add_workflow(request))?.workflow)
    }

    /// Creates an idle thread and runs nothing.
    pub async fn start(&self, mut request: pb::StartThreadRequest) -> Result<pb::Thread, Problem> {
        fill_request_id(&mut request.request_id);
        required(call!(self.thread_service().start_thread(request))?.thread)
    }

    /// Resumes every suspended thread that matches, and returns their ids without waiting.
    pub async fn resume_all(
        &self,
        mut request: pb::ResumeThreadsRequest,
    ) -> Result<Vec<String>, Problem> {
        fill_request_id(&mut request.request_id);
        Ok(call!(self.thread_service().resume_threads(request))?.thread_ids)
    }

    /// Creates a thread whose head is the step.
    pub async fn fork(
        &self,
        mut request: pb::ForkStepRequest,
    ) -> Result<pb::ForkStepResponse, Problem> {
        fill_request_id(&mut request.request_id);
        call!(self.thread_service().fork_step(request))
    }

    control_method!(
        /// Asks a running thread to go idle after its current step, and does not wait.
        pause, pause_thread, PauseThreadRequest
    );
    control_method!(
        /// Interrupts a running thread's turn, and returns once the thread is idle.
        stop, stop_thread, StopThreadRequest
    );
    control_method!(
        /// Stops a thread for good.
        cancel, cancel_thread, CancelThreadRequest
    );

    /// Deletes a thread that is not running, and returns its whole id.
    pub async fn delete(&self, thread_id: &str) -> Result<String, Problem> {
        let mut request =
            pb::DeleteThreadRequest { thread_id: thread_id.into(), ..Default::default() };
        fill_request_id(&mut request.request_id);
        Ok(call!(self.thread_service().delete_thread(request))?.id)
    }

    /// Waits until a thread is not running, or needs a human. Fails with `JOIN_TIMED_OUT` after `timeout`.
    pub async fn join(
        &self,
        thread_id: &str,
        timeout: Option<Duration>,
    ) -> Result<pb::Thread, Problem> {
        let began = Instant::now();
        let mut backoff = self.backoff();
        let mut left = timeout;
        loop {
            let request = pb::JoinThreadRequest {
                thread_id: thread_id.into(),
                timeout: left.map(Into::into),
            };
            let sent = Instant::now();
            let problem = match self.thread_service().join_thread(request).await {
                Ok(response) => return required(response.into_inner().thread),
                Err(status) => Problem::from(status),
            };
            // A call that was held this long had reached the server, so this outage is a new one.
            if sent.elapsed() > Duration::from_secs(30) {
                backoff.reset();
            }
            if timeout.is_some_and(|timeout| began.elapsed() >= timeout) {
                return Err(problem);
            }
            backoff.wait_after(problem).await?;
            left = timeout.map(|timeout| {
                timeout.saturating_sub(began.elapsed()).max(Duration::from_millis(1))
            });
        }
    }
}
