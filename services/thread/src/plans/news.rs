//! Carries what a plan has to say to the bus. No plan waits for it: what the bus cannot take soon
//! is dropped, and the plan's own events remain the record.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::try_join_all;
use threadle_client::{Client, Mailbox};
use threadle_plan::Effect;
use threadle_proto::{Problem, pb};
use tokio::sync::mpsc;

use super::Plans;

/// Where tasks write to their plan, and whom its news is from.
const ADDRESS: &str = "plans";
const BACKLOG: usize = 4096;
const BATCH: usize = 512;
const BATCH_TIME: Duration = Duration::from_secs(5);

/// A message, and whose it is. One sender's messages go out in order.
type Item = (String, pb::BusMessage);

pub struct News(mpsc::Sender<Item>);

impl Plans {
    pub(super) fn mailbox(&self) -> &Mailbox {
        let open = || Client::new(self.bus.clone()).with_patience(Duration::ZERO).mailbox(ADDRESS);
        self.mailbox.get_or_init(open)
    }
}

impl News {
    /// Shutdown waits for what was sent before this is dropped.
    pub(super) fn new(plans: &Plans) -> Self {
        let (sender, queue) = mpsc::channel(BACKLOG);
        plans.threads.host.spawn_work(deliver(plans.mailbox().clone(), queue));
        Self(sender)
    }

    pub fn send(&self, effects: Vec<Effect>) {
        for effect in effects {
            let (topic, recipient, correlation_id, payload) = match effect {
                Effect::Cancel(_) => continue,
                Effect::Publish { topic, payload } => {
                    (topic, String::new(), String::new(), payload)
                }
                Effect::Answer { address, correlation_id, payload } => {
                    (super::desk::ASK, address, correlation_id, payload)
                }
            };
            let (topic, payload_json) = (topic.to_owned(), payload.to_string());
            let message = pb::BusMessage {
                topic,
                recipient,
                correlation_id,
                payload_json,
                ..Default::default()
            };
            if self.0.try_send((payload["task"].to_string(), message)).is_err() {
                tracing::debug!("a plan's news was dropped, as the bus is behind");
            }
        }
    }
}

async fn deliver(mailbox: Mailbox, mut queue: mpsc::Receiver<Item>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, BATCH).await > 0 {
        let mut by_task = HashMap::<_, Vec<_>>::new();
        batch.drain(..).for_each(|(task, message)| by_task.entry(task).or_default().push(message));
        let sends = try_join_all(by_task.into_values().map(|it| send_in_order(&mailbox, it)));
        let cause = match tokio::time::timeout(BATCH_TIME, sends).await {
            Ok(Ok(_)) => continue,
            Ok(Err(problem)) => problem.message,
            Err(_) => "the bus does not answer".to_owned(),
        };
        tracing::info!("a plan's news was dropped: {cause}");
        while queue.try_recv().is_ok() {}
    }
}

async fn send_in_order(mailbox: &Mailbox, messages: Vec<pb::BusMessage>) -> Result<(), Problem> {
    for mut message in messages {
        let mut sent = send(mailbox, message.clone()).await;
        if sent.as_ref().is_err_and(|problem| problem.reason == "MESSAGE_TOO_LARGE") {
            message.payload_json = without_result(&message.payload_json);
            sent = send(mailbox, message).await;
        }
        match sent {
            Err(problem) if problem.is_transient() => return Err(problem),
            Err(problem) => tracing::warn!("the bus refused a plan's message: {problem}"),
            Ok(_) => {}
        }
    }
    Ok(())
}

async fn send(mailbox: &Mailbox, message: pb::BusMessage) -> Result<pb::Receipt, Problem> {
    match message.recipient.is_empty() {
        true => mailbox.broadcast(message).await,
        false => mailbox.send(message).await,
    }
}

fn without_result(payload: &str) -> String {
    let mut fields: threadle_reply::Output = serde_json::from_str(payload).unwrap_or_default();
    fields.retain(|name, _| name != "result" && name != "shared");
    fields.insert("available".into(), false.into());
    fields.insert("reason".into(), "the result is too large for the bus; read its thread".into());
    serde_json::Value::from(fields).to_string()
}
