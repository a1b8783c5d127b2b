//! What a store promises. `tests/step/contract` holds the contract suite.
//!
//! The ledger's messages are its whole vocabulary, so stores take them as they are.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use threadle_proto::pb;
use threadle_record::{IdPrefix, Millis, Object, ObjectId, canonical};
use threadle_service::Host;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use crate::StoreError;
use crate::feed::Feed;
use crate::packed::Packed;

pub type Result<T> = std::result::Result<T, StoreError>;

/// A page ends with the item that takes it past this size, so that it suits a default client.
pub const PAGE_BYTES: usize = 1 << 20;
pub const PAGE_ITEMS: u32 = 1000;

/// Picks the link that a chain follows.
pub type Next = fn(&Object) -> Option<ObjectId>;

/// An owner is alive until this is dropped or its process dies, and for some seconds more on a
/// store that has leases.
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

/// One thing that a scan finds.
pub enum Item {
    Object(Packed),
    /// Its version is zero, so it is the write that would create it.
    Ref(pb::RefWrite),
    /// An event or an inbox entry of the last ref.
    Entry(pb::Log, Vec<u8>),
}

pub type Pages = BoxStream<'static, Result<Vec<Item>>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Every object, after those that it links to, and then the refs.
    Whole,
    /// The refs, and then every object, before those that it links to. Its data may end after its
    /// link table.
    Links,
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

    /// The store at one moment. Refs come oldest first, each followed by its entries in order. It
    /// holds no writer up.
    fn scan(&self, detail: Detail) -> Pages;

    /// Fails with [`StoreError::Collecting`] while any process has another.
    async fn collector(&self) -> Result<Box<dyn Collector>>;

    /// Says that owners attend from other processes, and so may outlive this one. A store with leases
    /// always allows for that.
    fn serve_others(&self, _host: &Host) {}

    /// Runs `pause` at a moment when this process holds no lock that others need.
    fn between_writes(&self, pause: &dyn Fn()) {
        pause();
    }

    /// Whether its database can be reached, if that can change.
    fn readiness(&self) -> Option<watch::Receiver<bool>> {
        None
    }

    /// The last call of a process whose owners end with it.
    async fn close(&self);

    /// Tells of changes, whichever process made them.
    fn feed(&self) -> &Feed;
}

/// The only right to delete objects. No object is deleted while it is held and unused.
#[async_trait]
pub trait Collector: Send + Sync {
    /// Has the store note what commits link to, from now until [`finish`](Self::finish).
    async fn begin(&self) -> Result<()>;

    /// What commits have linked to since the last call.
    async fn relinked(&self) -> Result<Vec<ObjectId>>;

    /// Deletes the objects and returns their size. If [`relinked`](Self::relinked) would return any
    /// of them, it deletes none.
    async fn sweep(&self, doomed: Vec<ObjectId>) -> Result<Option<u64>>;

    async fn finish(&self) -> Result<()>;

    /// Gives free space back, after sweeps that deleted `freed` bytes.
    async fn shrink(&self, freed: u64) -> Result<()>;
}

/// A page of [`Store::chain`], as it is read.
pub struct Chain {
    pub objects: Vec<(ObjectId, Object)>,
    link: Option<ObjectId>,
    next: Next,
    count: usize,
    bytes: usize,
}

impl Chain {
    pub fn new(first: ObjectId, next: Next, count: usize) -> Self {
        Self { objects: Vec::new(), link: Some(first), next, count, bytes: 0 }
    }

    pub fn wanted(&self) -> Option<ObjectId> {
        self.link.filter(|_| self.objects.len() < self.count && self.bytes < PAGE_BYTES)
    }

    pub fn push(&mut self, id: ObjectId, record: Option<Vec<u8>>) -> Result<()> {
        let record = record.ok_or_else(|| StoreError::Damaged(format!("{id} is missing")))?;
        let object = canonical::decode(&record)?;
        self.bytes += record.len();
        self.link = (self.next)(&object);
        self.objects.push((id, object));
        Ok(())
    }
}

/// A page of [`Store::scan`], as it is filled.
#[derive(Default)]
pub struct Page {
    pub items: Vec<Item>,
    bytes: usize,
}

impl Page {
    /// Returns the items if that fills the page, which is then empty again.
    pub fn push(&mut self, item: Item) -> Option<Vec<Item>> {
        self.bytes += item.record().len();
        self.items.push(item);
        let is_full = self.bytes >= PAGE_BYTES || self.items.len() >= PAGE_ITEMS as usize;
        is_full.then(|| std::mem::take(self).items)
    }
}

impl Item {
    /// Its bytes, which open with a link table.
    pub fn record(&self) -> &[u8] {
        match self {
            Self::Object(object) => &object.data,
            Self::Ref(write) => &write.value,
            Self::Entry(_, value) => value,
        }
    }
}

pub fn page_size(request: &pb::ListRefsRequest) -> u32 {
    if request.page_size == 0 { PAGE_ITEMS } else { request.page_size.min(PAGE_ITEMS) }
}

pub fn check_owner(owner: &str) -> Result<()> {
    if (1..=64).contains(&owner.len()) && owner.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(StoreError::Invalid("an owner is named by up to 64 letters and digits".into()))
}

/// For a time or a cursor, where anything past a database's range is as good as the end of it.
pub fn clamped(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(work).await.map_err(|error| StoreError::Failed(Arc::new(error)))?
}
