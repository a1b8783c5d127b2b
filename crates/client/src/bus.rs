//! Messages between agents. A message that is sent again keeps its id, so it is added once.

mod subscription;

use std::sync::Arc;
use std::time::Duration;

use threadle_proto::pb::message_bus_client::MessageBusClient;
use threadle_proto::{Problem, pb};
use tokio_util::sync::CancellationToken;

pub use self::subscription::Subscription;
use crate::client::{call, fill_request_id, required};
use crate::{Client, Mux, Transport};

/// The server's limits on one batch.
const BATCH_MESSAGES: usize = 1024;
const BATCH_BYTES: usize = 8 << 20;
const BATCH_IDS: usize = 1000;

pub(crate) type Pipeline = Mux<pb::PipelineRequest, pb::PipelineResponse>;

pub(crate) fn pipeline(bus: MessageBusClient<Transport>) -> Pipeline {
    Mux::new(&CancellationToken::new(), move |requests| {
        let mut bus = bus.clone();
        Box::pin(async move { bus.pipeline(requests).await })
    })
}

/// Sends as one address, and reads its mailbox. It fills in each message's sender and id.
#[derive(Clone)]
pub struct Mailbox {
    client: Client,
    address: Arc<str>,
    traceparent: String,
}

impl Client {
    /// `address` is an agent's name, or `THREAD/ROLE`. Nothing needs to be created first.
    pub fn mailbox(&self, address: &str) -> Mailbox {
        Mailbox { client: self.clone(), address: address.into(), traceparent: String::new() }
    }
}

impl Mailbox {
    pub fn address(&self) -> &str {
        &self.address
    }

    pub(crate) fn traced(self, traceparent: &str) -> Self {
        Self { traceparent: traceparent.to_owned(), ..self }
    }

    /// Returns once the message is on disk, in its recipient's mailbox.
    pub async fn send(&self, message: pb::BusMessage) -> Result<pb::Receipt, Problem> {
        let mut receipt = required(self.send_all(vec![message]).await?.pop())?;
        receipt.failure.take().map_or(Ok(receipt), |failure| Err(failure.into()))
    }

    /// Sends messages in order, many to a sync. One that is refused does not stop the others, and
    /// its receipt has a `failure`.
    pub async fn send_all(
        &self,
        messages: Vec<pb::BusMessage>,
    ) -> Result<Vec<pb::Receipt>, Problem> {
        let mut receipts = Vec::with_capacity(messages.len());
        let mut messages = messages.into_iter().map(|message| self.sign(message)).peekable();
        while let Some(first) = messages.next() {
            let (mut bytes, mut batch) = (first.payload_json.len(), vec![first]);
            while batch.len() < BATCH_MESSAGES
                && let Some(next) =
                    messages.next_if(|next| bytes + next.payload_json.len() <= BATCH_BYTES)
            {
                bytes += next.payload_json.len();
                batch.push(next);
            }
            let request = pb::PipelineRequest { messages: batch, ..Default::default() };
            receipts.extend(self.exchange(request).await?.receipts);
        }
        Ok(receipts)
    }

    /// Sends a message with no recipient to every address that is subscribed to its topic.
    pub async fn broadcast(&self, message: pb::BusMessage) -> Result<pb::Receipt, Problem> {
        let (client, request) =
            (&self.client, pb::BroadcastRequest { message: Some(self.sign(message)) });
        required(call!(client.message_bus().broadcast(request))?.receipt)
    }

    /// Sends a message and returns its reply. Fails with `NO_REPLY` after `timeout`, which starts
    /// again if the server is lost meanwhile.
    pub async fn request(
        &self,
        message: pb::BusMessage,
        timeout: Duration,
    ) -> Result<pb::BusMessage, Problem> {
        let request =
            pb::RequestRequest { message: Some(self.sign(message)), timeout: Some(timeout.into()) };
        required(
            self.exchange(pb::PipelineRequest { request: Some(request), ..Default::default() })
                .await?
                .reply,
        )
    }

