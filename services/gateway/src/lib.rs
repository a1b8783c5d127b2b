//! The agent gateway: takes agents' turns, and keeps the forks in which questions are answered.
//!
//! It keeps nothing that it cannot reload from the ledger, and does not know what a thread is.

mod adapter;
mod ask;
mod close;
mod conversation;
mod grpc;
mod history;
mod line;
mod live;
mod outcome;
mod stored;
mod turn;
mod workers;

use std::sync::Arc;

use threadle_model::Models;
use threadle_proto::pb::agent_gateway_server::AgentGatewayServer;
use threadle_service::{Host, Ledger, Router, Transport, roomy};

/// What every turn in this process shares.
struct Gateway {
    host: Host,
    /// It never gives up, because turns hold claims.
    ledger: Ledger,
    models: Models,
    history: history::History,
    schemas: conversation::Schemas,
    workers: workers::Pool,
}

/// `AgentGateway`, on the ledger that `step` reaches.
pub fn router(host: &Host, step: Transport) -> Router {
    let ledger = Ledger::new(host, step).patient();
    let gateway = Gateway {
        host: host.clone(),
        history: history::History::new(&ledger),
        ledger,
        models: Models::new(),
        schemas: conversation::Schemas::default(),
        workers: workers::Pool::default(),
    };
    Router::default().with(roomy!(AgentGatewayServer::new(grpc::Service(Arc::new(gateway)))))
}
