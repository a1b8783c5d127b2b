//! The `bus` grant: an agent sends messages under its own address, and hears those sent to it.
//!
//! The address is `THREAD/ROLE` in a thread and the agent's name in a chat. The model never
//! chooses the sender.

mod incoming;

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use threadle_client::{Client, Mailbox};
use threadle_proto::pb;
use threadle_service::Transport;
use threadle_tools::{Context, Output, Spec, Tool, parse_arguments, spec};

use crate::{Extension, Incoming, ToolUser};

/// How long a call waits for a bus that is away, before the model is told.
const PATIENCE: Duration = Duration::from_secs(5);
const REPLY_SECONDS: u32 = 30;

/// The tools of the `bus` grant, on the bus that `transport` reaches.
pub fn bus_tools(transport: Transport) -> Arc<dyn Extension> {
    Arc::new(Bus(Client::new(transport).with_patience(PATIENCE)))
}

struct Bus(Client);

impl Bus {
    fn mailbox(&self, user: &ToolUser) -> Mailbox {
        match user.thread_id.as_str() {
            "" => self.0.mailbox(&user.agent),
            thread => self.0.mailbox(&format!("{thread}/{}", user.role)),
        }
    }
}

#[tonic::async_trait]
impl Extension for Bus {
    fn tools(&self, user: &ToolUser) -> Vec<Arc<dyn Tool>> {
        let tool = |kind: Kind| -> Arc<dyn Tool> {
            Arc::new(BusTool { kind, spec: kind.spec(), mailbox: self.mailbox(user) })
        };
        [Kind::Send, Kind::Request, Kind::Reply].map(tool).into()
    }

    async fn incoming(&self, user: &ToolUser) -> Option<Incoming> {
        // The messages stay in the mailbox, so the turn can go on without them.
        let collected = incoming::collect(self.mailbox(user)).await;
        collected.inspect_err(|problem| tracing::warn!("cannot read a mailbox: {problem}")).ok()?
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Send,
    Request,
    Reply,
}

impl Kind {
    fn spec(self) -> Spec {
        let with = |name: &str, schema: Value| {
            let to = "An agent's name, or THREAD/ROLE with the thread's whole id.";
            json!({
                "to": { "type": "string", "description": to },
                "payload": { "description": "Any JSON value." },
                "topic": { "type": "string" },
                name: schema,
            })
        };
        let (correlation, required) =
            (json!({ "type": "string" }), ["to", "payload", "correlation_id"]);
        match self {
            Self::Send => {
                let description = "Send a message to another agent, and do not wait.";
                spec("bus_send", description, with("correlation_id", correlation), &required[..2])
            }
            Self::Request => {
                let description = "Send a message to another agent, and wait for its reply.";
                let seconds = json!({ "type": "integer", "description": "30 by default." });
                spec("bus_request", description, with("timeout_seconds", seconds), &required[..2])
            }
            Self::Reply => {
                let description = "Answer a message that awaits a reply. Give its `from` as `to`.";
                spec("bus_reply", description, with("correlation_id", correlation), &required)
            }
        }
    }
}

struct BusTool {
    kind: Kind,
    spec: Spec,
    mailbox: Mailbox,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    to: String,
    payload: Box<RawValue>,
    topic: Option<String>,
    correlation_id: Option<String>,
    timeout_seconds: Option<u32>,
}

impl BusTool {
    async fn run(&self, arguments: &str) -> Result<String, String> {
        let arguments: Arguments = parse_arguments(arguments)?;
        let message = pb::BusMessage {
            recipient: arguments.to,
            topic: arguments.topic.unwrap_or_default(),
            payload_json: arguments.payload.get().to_owned(),
            correlation_id: arguments.correlation_id.unwrap_or_default(),
            ..Default::default()
        };
        let result = match self.kind {
            Kind::Reply if message.correlation_id.is_empty() => {
                return Err("give the `correlation_id` of the message that this answers".to_owned());
            }
            Kind::Send | Kind::Reply => {
                self.mailbox.send(message).await.map(|_| "Sent.".to_owned())
            }
            Kind::Request => {
                let seconds = arguments.timeout_seconds.unwrap_or(REPLY_SECONDS);
                let reply = self.mailbox.request(message, Duration::from_secs(seconds.into()));
                reply.await.map(|reply| reply.payload_json)
            }
        };
        result.map_err(|problem| problem.message)
    }
}

#[tonic::async_trait]
impl Tool for BusTool {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    async fn call(&self, arguments: &str, _: Context<'_>) -> Output {
        self.run(arguments).await.into()
    }
}