    /// Answers a message, under its topic, correlation id and trace.
    pub async fn reply(
        &self,
        to: &pb::BusMessage,
        payload_json: String,
    ) -> Result<pb::Receipt, Problem> {
        self.send(pb::BusMessage {
            recipient: to.sender.clone(),
            topic: to.topic.clone(),
            payload_json,
            correlation_id: to.correlation_id.clone(),
            traceparent: to.traceparent.clone(),
            ..Default::default()
        })
        .await
    }

    /// Reads the mailbox, holding at most `window` unsettled deliveries. `topics` are patterns for
    /// the broadcasts that it gets from now until [`Mailbox::unsubscribe`].
    pub async fn subscribe(&self, topics: &[String], window: u32) -> Result<Subscription, Problem> {
        let (agent, topics) = (self.address.to_string(), topics.to_vec());
        let hello = pb::SubscribeRequest { agent, topics, credits: window, ..Default::default() };
        Subscription::open(self.client.clone(), hello).await
    }

    /// How many messages and dead letters it holds.
    pub async fn counts(&self) -> Result<pb::Mailbox, Problem> {
        let (client, agent) = (&self.client, self.address.to_string());
        let request = pb::ListMailboxesRequest { agent, ..Default::default() };
        Ok(call!(client.message_bus().list_mailboxes(request))?.mailboxes.pop().unwrap_or_default())
    }

    /// Stops the broadcasts for these patterns, or for all if there are none.
    pub async fn unsubscribe(&self, topics: &[String]) -> Result<(), Problem> {
        let (client, agent) = (&self.client, self.address.to_string());
        call!(
            client
                .message_bus()
                .unsubscribe(pb::UnsubscribeRequest { agent, topics: topics.to_vec() })
        )
        .map(drop)
    }

    /// Puts dead letters back in the mailbox, and returns how many there were.
    pub async fn replay(&self, ids: &[String]) -> Result<u32, Problem> {
        let (client, mut count) = (&self.client, 0);
        for ids in ids.chunks(BATCH_IDS) {
            let (request_id, agent, ids) = (new_id(), self.address.to_string(), ids.to_vec());
            let request = pb::ReplayDeadLettersRequest { request_id, agent, ids };
            count += call!(client.message_bus().replay_dead_letters(request))?.replayed;
        }
        Ok(count)
    }

    /// Deletes dead letters, and returns how many there were.
    pub async fn purge(&self, ids: &[String]) -> Result<u32, Problem> {
        let (client, mut count) = (&self.client, 0);
        for ids in ids.chunks(BATCH_IDS) {
            let (request_id, agent, ids) = (new_id(), self.address.to_string(), ids.to_vec());
            let request = pb::PurgeDeadLettersRequest { request_id, agent, ids };
            count += call!(client.message_bus().purge_dead_letters(request))?.purged;
        }
        Ok(count)
    }

    fn sign(&self, mut message: pb::BusMessage) -> pb::BusMessage {
        fill_request_id(&mut message.message_id);
        message.sender = self.address.to_string();
        if message.traceparent.is_empty() {
            message.traceparent.clone_from(&self.traceparent);
        }
        message
    }

    async fn exchange(
        &self,
        request: pb::PipelineRequest,
    ) -> Result<pb::PipelineResponse, Problem> {
        let mut backoff = self.client.backoff();
        loop {
            let mut exchange = self.client.pipeline.exchange();
            exchange.send(pb::PipelineRequest { tag: exchange.tag, ..request.clone() });
            match exchange.receive().await {
                Ok(pb::PipelineResponse { failure: Some(failure), .. }) => {
                    backoff.wait_after(failure.into()).await?
                }
                Ok(response) => return Ok(response),
                Err(problem) => backoff.wait_after(problem).await?,
            }
        }
    }
}

fn new_id() -> String {
    let mut id = String::new();
    fill_request_id(&mut id);
    id
}
