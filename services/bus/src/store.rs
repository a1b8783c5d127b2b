//! What the bus needs from its storage. A store holds no rule of delivery: it does as it is told.
//!
//! Every method is atomic, durable when it returns, and safe beside other processes.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use threadle_proto::pb;
use threadle_record::Millis;
use uuid::Uuid;

use crate::error::BusError;

pub type Result<T> = std::result::Result<T, BusError>;
pub type Address = Arc<str>;

/// A round stops taking, and a page of dead letters ends, at about this many bytes.
pub const READ_BYTES: usize = 4 << 20;

#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Does a round with one sync. Its takes and lookups see its appends and settlements.
    async fn apply(&self, round: Arc<Round>) -> Result<Outcome>;

    /// What other processes add. It is only a hint: it may repeat or miss anything. It never ends.
    fn news(self: Arc<Self>) -> BoxStream<'static, News>;

    /// Every subscription, unless they are still at the `known` version.
    async fn subscriptions(&self, known: &str) -> Result<Option<Subscriptions>>;

    async fn subscribe(&self, agent: &str, patterns: &[String]) -> Result<()>;

    /// No patterns means all of them.
    async fn unsubscribe(&self, agent: &str, patterns: &[String]) -> Result<()>;

    /// The mailboxes after the address `after`, in byte order, with no page token.
    async fn mailboxes(&self, after: &str, limit: usize) -> Result<pb::ListMailboxesResponse>;

    /// Oldest first. It may stop early, but returns at least one if there is any.
    async fn dead_letters(&self, agent: &str, after: EntryId, limit: usize) -> Result<Vec<Dead>>;

    /// Returns the mark of the call that first used this key, and the number that it cleared.
    async fn clear_dead_letters(&self, clearing: Clearing) -> Result<(String, u32)>;

    /// Deletes all that is kept for the addresses that start with `prefix`, which is ASCII letters
    /// and digits and then a slash.
    async fn delete_mailboxes(&self, prefix: &str) -> Result<()>;

    async fn check(&self) -> Result<()>;

    fn close(&self);
}

pub struct Round {
    pub terms: Terms,
    pub appends: Vec<Append>,
    pub settlements: Vec<Settlement>,
    pub takes: Vec<Take>,
    /// The keys of the replies to look up.
    pub lookups: Vec<String>,
    /// Also delete at least this many of the ids and replies that have expired.
    pub sweep: usize,
}

#[derive(Clone, Copy)]
pub struct Terms {
    pub now: Millis,
    /// How long after it is taken an entry falls due again.
    pub lease: Millis,
    /// How long a reply is kept. Ids are kept by generations of this length.
    pub window: Millis,
    /// The most entries in one mailbox.
    pub capacity: u32,
}

impl Terms {
    /// When the generations of ids that count as seen began: the previous and the current.
    pub fn generations(&self) -> (Millis, Millis) {
        let current = self.now - self.now % self.window;
        (current.saturating_sub(self.window), current)
    }
}

pub struct Append {
    pub id: Uuid,
    pub body: Vec<u8>,
    pub to: Destination,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Destination {
    /// Each that has room gets an entry. The id is then seen, unless there were some and none had.
    Mailboxes(Arc<[Address]>),
    /// Kept under this key, unless another reply is.
    Reply(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Appended {
    Stored { full: Vec<String> },
    Duplicate,
}

#[derive(Clone)]
pub struct Settlement {
    pub mailbox: Address,
    pub removed: Vec<EntryId>,
    /// Each is ignored unless its entry is still at that turn.
    pub changes: Vec<(Lease, Change)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Sets the entry's turn, and makes it due after a delay of at most one lease.
    Hold { turn: u32, delay: Millis },
    /// Moves the entry to the dead letters.
    Bury { attempts: u32, reason: String },
}

/// Leases a mailbox's entries in order, and adds one to the turn of each. A new one's is 0.
pub struct Take {
    pub mailbox: Address,
    pub count: usize,
    /// Start with the entries that were taken before and have fallen due.
    pub due_too: bool,
}

pub struct Outcome {
    /// One for each append.
    pub appended: Vec<Appended>,
    /// One for each take.
    pub taken: Vec<Taken>,
    /// One for each lookup.
    pub replies: Vec<Option<Vec<u8>>>,
}

#[derive(Default)]
pub struct Taken {
    pub entries: Vec<(Lease, Vec<u8>)>,
    pub left: Left,
}

/// What a take may have left behind, because it stopped at a limit.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Left {
    #[default]
    Nothing,
    New,
    DueAndNew,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub entry: EntryId,
    pub turn: u32,
}

/// Grows within a mailbox, and is never used again. It has the shape of a Redis stream's id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryId(pub u64, pub u64);

impl Display for EntryId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.0, self.1)
    }
}

impl FromStr for EntryId {
    type Err = ();

    fn from_str(text: &str) -> std::result::Result<Self, ()> {
        // No store makes a part that is too large for SQLite.
        let part = |text: &str| u64::try_from(text.parse::<i64>().ok()?).ok();
        let (high, low) = text.split_once('-').ok_or(())?;
        Ok(Self(part(high).ok_or(())?, part(low).ok_or(())?))
    }
}

#[derive(Default)]
pub struct News {
    pub mailboxes: Vec<String>,
    pub replies: Vec<String>,
}

pub struct Subscriptions {
    /// Empty until the first change.
    pub version: String,
    /// Each an address and one of its patterns.
    pub patterns: Vec<(String, String)>,
}

pub struct Dead {
    pub id: EntryId,
    pub body: Vec<u8>,
    pub attempts: u32,
    pub reason: String,
    pub died_at: Millis,
}

pub struct Clearing {
    pub terms: Terms,
    pub agent: String,
    pub ids: Vec<EntryId>,
    pub fate: Fate,
    /// A second call with this key, within the window, changes nothing.
    pub key: String,
    pub mark: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Append to the mailbox, even if it is full.
    Replay,
    Purge,
}
