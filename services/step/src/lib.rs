//! The step service: the content-addressed store, and the ledger that holds all other state.

mod backup;
mod collect;
mod error;
mod feed;
mod grpc;
mod history;
mod markdown;
mod metrics;
mod packed;
mod postgres;
mod prepared;
pub mod program;
mod sqlite;
mod store;
mod verify;

use std::sync::Arc;

pub use backup::{BACKUP_NAME, Restoring, backup, restore};
pub use collect::collect;
pub use error::StoreError;
pub use postgres::Postgres;
pub use sqlite::Sqlite;
pub use store::{Backlog, Claimed, Collector, Presence, Store};
use threadle_proto::Problem;
use threadle_proto::pb::ledger_server::{self, LedgerServer};
use threadle_proto::pb::step_service_server::{self, StepServiceServer};
use threadle_service::{Host, Router, roomy};

/// Opens the store that the config chooses, creating it if need be.
pub async fn open(host: &Host) -> Result<Arc<dyn Store>, Problem> {
    Ok(match &host.config.store.postgres {
        Some(server) => Arc::new(Box::pin(Postgres::open(host, server)).await?),
        None => Arc::new(Sqlite::open(&host.config.data)?),
    })
}

/// `Ledger` and `StepService`, on one store.
pub fn router(store: Arc<dyn Store>) -> Router {
    metrics::declare(&store);
    let readiness = store.readiness();
    let router = Router::default()
        .with(roomy!(LedgerServer::new(grpc::LedgerService(Arc::clone(&store)))))
        .with(StepServiceServer::new(grpc::Steps(history::History(store))));
    let Some(ready) = readiness else { return router };
    router
        .with_readiness(ledger_server::SERVICE_NAME, ready.clone())
        .with_readiness(step_service_server::SERVICE_NAME, ready)
}
