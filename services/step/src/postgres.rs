//! The store on PostgreSQL, which any number of replicas share.
//!
//! Every write is one statement, so a replica that freezes holds no lock. Nothing is retried here:
//! a lost connection fails its calls as unavailable, and a repeated commit is applied once.

mod batch;
mod claim;
mod collector;
mod leases;
mod pool;
mod reads;
mod row;
mod scan;
mod server;
mod watcher;
mod writer;

use std::sync::Arc;

use async_trait::async_trait;
use threadle_proto::pb;
use threadle_record::{IdPrefix, Object, ObjectId};
use threadle_service::{Host, Mode};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use self::leases::Leases;
use self::pool::Pool;
use self::server::Server;
use self::watcher::{Herald, Watcher};
use self::writer::Writer;
use crate::StoreError;
use crate::feed::Feed;
use crate::prepared::Prepared;
use crate::store::{
    Backlog, Chain, Claimed, Collector, Detail, Next, Pages, Presence, Result, Store,
};

const READERS: usize = 8;

pub struct Postgres {
    pool: Pool,
    writer: Writer,
    leases: Arc<Leases>,
    herald: Arc<Herald>,
    _tasks: DropGuard,
}

impl Postgres {
    /// A server opens a database that is down, and is not ready until that is up.
    pub async fn open(host: &Host, config: &threadle_config::Postgres) -> Result<Self> {
        let server = Arc::new(Server::new(config, host.mode)?);
        let (pool, herald) = (Pool::new(&server, READERS), Arc::new(Herald::new()));
        let watcher = match Watcher::connect(&pool).await {
            Err(error @ StoreError::Unreachable(_)) if host.mode == Mode::Server => {
                tracing::warn!("{error}");
                None
            }
            connected => Some(connected?),
        };
        let leases = Arc::new(Leases::new(Pool::new(&server, 1), host.mode, watcher.is_some()));

        // They end with the host, so that a replica which stops leaves its leases as they are.
        let mut tasks = host.clone();
        tasks.stopped = host.stopped.child_token();
        tasks.spawn(watcher::follow(Pool::new(&server, 1), watcher, Arc::clone(&herald)));
        tasks.spawn(Arc::clone(&leases).keep());
        let writer = Writer::start(&tasks, &server, &herald);
        Ok(Self { pool, writer, leases, herald, _tasks: tasks.stopped.drop_guard() })
    }

    /// Runs in a task of its own. The caller may be a stream whose client has stopped reading, and
    /// an answer that nobody takes would hold up all those behind it on the connection.
    async fn detached<T: Send + 'static, Work: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: impl FnOnce(Pool) -> Work,
    ) -> Result<T> {
        let task = tokio::spawn(work(self.pool.clone()));
        task.await.map_err(|_| StoreError::Closed)?
    }
}

#[async_trait]
impl Store for Postgres {
    async fn commit(&self, request: pb::CommitRequest) -> Result<Vec<pb::RefState>> {
        batch::check_keys(&request)?;
        self.writer.commit(Prepared::of(request).await?).await
    }

    async fn record(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        self.detached(|pool| async move { reads::record(&pool, id).await }).await
    }

    async fn chain(
        &self,
        first: ObjectId,
        next: Next,
        count: usize,
    ) -> Result<Vec<(ObjectId, Object)>> {
        let mut chain = Chain::new(first, next, count);
        while let Some(id) = chain.wanted() {
            chain.push(id, self.record(id).await?)?;
        }
        Ok(chain.objects)
    }

    async fn find(&self, prefix: IdPrefix, only_steps: bool) -> Result<Vec<ObjectId>> {
        self.detached(|pool| async move { reads::find(&pool, &prefix, only_steps).await }).await
    }

    async fn get_ref(&self, name: String) -> Result<Option<pb::Ref>> {
        self.detached(|pool| async move { reads::get(&pool, &name).await }).await
    }

    async fn list_refs(&self, request: pb::ListRefsRequest) -> Result<Vec<pb::Ref>> {
        self.detached(|pool| async move { reads::list(&pool, &request).await }).await
    }

    async fn read_log(&self, name: String, log: pb::Log, after: u64) -> Result<Vec<pb::LogEntry>> {
        self.detached(|pool| async move { reads::log(&pool, &name, log, after).await }).await
    }

    async fn tail(
        &self,
        name: String,
        event: u64,
        draft: u64,
    ) -> Result<Option<pb::WatchLogResponse>> {
        self.detached(|pool| async move { reads::tail(&pool, &name, event, draft).await }).await
    }

    async fn attend(&self, owner: String) -> Result<Presence> {
        self.leases.attend(owner).await
    }

    async fn claim(&self, request: pb::ClaimRequest) -> Result<Claimed> {
        self.detached(|pool| async move { claim::claim(&pool, &request).await }).await
    }

    async fn backlog(&self) -> Result<Vec<Backlog>> {
        self.detached(|pool| async move { reads::backlog(&pool).await }).await
    }

    async fn verify(&self) -> Result<pb::VerifyStoreResponse> {
        scan::verify(&self.pool).await
    }

    fn scan(&self, detail: Detail) -> Pages {
        scan::scan(self.pool.clone(), detail)
    }

    async fn collector(&self) -> Result<Box<dyn Collector>> {
        collector::open(&self.pool).await
    }

    fn readiness(&self) -> Option<watch::Receiver<bool>> {
        Some(self.leases.readiness())
    }

    async fn close(&self) {
        self.leases.end().await;
    }

    fn feed(&self) -> &Feed {
        &self.herald.feed
    }
}
