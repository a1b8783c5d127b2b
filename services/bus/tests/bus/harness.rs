//! A bus in this process, on either store, and short ways to use it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::TryStreamExt;
use tempfile::TempDir;
use threadle_client::{Client, Problem, Subscription, pb};
use threadle_config::Config;
use threadle_service::{Host, Mode};
use tokio::time::{sleep, timeout};

use crate::servers::Redis;

pub const PATIENCE: Duration = Duration::from_secs(60);
/// Retries that take no time, for deliveries that never lapse.
pub const QUICK_RETRIES: &str = "ack_wait = '1h'\nretry.initial = '20ms'";

pub struct Stage {
    pub redis: Option<Redis>,
    pub folder: TempDir,
    pub hosts: Mutex<Vec<Host>>,
}

impl Stage {
    pub fn sqlite() -> Self {
        Self { redis: None, folder: TempDir::new().unwrap(), hosts: Mutex::default() }
    }

    pub fn on_redis(variable: &str, settings: &str) -> Option<Self> {
        Some(Self { redis: Some(Redis::start(variable, settings)?), ..Self::sqlite() })
    }

    pub fn redis(&self) -> &Redis {
        self.redis.as_ref().unwrap()
    }

    /// Another replica on the same store, with these keys of `[bus]`. Its client does not retry.
    pub fn replica(&self, settings: &str) -> Client {
        let url = self.redis.as_ref().filter(|_| !settings.contains("url =")).map(Redis::setting);
        let text = format!("[bus]\n{}{settings}", url.unwrap_or_default());
        let folder = self.folder.path();
        let config =
            Config::parse(&text, &folder.join("config.toml"), folder.join("data")).unwrap();
        let host = Host::new(Arc::new(config), Mode::Command);
        let transport = threadle_bus::Bus::new(&host).router().transport();
        self.hosts.lock().unwrap().push(host);
        Client::new(transport).with_patience(Duration::ZERO)
    }
}

pub fn to(recipient: &str, payload: impl ToString) -> pb::BusMessage {
    pb::BusMessage {
        recipient: recipient.into(),
        payload_json: payload.to_string(),
        ..Default::default()
    }
}

pub fn about(topic: &str, payload: impl ToString) -> pb::BusMessage {
    pb::BusMessage { topic: topic.into(), ..to("", payload) }
}

pub fn with_id(message: pb::BusMessage) -> pb::BusMessage {
    pb::BusMessage { message_id: uuid::Uuid::new_v4().to_string(), ..message }
}

/// Sends each payload from `alice`.
pub async fn send(client: &Client, recipient: &str, payloads: impl IntoIterator<Item: ToString>) {
    let messages = payloads.into_iter().map(|payload| to(recipient, payload)).collect();
    for receipt in client.mailbox("alice").send_all(messages).await.unwrap() {
        assert_eq!((receipt.failure, receipt.recipients), (None, 1));
    }
}

pub async fn subscribe(client: &Client, agent: &str, window: u32) -> Subscription {
    client.mailbox(agent).subscribe(&[], window).await.unwrap()
}

/// The next delivery's id, attempt and message.
pub async fn next(subscription: &mut Subscription) -> (u64, u32, pb::BusMessage) {
    let delivery = timeout(PATIENCE, subscription.next()).await.expect("nothing came").unwrap();
    (delivery.delivery_id, delivery.attempt, delivery.message.unwrap())
}

/// Acknowledges `count` deliveries, and returns their payloads.
pub async fn take(subscription: &mut Subscription, count: usize) -> Vec<String> {
    let mut payloads = Vec::new();
    for _ in 0..count {
        let (id, _, message) = next(subscription).await;
        subscription.acknowledge(id);
        payloads.push(message.payload_json);
    }
    payloads
}

/// Reads a mailbox until it is empty, and returns the payloads.
pub async fn empty(client: &Client, agent: &str) -> Vec<String> {
    let depth = mailbox(client, agent).await.depth;
    let mut subscription = subscribe(client, agent, 256).await;
    let payloads = take(&mut subscription, depth as usize).await;
    subscription.leave().await.unwrap();
    assert_eq!(mailbox(client, agent).await.depth, 0);
    payloads
}

pub async fn mailboxes(client: &Client) -> Vec<pb::Mailbox> {
    client.mailboxes().try_collect().await.unwrap()
}

pub async fn mailbox(client: &Client, agent: &str) -> pb::Mailbox {
    mailboxes(client).await.into_iter().find(|mailbox| mailbox.agent == agent).unwrap_or_default()
}

/// Waits until there are `count`.
pub async fn dead_letters(client: &Client, count: usize) -> Vec<pb::DeadLetter> {
    let list = async || client.dead_letters("").try_collect::<Vec<_>>().await.unwrap();
    until(async || list().await.len() == count).await;
    list().await
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, wait).await.expect("the condition never held");
}

pub fn problem<T>(result: Result<T, impl Into<Problem>>) -> Problem {
    result.err().expect("the call succeeded").into()
}

pub fn numbers(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

/// A JSON string of this many bytes.
pub fn text_of(bytes: usize) -> String {
    format!("\"{}\"", "x".repeat(bytes - 2))
}
