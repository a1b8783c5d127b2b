//! The two-way chat stream: a watch, and the calls that talk to a session.

use std::sync::Arc;

use async_stream::try_stream;
use futures::stream::{BoxStream, SelectAll};
use futures::{FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use threadle_proto::pb::chat_request::Kind as Request;
use threadle_proto::pb::chat_response::Kind as Response;
use threadle_proto::{Problem, pb};
use threadle_service::changes::{self, Call};
use threadle_service::problems;
use tonic::Streaming;

use crate::Gateway;
use crate::question::Answerer;

/// The stream is read no further while this many of its requests are unanswered.
const REQUESTS_AT_ONCE: usize = 256;

/// What one request has to say besides events.
type Answers = BoxStream<'static, pb::ChatResponse>;

impl Gateway {
    pub(super) fn chat(
        self: Arc<Self>,
        by: Answerer,
        mut requests: Streaming<pb::ChatRequest>,
    ) -> impl Stream<Item = Result<pb::ChatResponse, Problem>> {
        let call = Call::current();
        try_stream! {
            let open = match requests.message().await?.and_then(|request| request.kind) {
                Some(Request::Open(open)) => open,
                _ => Err(problems::invalid("a chat stream's first request must be `open`"))?,
            };
            let stored = self.open_chat(&open.session_id).await?;
            let (id, mut cursor) = (stored.chat.id, open.cursor);
            let mut events = Box::pin(self.watch_chat(stored, cursor));
            let (mut answers, mut more_may_come, mut is_watching) = (SelectAll::<Answers>::new(), true, true);
            // A closed session has no more events, and still refuses each request with its reason.
            while more_may_come || !answers.is_empty() {
                let (mut response, mut request) = (None, Ok(None));
                tokio::select! {
                    biased;
                    event = events.next(), if is_watching => {
                        is_watching = event.is_some();
                        response = event.map(|event| event.map(as_response));
                    }
                    answer = answers.next(), if !answers.is_empty() => response = answer.map(Ok),
                    next = requests.message(), if more_may_come && answers.len() < REQUESTS_AT_ONCE => {
                        more_may_come = matches!(next, Ok(Some(_)));
                        request = next;
                    }
                }
                if let Some(response) = response.transpose()? {
                    if let Some(Response::Event(event)) = &response.kind {
                        cursor = event.cursor;
                    }
                    yield response;
                }
                if let Some(request) = request? {
                    let call = call.as_ref().map(|call| call.named(method(request.kind.as_ref())));
                    let accepted = self.accept(id.to_string(), request.kind, &by);
                    answers.push(changes::within(call, accepted).await);
                }
            }
            let last = self.load_chat(id).await?.state.events;
            while is_watching && cursor < last {
                let Some(event) = events.try_next().await? else { break };
                cursor = event.cursor;
                yield as_response(event);
            }
        }
    }

    /// Returns once the request has its place, so that a cancel finds the message before it.
    async fn accept(
        self: &Arc<Self>,
        session_id: String,
        request: Option<Request>,
        by: &Answerer,
    ) -> Answers {
        match request {
            Some(Request::Message(asked)) => {
                let request_id = asked.request_id.clone();
                match self.send(pb::SendMessageRequest { session_id, ..asked }).await {
                    Ok(reply) => only_failure(request_id, reply),
                    Err(problem) => only_failure(request_id, async { Err::<(), _>(problem) }),
                }
            }
            Some(Request::Cancel(asked)) => {
                let cancelled =
                    self.cancel_turn(&pb::CancelTurnRequest { session_id, ..asked.clone() }).await;
                only_failure(asked.request_id, async { cancelled })
            }
            Some(Request::Answer(asked)) => {
                let answered = self.answer_question(asked.clone(), by).await;
                only_failure(asked.request_id, async { answered })
            }
            Some(Request::Btw(asked)) => {
                let request_id = asked.request_id.clone();
                let updates = self.btw_chat(pb::BtwSessionRequest { session_id, ..asked }).await;
                let updates = async { updates }.try_flatten_stream();
                updates.map(move |update| respond(&request_id, update.map(Response::Btw))).boxed()
            }
            Some(Request::Open(_)) | None => {
                let problem =
                    problems::invalid("a request must be a message, a cancel, an answer or a btw");
                only_failure(String::new(), async { Err::<(), _>(problem) })
            }
        }
    }

    pub(super) async fn btw_chat(
        self: &Arc<Self>,
        asked: pb::BtwSessionRequest,
    ) -> Result<BoxStream<'static, Result<pb::BtwUpdate, Problem>>, Problem> {
        let stored = self.open_chat(&asked.session_id).await?;
        stored.check_open()?;
        let prompt = match &stored.chat.current {
            Some(prompt) => self.ledger.text(prompt.text).await?,
            None => String::new(),
        };
        let inbox = pb::RefVersion { name: stored.name(), version: stored.state.version };
        let mut request = pb::BtwRequest {
            request_id: asked.request_id,
            text: asked.text,
            kind: asked.kind,
            turn: Some(self.turn_request(&stored, prompt, inbox).await?),
            has_owner: self.is_busy(&stored).await?,
        };
        if stored.chat.imported.is_some() {
            self.answer_from_transcript(&stored, &mut request)?;
        }
        Ok(self.btw(request).await?.boxed())
    }
}

/// The call that does what a request on the stream does.
fn method(request: Option<&Request>) -> &'static str {
    match request {
        Some(Request::Message(_)) => "SendMessage",
        Some(Request::Cancel(_)) => "CancelTurn",
        Some(Request::Answer(_)) => "AnswerQuestion",
        Some(Request::Btw(_)) => "BtwSession",
        Some(Request::Open(_)) | None => "Chat",
    }
}

fn as_response(event: pb::SessionEvent) -> pb::ChatResponse {
    respond("", Ok(Response::Event(event)))
}

fn respond(request_id: &str, result: Result<Response, Problem>) -> pb::ChatResponse {
    let kind = result.unwrap_or_else(|problem| Response::Failure(problem.into()));
    pb::ChatResponse { request_id: request_id.to_owned(), kind: Some(kind) }
}

/// A success shows in the session's events.
fn only_failure<T>(
    request_id: String,
    result: impl Future<Output = Result<T, Problem>> + Send + 'static,
) -> Answers {
    let failure =
        result.map(move |result| result.err().map(|problem| respond(&request_id, Err(problem))));
    failure.map(stream::iter).flatten_stream().boxed()
}
