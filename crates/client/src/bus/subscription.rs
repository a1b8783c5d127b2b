//! A stream of deliveries that connects again when it is lost, and sends its answers in batches.

use std::collections::VecDeque;
use std::time::Duration;

use futures::Stream;
use threadle_proto::{Problem, pb};
use tokio::sync::mpsc;
use tonic::Streaming;

use crate::Client;
use crate::backoff::Backoff;
use crate::client::required;
use crate::events::next_message;

/// Acknowledge or refuse each delivery, which makes room for the next, and end with
/// [`Subscription::leave`]. If it is dropped instead, each unsettled delivery counts as failed.
pub struct Subscription {
    client: Client,
    hello: pb::SubscribeRequest,
    link: Option<Link>,
    backoff: Backoff,
    ack_wait: Duration,
    arrived: VecDeque<pb::Delivery>,
    /// A stream's delivery ids are shifted by this, so that those of a lost one are told apart.
    offset: u64,
    last_id: u64,
    is_winding_down: bool,
}

struct Link {
    answers: mpsc::UnboundedSender<Answer>,
    responses: Streaming<pb::SubscribeResponse>,
}

enum Answer {
    Credit,
    Acknowledge(u64),
    Refuse(u64, String),
    Extend(u64),
    Leave,
}

impl Subscription {
    pub(super) async fn open(client: Client, hello: pb::SubscribeRequest) -> Result<Self, Problem> {
        let mut subscription = Self {
            backoff: client.backoff(),
            client,
            hello,
            link: None,
            ack_wait: Duration::ZERO,
            arrived: VecDeque::new(),
            offset: 0,
            last_id: 0,
            is_winding_down: false,
        };
        while subscription.link.is_none() {
            subscription.advance().await?;
        }
        Ok(subscription)
    }

    /// How long a delivery may stay unsettled before it is delivered again.
    pub fn ack_wait(&self) -> Duration {
        self.ack_wait
    }

    /// Waits for a delivery. It is safe to cancel.
    pub async fn next(&mut self) -> Result<pb::Delivery, Problem> {
        loop {
            match self.arrived.pop_front() {
                Some(delivery) => return Ok(delivery),
                None => self.advance().await?,
            }
        }
    }

    pub fn acknowledge(&self, delivery_id: u64) {
        self.settle(delivery_id, Answer::Acknowledge);
    }

    /// It is delivered again after a backoff, or becomes a dead letter with this reason.
    pub fn refuse(&self, delivery_id: u64, reason: String) {
        self.settle(delivery_id, |id| Answer::Refuse(id, reason));
    }

    /// Asks for [`Subscription::ack_wait`] more, from now.
    pub fn extend(&self, delivery_id: u64) {
        self.answer(delivery_id, Answer::Extend);
    }

    /// From now on, settling a delivery does not make room for another.
    pub fn wind_down(&mut self) {
        self.is_winding_down = true;
    }

    /// Gives back what is unsettled, and returns once every answer is on disk.
    pub async fn leave(self) -> Result<(), Problem> {
        let Some(mut link) = self.link else { return Ok(()) };
        let _ = link.answers.send(Answer::Leave);
        while link.responses.message().await?.is_some() {}
        Ok(())
    }

    fn settle(&self, delivery_id: u64, answer: impl FnOnce(u64) -> Answer) {
        self.answer(delivery_id, answer);
        if !self.is_winding_down {
            self.answer(delivery_id, |_| Answer::Credit);
        }
    }

    /// An answer for a lost stream is dropped: the bus delivers that message again.
    fn answer(&self, delivery_id: u64, answer: impl FnOnce(u64) -> Answer) {
        if let Some(link) = self.link.as_ref().filter(|_| delivery_id > self.offset) {
            let _ = link.answers.send(answer(delivery_id - self.offset));
        }
    }

    async fn advance(&mut self) -> Result<(), Problem> {
        let advanced = match &mut self.link {
            Some(link) => {
                next_message(&mut link.responses).await.map(|response| self.receive(response))
            }
            None => self.connect().await,
        };
        let Err(problem) = advanced else { return Ok(()) };
        self.link = None;
        self.backoff.wait_after(problem).await
    }

    async fn connect(&mut self) -> Result<(), Problem> {
        let (answers, queue) = mpsc::unbounded_channel();
        let requests = requests(self.hello.clone(), queue);
        let mut responses = self.client.message_bus().subscribe(requests).await?.into_inner();
        let ack_wait = next_message(&mut responses).await?.ack_wait;
        self.ack_wait = required(ack_wait.and_then(|time| time.try_into().ok()))?;
        (self.link, self.offset) = (Some(Link { answers, responses }), self.last_id);
        // They are stored now, and sending them again would undo an unsubscribe.
        self.hello.topics.clear();
        Ok(())
    }

    fn receive(&mut self, response: pb::SubscribeResponse) {
        self.backoff.reset();
        for mut delivery in response.deliveries {
            delivery.delivery_id += self.offset;
            self.last_id = delivery.delivery_id;
            self.arrived.push_back(delivery);
        }
    }
}

/// Puts all the answers that are ready into one message.
fn requests(
    hello: pb::SubscribeRequest,
    mut queue: mpsc::UnboundedReceiver<Answer>,
) -> impl Stream<Item = pb::SubscribeRequest> + Send + 'static {
    async_stream::stream! {
        yield hello;
        let mut answers = Vec::new();
        while queue.recv_many(&mut answers, 8192).await > 0 {
            let mut request = pb::SubscribeRequest::default();
            for answer in answers.drain(..) {
                match answer {
                    Answer::Credit => request.credits += 1,
                    Answer::Acknowledge(id) => request.acknowledge.push(id),
                    Answer::Refuse(delivery_id, reason) => request.refuse.push(pb::Refusal { delivery_id, reason }),
                    Answer::Extend(id) => request.extend.push(id),
                    Answer::Leave => request.leave = true,
                }
            }
            yield request;
        }
    }
}
