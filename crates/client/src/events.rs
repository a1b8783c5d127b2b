//! The calls that stream. Each opens its stream again when it breaks, from the last cursor seen
//! and under the same request id, so no durable event is missed or repeated.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use threadle_proto::pb::{ask_step_response, thread_event};
use threadle_proto::{Problem, pb};
use tonic::{Code, Response, Status};

use crate::client::{Client, fill_request_id, required};

/// A stream of events, without heartbeats. Its last item is the result or an error.
#[must_use = "the request is sent only when the stream is read"]
pub struct Events<T>(BoxStream<'static, Result<T, Problem>>);

/// A thread's events. Dropping them does not stop the thread.
pub type ThreadEvents = Events<pb::ThreadEvent>;

/// An agent's activity and then its answer. Dropping them cancels the question.
pub type AskEvents = Events<pb::AskStepResponse>;

impl<T> Events<T> {
    pub(crate) fn new(events: impl Stream<Item = Result<T, Problem>> + Send + 'static) -> Self {
        Self(events.boxed())
    }
}

impl<T> Stream for Events<T> {
    type Item = Result<T, Problem>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl ThreadEvents {
    /// Skips to the result.
    pub async fn result(mut self) -> Result<pb::RunResult, Problem> {
        loop {
            if let Some(thread_event::Kind::Result(result)) = required(self.try_next().await?)?.kind
            {
                return Ok(result);
            }
        }
    }
}

impl AskEvents {
    /// Skips to the answer.
    pub async fn answer(mut self) -> Result<pb::Answer, Problem> {
        loop {
            let kind = required(self.try_next().await?)?.kind;
            if let Some(ask_step_response::Kind::Answer(answer)) = kind {
                return Ok(answer);
            }
        }
    }
}

/// Where a message stands in its stream.
pub(crate) enum Place {
    Heartbeat,
    At(u64),
    Last,
}

fn thread_place(event: &pb::ThreadEvent) -> Place {
    match event.kind {
        Some(thread_event::Kind::Heartbeat(_)) | None => Place::Heartbeat,
        Some(thread_event::Kind::Result(_)) => Place::Last,
        Some(_) => Place::At(event.cursor),
    }
}

fn ask_place(response: &pb::AskStepResponse) -> Place {
    match response.kind {
        Some(ask_step_response::Kind::Heartbeat(_)) | None => Place::Heartbeat,
        Some(ask_step_response::Kind::Answer(_)) => Place::Last,
        Some(ask_step_response::Kind::Activity(_)) => Place::At(0),
    }
}

/// Defines a method for a call that stores a run and streams its events.
macro_rules! run_method {
    ($(#[$doc:meta])* $name:ident, $method:ident, $request:ty) => {
        $(#[$doc])*
        pub fn $name(&self, mut request: $request) -> ThreadEvents {
            fill_request_id(&mut request.request_id);
            let open = move |client: Client, seen: u64| {
                let mut request = request.clone();
                let options = request.options.get_or_insert_default();
                options.cursor = options.cursor.max(seen);
                async move { client.thread_service().$method(request).await }
            };
            self.reconnecting(open, |response| response.event.unwrap_or_default(), thread_place)
        }
    };
}

impl Client {
    run_method!(
        /// Creates a thread and runs it until it ends or suspends.
        run, run_thread, pb::RunThreadRequest
    );
    run_method!(
        /// Runs some steps of an idle thread.
        execute, execute_thread, pb::ExecuteThreadRequest
    );
    run_method!(
        /// Runs an idle, suspended or ended thread until it ends or suspends.
        resume, resume_thread, pb::ResumeThreadRequest
    );
    run_method!(
        /// Has the head step's agent revise it.
        poke, poke_thread, pb::PokeThreadRequest
    );

    /// Follows a thread from a cursor until it is not running.
    pub fn watch(&self, request: pb::WatchThreadRequest) -> ThreadEvents {
        let open = move |client: Client, seen: u64| {
            let cursor = request.cursor.max(seen);
            let request = pb::WatchThreadRequest { cursor, ..request.clone() };
            async move { client.thread_service().watch_thread(request).await }
        };
        self.reconnecting(open, |response| response.event.unwrap_or_default(), thread_place)
    }

    /// Asks a step's agent a question, changing nothing in the thread.
    pub fn ask(&self, mut request: pb::AskStepRequest) -> AskEvents {
        fill_request_id(&mut request.request_id);
        let open = move |client: Client, _| {
            let request = request.clone();
            async move { client.thread_service().ask_step(request).await }
        };
        self.reconnecting(open, |response| response, ask_place)
    }

    pub(crate) fn reconnecting<R, T, F, S>(
        &self,
        open: impl Fn(Client, u64) -> F + Send + 'static,
        unwrap: fn(R) -> T,
        place: fn(&T) -> Place,
    ) -> Events<T>
    where
        F: Future<Output = Result<Response<S>, Status>> + Send,
        S: Stream<Item = Result<R, Status>> + Send + Unpin,
        R: Send + 'static,
        T: Send + 'static,
    {
        let client = self.clone();
        Events(Box::pin(async_stream::try_stream! {
            let mut backoff = client.backoff();
            let mut seen = 0;
            'call: loop {
                let opening = open(client.clone(), seen);
                let problem = match opening.await.map(Response::into_inner) {
                    Err(status) => status.into(),
                    Ok(mut responses) => loop {
                        let event = match next_message(&mut responses).await {
                            Ok(response) => unwrap(response),
                            Err(problem) => break problem,
                        };
                        backoff.reset();
                        match place(&event) {
                            Place::Heartbeat => {}
                            Place::At(cursor) => {
                                seen = seen.max(cursor);
                                yield event;
                            }
                            Place::Last => {
                                yield event;
                                break 'call;
                            }
                        }
                    },
                };
                backoff.wait_after(problem).await?;
            }
        }))
    }
}

/// Reads a stream that should have more to say, so that its end counts as a lost connection.
pub(crate) async fn next_message<T>(
    stream: &mut (impl Stream<Item = Result<T, Status>> + Unpin),
) -> Result<T, Problem> {
    let message = stream.try_next().await?;
    message.ok_or_else(|| Problem::new(Code::Unavailable, "", "the server closed the stream"))
}
