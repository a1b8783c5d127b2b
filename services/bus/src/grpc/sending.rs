//! Publishes and requests, whether each has a call of its own or they share a pipeline.
//!
//! A method that returns a future has queued its messages by then, which fixes their order.

use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, Stream, StreamExt, TryFutureExt};
use threadle_proto::{Problem, pb};
use threadle_service::problems::invalid;
use threadle_service::{Host, now};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Streaming};

use crate::engine::{Command, Handle, Publication, Receipts, answer};
use crate::message::{Kind, Origin, Outgoing, reply_key};

type Result<T> = std::result::Result<T, Problem>;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_BATCH: usize = 1024;
const MAX_BATCH_BYTES: usize = 8 << 20;
/// A pipeline is read no further while this many of its tags are unanswered.
const MAX_IN_FLIGHT: usize = 16_384;

pub struct Sending {
    pub engine: Handle,
    pub origin: Origin,
}

impl Sending {
    pub async fn one(&self, message: Option<pb::BusMessage>, kind: Kind) -> Result<pb::Receipt> {
        let message = self.origin.prepare(message.unwrap_or_default(), kind, now())?;
        self.queue(vec![message]).await.await?.remove(0)
    }

    pub async fn request(
        &self,
        request: pb::RequestRequest,
    ) -> Result<impl Future<Output = Result<pb::BusMessage>> + use<>> {
        let timeout = request.timeout.map_or(Some(DEFAULT_TIMEOUT), |time| time.try_into().ok());
        let timeout = timeout.filter(|time| !time.is_zero() && *time <= MAX_TIMEOUT);
        let timeout =
            timeout.ok_or_else(|| invalid("timeout must be more than zero and at most a day"))?;
        let message = request.message.unwrap_or_default();
        let (sender, recipient) = (message.sender.clone(), message.recipient.clone());
        let message = self.origin.prepare(message, Kind::Request(timeout), now())?;
        let (waiter, reply) = oneshot::channel();
        self.engine.send(Command::AwaitReply(reply_key(message.id, &sender), waiter)).await;
        let receipts = self.queue(vec![message]).await;
        let deadline = tokio::time::Instant::now() + timeout;
        Ok(async move {
            receipts.await?.remove(0)?;
            tokio::time::timeout_at(deadline, answer(reply)).await.unwrap_or_else(|_| {
                let text = format!("{recipient} did not reply within {timeout:?}");
                Err(Problem::new(Code::DeadlineExceeded, "NO_REPLY", text))
            })
        })
    }

    /// A message that is refused gets a receipt that says so, and does not stop the others.
    async fn batch(
        &self,
        messages: Vec<pb::BusMessage>,
    ) -> Result<impl Future<Output = Result<Vec<pb::Receipt>>> + use<>> {
        let bytes: usize = messages.iter().map(|message| message.payload_json.len()).sum();
        if messages.len() > MAX_BATCH || (messages.len() > 1 && bytes > MAX_BATCH_BYTES) {
            return Err(invalid(format_args!(
                "a batch holds at most {MAX_BATCH} messages and {MAX_BATCH_BYTES} bytes"
            )));
        }
        let (now, mut accepted, mut refused) =
            (now(), Vec::with_capacity(messages.len()), Vec::new());
        for (index, message) in messages.into_iter().enumerate() {
            match self.origin.prepare(message, Kind::Addressed, now) {
                Ok(message) => accepted.push(message),
                Err(problem) => refused.push((index, problem)),
            }
        }
        Ok(self.queue(accepted).await.map_ok(|mut receipts| {
            refused.into_iter().for_each(|(index, problem)| receipts.insert(index, Err(problem)));
            let failed = |problem: Problem| pb::Receipt {
                failure: Some(problem.into()),
                ..Default::default()
            };
            receipts.into_iter().map(|receipt| receipt.unwrap_or_else(failed)).collect()
        }))
    }

    async fn queue(
        &self,
        messages: Vec<Outgoing>,
    ) -> impl Future<Output = Result<Receipts>> + use<> {
        let (receipts, result) = oneshot::channel();
        self.engine.publish(Publication { messages, receipts }).await;
        answer(result)
    }

    pub fn pipeline(
        self,
        host: &Host,
        mut requests: Streaming<pb::PipelineRequest>,
    ) -> impl Stream<Item = Result<pb::PipelineResponse>> + use<> {
        let (responses, queued) = mpsc::channel(16);
        host.spawn(async move {
            let (mut in_flight, mut is_open) = (FuturesUnordered::new(), true);
            while is_open || !in_flight.is_empty() {
                let response = tokio::select! {
                    biased;
                    Some(response) = in_flight.next() => Ok(response),
                    () = responses.closed() => return,
                    request = requests.message(), if is_open && in_flight.len() < MAX_IN_FLIGHT => {
                        match request {
                            Ok(Some(request)) => {
                                let response = self.begin(request).await;
                                in_flight.push(response);
                            }
                            Ok(None) => is_open = false,
                            Err(status) => return drop(responses.send(Err(status.into())).await),
                        }
                        continue;
                    }
                };
                let _ = responses.send(response).await;
            }
        });
        ReceiverStream::new(queued)
    }

    async fn begin(
        &self,
        request: pb::PipelineRequest,
    ) -> BoxFuture<'static, pb::PipelineResponse> {
        let pb::PipelineRequest { tag, messages, request } = request;
        let blank = move || pb::PipelineResponse { tag, ..Default::default() };
        let begun = match request {
            None => self.batch(messages).await.map(|receipts| {
                receipts
                    .map_ok(move |receipts| pb::PipelineResponse { receipts, ..blank() })
                    .boxed()
            }),
            Some(request) if messages.is_empty() => self.request(request).await.map(|reply| {
                reply
                    .map_ok(move |reply| pb::PipelineResponse { reply: Some(reply), ..blank() })
                    .boxed()
            }),
            Some(_) => Err(invalid("send `messages` or `request`, not both")),
        };
        let failed = move |problem: Problem| pb::PipelineResponse {
            failure: Some(problem.into()),
            ..blank()
        };
        async move { begun?.await }.unwrap_or_else(failed).boxed()
    }
}
