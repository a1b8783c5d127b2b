//! The thread service: workflows, and the threads that run them.
//!
//! A thread is one ref in the ledger. Whoever holds it advances it, one commit for each step, and
//! a holder that has been replaced can no longer write.

mod access;
mod ask;
mod btw;
mod catalog;
mod chores;
mod control;
mod create;
mod delete;
mod error;
mod follow;
mod git;
mod grpc;
mod labelled;
mod list;
mod notify;
mod permissions;
mod place;
mod plans;
pub mod program;
mod prompt;
mod receipt;
mod retention;
mod rules;
mod runner;
mod status;
mod stored;
mod submit;
mod telemetry;
mod view;

use std::sync::{Arc, OnceLock};

use threadle_proto::pb;
use threadle_proto::pb::agent_gateway_client::AgentGatewayClient;
use threadle_proto::pb::message_bus_client::MessageBusClient;
use threadle_proto::pb::session_service_client::SessionServiceClient;
use threadle_proto::pb::status_service_server::StatusServiceServer;
use threadle_proto::pb::step_service_client::StepServiceClient;
use threadle_proto::pb::thread_service_server::ThreadServiceServer;
use threadle_service::{Host, Ledger, Mode, Mux, Router, Transport, roomy};

/// What every thread in this process shares.
struct Threads {
    host: Host,
    /// For calls that somebody waits for. Whoever takes a claim uses `patient`.
    ledger: Ledger,
    patient: Ledger,
    steps: StepServiceClient<Transport>,
    gateway: AgentGatewayClient<Transport>,
    sessions: SessionServiceClient<Transport>,
    bus: MessageBusClient<Transport>,
    turns: Mux<pb::RunTurnRequest, pb::RunTurnResponse>,
    catalog: catalog::Catalog,
    workspace: threadle_service::Workspace,
    /// The project of each directory whose work has none recorded.
    projects: OnceLock<quick_cache::sync::Cache<String, String>>,
}

/// `ThreadService`, `PlanService` and `StatusService`, on the services that the transports reach. A
/// server also begins to take over the runs that were submitted to any server.
pub fn router(
    host: &Host,
    step: Transport,
    gateway: Transport,
    bus: Transport,
) -> anyhow::Result<Router> {
    let ledger = Ledger::new(host, step.clone());
    let access = access::router(host, &ledger, step.clone());
    telemetry::declare();
    threadle_status::hide_variables(host.config.key_variables());
    let sessions = SessionServiceClient::new(gateway.clone());
    let gateway = roomy!(AgentGatewayClient::new(gateway));
    let client = gateway.clone();
    let turns = Mux::new(&host.stopped, move |requests| {
        let mut client = client.clone();
        Box::pin(async move { client.run_turn(requests).await })
    });
    let threads = Arc::new(Threads {
        host: host.clone(),
        patient: ledger.patient(),
        steps: roomy!(StepServiceClient::new(step)),
        gateway,
        sessions,
        bus: MessageBusClient::new(bus.clone()),
        turns,
        catalog: catalog::Catalog::new(&host.config, &ledger),
        workspace: threadle_service::Workspace::new(host)?,
        projects: OnceLock::new(),
        ledger,
    });
    if host.mode == Mode::Server {
        host.spawn(runner::take_over(Arc::clone(&threads)));
        host.spawn(chores::take_over(Arc::clone(&threads)));
    }
    Ok(plans::router(&threads, bus)
        .with(roomy!(StatusServiceServer::new(status::Service(Arc::clone(&threads)))))
        .merge(access)
        .with(roomy!(ThreadServiceServer::new(grpc::Service(threads)))))
}
