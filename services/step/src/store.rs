//! What a store promises. `tests/step/contract` holds the contract suite.
//!
//! The ledger's messages are its whole vocabulary, so stores take them as they are.

use async_trait::async_trait;
use threadle_proto::pb;
use threadle_record::{IdPrefix, Millis, Object, ObjectId};

use crate::StoreError;
use crate::feed::Feed;

pub type Result<T> = std::result::Result<T, StoreError>;

/// A page ends with the item that takes it past this size, so that it suits a default client.
pub const PAGE_BYTES: usize = 1 << 20;

/// Picks the link that a chain follows.
pub type Next = fn(&Object) -> Option<ObjectId>;

/// An owner is alive until this is dropped, or the process that holds it dies.
pub type Presence = Box<dyn Send + Sync>;

#[derive(Default)]
pub struct Claimed {
    pub refs: Vec<pb::Ref>,
    /// When the next ref that nobody holds falls due.
    pub next_due: Option<Millis>,
}

/// The refs in one queue that are due and that nobody has claimed.
#[derive(Debug, PartialEq, Eq)]
pub struct Backlog {
    pub queue: String,
    pub due: u64,
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Applies all of a request or none, and returns once it would survive a power loss.
    async fn commit(&self, request: pb::CommitRequest) -> Result<Vec<pb::RefState>>;

    /// An object's canonical encoding.
    async fn record(&self, id: ObjectId) -> Result<Option<Vec<u8>>>;

    /// Up to `count` objects, or a page's worth of bytes, starting at `first`.
    async fn chain(
        &self,
        first: ObjectId,
        next: Next,
        count: usize,
    ) -> Result<Vec<(ObjectId, Object)>>;

    /// Up to two objects that start with the prefix, which is enough to tell if it is unique.
    async fn find(&self, prefix: IdPrefix, only_steps: bool) -> Result<Vec<ObjectId>>;

    async fn get_ref(&self, name: String) -> Result<Option<pb::Ref>>;

    async fn list_refs(&self, request: pb::ListRefsRequest) -> Result<Vec<pb::Ref>>;

    async fn read_log(&self, name: String, log: pb::Log, after: u64) -> Result<Vec<pb::LogEntry>>;

    /// A page of events after `event`, or if there are none, of drafts after `draft`. `None` if
    /// the ref does not exist.
    async fn tail(
        &self,
        name: String,
        event: u64,
        draft: u64,
    ) -> Result<Option<pb::WatchLogResponse>>;

    async fn attend(&self, owner: String) -> Result<Presence>;

    /// Claims what is due now, without waiting.
    async fn claim(&self, request: pb::ClaimRequest) -> Result<Claimed>;

    /// One for each queue that has any.
    async fn backlog(&self) -> Result<Vec<Backlog>>;

    async fn verify(&self) -> Result<pb::VerifyStoreResponse>;

    /// Tells of changes, whichever process made them.
    fn feed(&self) -> &Feed;
}
