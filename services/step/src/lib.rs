//! The step service: the content-addressed store, and the ledger that holds all other state.

mod error;
mod feed;
mod grpc;
mod history;
mod markdown;
mod metrics;
mod sqlite;
mod store;

use std::sync::Arc;

pub use error::StoreError;
pub use sqlite::Sqlite;
pub use store::{Backlog, Claimed, Presence, Store};
use threadle_proto::Problem;
use threadle_proto::pb::ledger_server::LedgerServer;
use threadle_proto::pb::step_service_server::StepServiceServer;
use threadle_service::{Host, Router, roomy};

/// Opens the store in the data folder, creating it if need be.
pub fn open(host: &Host) -> Result<Arc<Sqlite>, Problem> {
    Ok(Arc::new(Sqlite::open(&host.config.data)?))
}

/// `Ledger` and `StepService`, on one store.
pub fn router(store: Arc<dyn Store>) -> Router {
    metrics::declare(&store);
    Router::default()
        .with(roomy!(LedgerServer::new(grpc::LedgerService(Arc::clone(&store)))))
        .with(StepServiceServer::new(grpc::Steps(history::History(store))))
}
