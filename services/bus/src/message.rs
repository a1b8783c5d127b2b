//! Checks what callers send, and decides where a message goes.
//!
//! A request's correlation id is `ID@SENDER`. Any replica can therefore tell a reply, a message to
//! that sender under that correlation id, with no record of who is waiting.

use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use serde_json::value::RawValue;
use threadle_proto::{Problem, pb, timestamp};
use threadle_record::Millis;
use threadle_service::auth::Caller;
use threadle_service::problems::invalid;
use tonic::Code;
use uuid::Uuid;

const MAX_NAME_BYTES: usize = 256;
const MAX_ID_BYTES: usize = 512;
const MAX_PATTERNS: usize = 100;

/// A message that is fit to store.
pub struct Outgoing {
    pub id: Uuid,
    pub body: Vec<u8>,
    pub route: Route,
}

pub enum Route {
    To(String),
    Topic(String),
    Reply(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Addressed,
    Broadcast,
    Request(Duration),
}

/// What the messages of one call have in common.
pub struct Origin {
    pub caller: Option<Arc<Caller>>,
    pub author: String,
    pub traceparent: String,
    pub max_payload_bytes: usize,
}

impl Origin {
    /// Refuses an address that is malformed, or that the caller may not use.
    pub fn act_as(&self, field: &str, address: &str) -> Result<(), Problem> {
        check_name(field, address)?;
        let Some(caller) = &self.caller else { return Ok(()) };
        caller.act_as(address).map_err(|problem| match address.split_once('/') {
            Some((_, role)) => problem.hint(format_args!(
                "to let it act as this role in any thread, add \"*/{role}\" to the token's `agents`"
            )),
            None => problem,
        })
    }

    pub fn prepare(
        &self,
        mut message: pb::BusMessage,
        kind: Kind,
        now: Millis,
    ) -> Result<Outgoing, Problem> {
        self.check(&message, kind)?;
        let id = match message.message_id.as_str() {
            "" => Uuid::now_v7(),
            text => text.parse().map_err(|_| invalid("message_id must be a UUID, or empty"))?,
        };
        message.message_id.clear();
        message.message_id.push_str(id.hyphenated().encode_lower(&mut Uuid::encode_buffer()));
        if message.traceparent.is_empty() {
            message.traceparent.clone_from(&self.traceparent);
        }
        (message.sent_at, message.reply_by) = (Some(timestamp(now)), None);
        if let Kind::Request(timeout) = kind {
            message.correlation_id = reply_key(id, &message.sender);
            message.reply_by = Some(timestamp(now + timeout.as_millis() as Millis));
        }
        message.sent_by.clone_from(&self.author);
        crate::telemetry::sent(&message);
        let body = message.encode_to_vec();
        let route = match kind {
            Kind::Broadcast => Route::Topic(message.topic),
            Kind::Addressed if is_reply(&message) => Route::Reply(message.correlation_id),
            Kind::Addressed | Kind::Request(_) => Route::To(message.recipient),
        };
        Ok(Outgoing { id, body, route })
    }

    fn check(&self, message: &pb::BusMessage, kind: Kind) -> Result<(), Problem> {
        self.act_as("sender", &message.sender)?;
        if kind != Kind::Broadcast {
            check_name("recipient", &message.recipient)?;
        } else if !message.recipient.is_empty() {
            return Err(invalid("a broadcast has no recipient"));
        }
        if matches!(kind, Kind::Request(_)) && !message.correlation_id.is_empty() {
            return Err(invalid("the bus chooses a request's correlation_id, so leave it empty"));
        }
        check_text("topic", &message.topic, MAX_NAME_BYTES)?;
        check_text("correlation_id", &message.correlation_id, MAX_ID_BYTES)?;
        check_text("traceparent", &message.traceparent, MAX_ID_BYTES)?;
        let (bytes, limit) = (message.payload_json.len(), self.max_payload_bytes);
        if bytes > limit {
            let text =
                format!("the payload is over the limit of {limit} bytes (`[bus] message_bytes`)");
            return Err(Problem::new(Code::InvalidArgument, "MESSAGE_TOO_LARGE", text));
        }
        serde_json::from_str::<&RawValue>(&message.payload_json).map(drop).map_err(|error| {
            invalid(format_args!("the payload is not JSON: {error}"))
                .hint("plain text needs double quotes around it")
        })
    }
}

pub fn reply_key(request: Uuid, sender: &str) -> String {
    format!("{request}@{sender}")
}

fn is_reply(message: &pb::BusMessage) -> bool {
    let parts = message.correlation_id.split_once('@');
    parts.is_some_and(|(id, sender)| sender == message.recipient && Uuid::try_parse(id).is_ok())
}

/// `None` if something other than the bus wrote it.
pub fn decode(body: &[u8]) -> Option<pb::BusMessage> {
    pb::BusMessage::decode(body).ok().filter(|message| !message.message_id.is_empty())
}

pub fn check_patterns(patterns: &[String]) -> Result<(), Problem> {
    if patterns.len() > MAX_PATTERNS {
        return Err(invalid(format_args!("a call takes at most {MAX_PATTERNS} topics")));
    }
    patterns.iter().try_for_each(|pattern| check_name("a topic pattern", pattern))
}

fn check_name(field: &str, name: &str) -> Result<(), Problem> {
    if name.is_empty() {
        return Err(invalid(format_args!("{field} must not be empty")));
    }
    check_text(field, name, MAX_NAME_BYTES)
}

fn check_text(field: &str, text: &str, limit: usize) -> Result<(), Problem> {
    if text.len() > limit {
        return Err(invalid(format_args!("{field} is over the limit of {limit} bytes")));
    }
    if text.contains(char::is_control) {
        return Err(invalid(format_args!(
            "{field} must not hold a line break or other control character"
        )));
    }
    Ok(())
}
