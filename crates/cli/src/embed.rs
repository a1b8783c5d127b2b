//! All the services in one process, with their clients wired straight to their servers.

use std::net::SocketAddr;
use std::sync::Arc;

use nix::sys::signal::{Signal, raise};
use threadle_bus::Bus;
use threadle_config::Config;
use threadle_console::{HttpOptions, Listener};
use threadle_service::telemetry::Telemetry;
use threadle_service::{Host, Mode, Router, ServeOptions, Transport, changes};
use threadle_step::Store;
use tokio::signal::unix::{SignalKind, signal};

use crate::output::Output;

const NAME: &str = "threadle";
const DEFAULT_ADDRESS: ([u8; 4], u16) = ([127, 0, 0, 1], 7460);

/// The services as a short-lived replica, which runs only what its command asks for.
pub struct Embedded {
    host: Host,
    store: Arc<Stores>,
    telemetry: Telemetry,
    transport: Transport,
}

struct Stores {
    ledger: Arc<dyn Store>,
    bus: Bus,
}

impl Stores {
    async fn close(&self) {
        self.ledger.close().await;
        self.bus.close();
    }
}

impl Embedded {
    pub async fn start(config: Arc<Config>, out: Output) -> anyhow::Result<Self> {
        let host = Host::new(config, Mode::Command);
        let telemetry = Telemetry::start_at(NAME, &host.config, out.log_level())?;
        let (router, store) = wire(&host).await?;
        let transport = changes::by_local_user(&host, router.transport());
        Ok(Self { host, store, telemetry, transport })
    }

    pub fn transport(&self) -> Transport {
        self.transport.clone()
    }

    /// Delivers pending notifications, closes the store and flushes traces.
    pub async fn finish(self) {
        self.host.shut_down().await;
        self.store.close().await;
        self.telemetry.flush().await;
    }
}

pub async fn serve(config: Config, options: ServeOptions, http: HttpOptions) -> anyhow::Result<()> {
    let address =
        options.listen.or(config.server.listen).unwrap_or(SocketAddr::from(DEFAULT_ADDRESS));
    let console = Listener::bind_beside_services(&config, &http)?;
    let (host, mut opened) = (Host::new(Arc::new(config), Mode::Server), None);
    let start = async |host: &Host| {
        let (router, store) = wire(host).await?;
        opened = Some(store);
        Ok(router)
    };
    let then = |services| console.serve(&host, services, &address.to_string());
    let served = threadle_service::serve(NAME, &host, address, options.metrics, start, then).await;
    if let Some(store) = opened {
        store.close().await;
    }
    served
}

async fn wire(host: &Host) -> anyhow::Result<(Router, Arc<Stores>)> {
    let store = Arc::new(Stores { ledger: threadle_step::open(host).await?, bus: Bus::new(host) });
    defer_ctrl_z(host, Arc::clone(&store))?;
    let step = threadle_step::router(store.ledger.clone());
    let bus = store.bus.router();
    let (front, connect_front) = Router::ahead();
    let mut extensions = threadle_gateway::operating_tools(&front);
    extensions.insert("bus", threadle_gateway::bus_tools(bus.transport()));
    let gateway = threadle_gateway::router(host, step.transport(), extensions);
    let thread =
        threadle_thread::router(host, step.transport(), gateway.transport(), bus.transport())?;
    let router = step.merge(gateway).merge(thread).merge(bus);
    connect_front(&router);
    Ok((router, store))
}

/// A process that was stopped in the middle of a commit would lock every other out of the store.
fn defer_ctrl_z(host: &Host, store: Arc<Stores>) -> anyhow::Result<()> {
    let mut requests = signal(SignalKind::from_raw(Signal::SIGTSTP as i32))?;
    host.spawn(async move {
        while requests.recv().await.is_some() {
            // Sent to the process, the signal could reach another OS thread after this one has
            // let the writer go on.
            let stop = || _ = raise(Signal::SIGSTOP);
            store.ledger.between_writes(&|| store.bus.between_writes(stop));
        }
    });
    Ok(())
}
