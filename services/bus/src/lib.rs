//! The message bus: mailboxes, broadcasts, requests and dead letters, on SQLite or Redis Streams.
//!
//! `grpc` checks each call and hands it to `engine`, the one task that turns the waiting calls
//! into a round of the `store`. `delivery` holds the rules that both stores follow.

mod dead_letters;
mod delivery;
mod engine;
mod error;
mod grpc;
mod message;
pub mod program;
mod redis;
mod sqlite;
mod store;
mod telemetry;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use threadle_proto::Problem;
use threadle_proto::pb::message_bus_server::{MessageBusServer, SERVICE_NAME};
use threadle_service::{Host, Mode, Router, roomy};
use tokio::sync::watch;

use self::store::Store;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Bus {
    host: Host,
    store: Arc<dyn Store>,
    /// Held while this process has the SQLite file locked for writing.
    writing: Arc<Mutex<()>>,
}

impl Bus {
    /// Opens nothing and starts nothing: the first call does.
    pub fn new(host: &Host) -> Self {
        let (config, writing) = (&host.config, Arc::default());
        let store: Arc<dyn Store> = match &config.bus.redis {
            Some(server) => Arc::new(redis::Redis::new(server.clone())),
            None => Arc::new(sqlite::Sqlite::new(&config.data, Arc::clone(&writing))),
        };
        Self { host: host.clone(), store, writing }
    }

    /// `MessageBus`. On a server that uses Redis, its health follows [`Bus::check`].
    pub fn router(&self) -> Router {
        telemetry::declare(&self.store);
        let service = grpc::Service::new(&self.host, Arc::clone(&self.store));
        let router = Router::default().with(roomy!(MessageBusServer::new(service)));
        if self.host.mode == Mode::Command || self.host.config.bus.redis.is_none() {
            return router;
        }
        let (ready, readiness) = watch::channel(false);
        self.host.spawn(keep_checking(Arc::clone(&self.store), ready));
        router.with_readiness(SERVICE_NAME, readiness)
    }

    /// Succeeds if the store can be reached, and would keep what it is given.
    pub async fn check(&self) -> Result<(), Problem> {
        Ok(self.store.check().await?)
    }

    /// Runs `pause` at a moment when this process holds no lock that others need.
    pub fn between_writes(&self, pause: impl FnOnce()) {
        let _writing = self.writing.lock();
        pause();
    }

    /// Lets go of the store. The last process to close SQLite folds its log into the database.
    pub fn close(&self) {
        self.store.close();
    }
}

async fn keep_checking(store: Arc<dyn Store>, ready: watch::Sender<bool>) {
    let mut logged = None;
    loop {
        let fault = store.check().await.err().map(Problem::from);
        ready.send_replace(fault.is_none());
        if let Some(fault) = fault.as_ref().filter(|_| logged != fault) {
            tracing::error!(hint = fault.hint, "the bus is not serving: {fault}");
        }
        logged = fault;
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}
