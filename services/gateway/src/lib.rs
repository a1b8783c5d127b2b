//! The agent gateway: takes agents' turns, and keeps chats, forks and questions to humans.
//!
//! It keeps nothing that it cannot reload from the ledger, and does not know what a thread is.

mod adapter;
mod ask;
mod btw;
mod bus;
mod chat;
mod check;
mod close;
mod coding;
mod context;
mod conversation;
mod duty;
mod extension;
mod grpc;
mod history;
mod journal;
mod line;
mod live;
mod operate;
mod outcome;
pub mod program;
mod question;
mod stored;
mod telemetry;
mod throttle;
mod tools;
mod turn;
mod workers;

use std::sync::Arc;

pub use bus::bus_tools;
pub use extension::{Extension, Extensions, Incoming, ToolUser};
pub use operate::operating_tools;
use threadle_model::Models;
use threadle_proto::pb::agent_gateway_server::AgentGatewayServer;
use threadle_proto::pb::session_service_server::SessionServiceServer;
use threadle_service::{Host, Ledger, Mode, Router, Transport, roomy};
use threadle_tools::Toolbox;

/// What every turn in this process shares.
struct Gateway {
    host: Host,
    /// It never gives up, because turns hold claims.
    ledger: Ledger,
    models: Models,
    metrics: Option<telemetry::Metrics>,
    history: history::History,
    schemas: conversation::Schemas,
    workers: workers::Pool,
    gates: throttle::Gates,
    coding: Arc<coding::Pools>,
    toolbox: Toolbox,
    extensions: Extensions,
    rooms: chat::Rooms,
}

/// `AgentGateway` and `SessionService`, on the ledger that `step` reaches.
/// `extensions` are more tools for the config to grant.
///
/// A server also begins to close the chats whose time is up, and to take over the turns of servers
/// that are gone.
pub fn router(host: &Host, step: Transport, extensions: Extensions) -> Router {
    threadle_status::hide_variables(host.config.key_variables());
    let ledger = Ledger::new(host, step).patient();
    let gateway = Gateway {
        host: host.clone(),
        history: history::History::new(&ledger),
        ledger,
        models: Models::new(),
        metrics: telemetry::Metrics::declare(&host.config),
        schemas: conversation::Schemas::default(),
        workers: workers::Pool::default(),
        gates: throttle::Gates::default(),
        coding: Arc::new(coding::Pools::new(&host.config.acp)),
        toolbox: Toolbox::new(&host.config),
        extensions,
        rooms: chat::Rooms::default(),
    };
    let gateway = Arc::new(gateway);
    if host.mode == Mode::Server {
        host.spawn(Arc::clone(&gateway).close_expired());
        host.spawn(Arc::clone(&gateway).take_over_chats());
        host.spawn(Arc::clone(&gateway).keep_deleting_expired_forks());
    }
    Router::default()
        .with(roomy!(SessionServiceServer::new(chat::Service(Arc::clone(&gateway)))))
        .with(roomy!(AgentGatewayServer::new(grpc::Service(gateway))))
}
