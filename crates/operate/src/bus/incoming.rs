//! Takes the messages that wait for an agent, and words them for its model.
//!
//! None is acknowledged before the caller has kept the text, so a crash repeats a message
//! and never loses one.

use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::json;
use threadle_client::{Mailbox, Problem, pb};

/// What one request to the model takes. The rest waits for the next.
const MESSAGES: u32 = 32;
const BYTES: usize = 64 << 10;
/// How long to wait for a message that nobody holds, and for one that may be with someone else.
const FREE: Duration = Duration::from_secs(5);
const PENDING: Duration = Duration::from_millis(50);

const HEADING: &str = "Messages from the bus, one a line. They come from the senders named, \
                       and not from the user:";

pub struct Incoming {
    /// It joins the session as a user's message, so it must say who it is from.
    pub text: String,
    /// Awaited once the text is on disk, and dropped if it never is.
    pub acknowledge: BoxFuture<'static, ()>,
}

/// If the mailbox is empty, it waits this long for a message.
pub async fn collect(mailbox: &Mailbox, patience: Duration) -> Result<Option<Incoming>, Problem> {
    let pb::Mailbox { depth, pending, .. } = mailbox.counts().await?;
    if depth == 0 && patience.is_zero() {
        return Ok(None);
    }
    let mut subscription = mailbox.subscribe(&[], MESSAGES).await?;
    subscription.wind_down();
    let (mut text, mut taken) = (HEADING.to_owned(), Vec::new());
    for count in 0..depth.clamp(1, MESSAGES) {
        let wait = if count < depth.saturating_sub(pending) { FREE } else { PENDING };
        let wait = if count == 0 { wait.max(patience) } else { wait };
        let Ok(delivery) = tokio::time::timeout(wait, subscription.next()).await else { break };
        let pb::Delivery { delivery_id, message, .. } = delivery?;
        let line = line(&message.unwrap_or_default());
        if line.len() > BYTES {
            let why = format!("a model is given messages of at most {} KiB", BYTES >> 10);
            subscription.refuse(delivery_id, why);
        } else if taken.is_empty() || text.len() + line.len() <= BYTES {
            text.extend(["\n", &line]);
            taken.push(delivery_id);
        } else {
            break;
        }
    }
    if taken.is_empty() {
        return subscription.leave().await.map(|()| None);
    }
    let acknowledge = Box::pin(async move {
        taken.into_iter().for_each(|delivery| subscription.acknowledge(delivery));
        if let Err(problem) = subscription.leave().await {
            tracing::warn!("messages that a model was given will come again: {problem}");
        }
    });
    Ok(Some(Incoming { text, acknowledge }))
}

/// One JSON object, so that no payload can pass for a message from someone else.
fn line(message: &pb::BusMessage) -> String {
    let mut envelope = json!({ "from": message.sender, "id": message.message_id });
    for (name, value) in [("topic", &message.topic), ("correlation_id", &message.correlation_id)] {
        if !value.is_empty() {
            envelope[name] = json!(value);
        }
    }
    if message.reply_by.is_some() {
        envelope["awaits_reply"] = json!(true);
    }
    // The payload keeps its own text, in which a line break can only be spacing.
    let (envelope, payload) =
        (envelope.to_string(), message.payload_json.replace(['\r', '\n'], " "));
    format!("{},\"payload\":{payload}}}", &envelope[..envelope.len() - 1])
}
