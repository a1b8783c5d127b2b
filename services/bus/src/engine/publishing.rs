//! The messages that wait for the next round, and the receipts that their senders get.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use threadle_proto::{Problem, pb};
use tokio::sync::oneshot;
use tonic::Code;
use wildmatch::WildMatch;

use crate::message::{Outgoing, Route};
use crate::store::{Address, Append, Appended, Destination, Result, Round, Store};

/// A round takes no more publications once it has this much.
const ROUND_MESSAGES: usize = 2048;
const ROUND_BYTES: usize = 4 << 20;
/// A broadcast is copied for each subscriber, so it counts as this many messages.
const BROADCAST_WEIGHT: usize = 128;

/// One for each message, in order.
pub type Receipts = Vec<std::result::Result<pb::Receipt, Problem>>;
type Sender = oneshot::Sender<std::result::Result<Receipts, Problem>>;

pub struct Publication {
    pub messages: Vec<Outgoing>,
    pub receipts: Sender,
}

#[derive(Default)]
pub struct Publishing {
    messages: Vec<Outgoing>,
    /// Each with its number of messages.
    senders: Vec<(Sender, usize)>,
    /// Whether each message of the round in flight is a broadcast.
    broadcasts: Vec<bool>,
    weight: usize,
    bytes: usize,
}

impl Publishing {
    pub fn add(&mut self, Publication { messages, receipts }: Publication) {
        self.senders.push((receipts, messages.len()));
        for message in &messages {
            let is_broadcast = matches!(message.route, Route::Topic(_));
            let weight = if is_broadcast { BROADCAST_WEIGHT } else { 1 };
            self.broadcasts.push(is_broadcast);
            self.weight += weight;
            self.bytes += weight * message.body.len();
        }
        self.messages.extend(messages);
    }

    pub fn is_empty(&self) -> bool {
        self.senders.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.weight >= ROUND_MESSAGES || self.bytes >= ROUND_BYTES
    }

    pub fn has_broadcast(&self) -> bool {
        self.broadcasts.contains(&true)
    }

    pub fn appends(&mut self, topics: &Topics) -> Vec<Append> {
        // Most batches have one recipient, and then share one list.
        let mut last: Option<Arc<[Address]>> = None;
        let append = |Outgoing { id, body, route }| {
            let to = match route {
                Route::Reply(key) => Destination::Reply(key),
                Route::Topic(topic) => Destination::Mailboxes(topics.subscribers(&topic)),
                Route::To(recipient) => {
                    last.take_if(|last| *last[0] != recipient);
                    let list = last.get_or_insert_with(|| [recipient.into()].into());
                    Destination::Mailboxes(Arc::clone(list))
                }
            };
            Append { id, body, to }
        };
        self.messages.drain(..).map(append).collect()
    }

    pub fn answer(&mut self, round: &Round, appended: Vec<Appended>) {
        let Self { senders, broadcasts, .. } = std::mem::take(self);
        let results = round.appends.iter().zip(appended).zip(broadcasts);
        let mut receipts = results.map(|((append, appended), is_broadcast)| {
            let receipt = receipt(append, appended);
            match receipt.skipped.first() {
                Some(mailbox) if !is_broadcast => Err(full(mailbox, round.terms.capacity)),
                _ => Ok(receipt),
            }
        });
        for (sender, count) in senders {
            let _ = sender.send(Ok(receipts.by_ref().take(count).collect()));
        }
    }

    pub fn fail(&mut self, problem: &Problem) {
        for (sender, _) in std::mem::take(self).senders {
            let _ = sender.send(Err(problem.clone()));
        }
    }
}

fn receipt(append: &Append, appended: Appended) -> pb::Receipt {
    let message_id =
        append.id.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()).to_owned();
    let receipt = pb::Receipt { message_id, ..Default::default() };
    match (appended, &append.to) {
        (Appended::Duplicate, _) => pb::Receipt { duplicate: true, ..receipt },
        (Appended::Stored { .. }, Destination::Reply(_)) => receipt,
        (Appended::Stored { full }, Destination::Mailboxes(all)) => {
            pb::Receipt { recipients: (all.len() - full.len()) as u32, skipped: full, ..receipt }
        }
    }
}

fn full(mailbox: &str, capacity: u32) -> Problem {
    let message = format!(
        "the mailbox of {mailbox} holds its limit of {capacity} messages (`[bus] mailbox_messages`)"
    );
    Problem::new(Code::ResourceExhausted, "MAILBOX_FULL", message)
        .hint("send it again once the recipient has acknowledged some")
}

/// This replica's copy of the subscriptions.
#[derive(Default)]
pub struct Topics {
    version: String,
    patterns: Vec<(WildMatch, Vec<Address>)>,
}

impl Topics {
    pub async fn refresh(&mut self, store: &dyn Store) -> Result<()> {
        let Some(subscriptions) = store.subscriptions(&self.version).await? else { return Ok(()) };
        let mut by_pattern = HashMap::<String, Vec<Address>>::new();
        for (agent, pattern) in subscriptions.patterns {
            by_pattern.entry(pattern).or_default().push(agent.into());
        }
        self.version = subscriptions.version;
        self.patterns =
            by_pattern.into_iter().map(|(text, agents)| (WildMatch::new(&text), agents)).collect();
        Ok(())
    }

    fn subscribers(&self, topic: &str) -> Arc<[Address]> {
        let matching = self.patterns.iter().filter(|(pattern, _)| pattern.matches(topic));
        let agents: BTreeSet<_> = matching.flat_map(|(_, agents)| agents).collect();
        agents.into_iter().cloned().collect()
    }
}
