//! The sections that describe a deployment: `[server]`, `[services]` and `[telemetry]`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::table::{Result, Table};
use crate::value::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub listen: Option<SocketAddr>,
    /// The folder inside which a remote caller's working directory must lie.
    pub workspace: Option<PathBuf>,
    /// More folders in which threads may work.
    pub roots: Vec<PathBuf>,
    pub tls: Option<Tls>,
    /// A service mesh provides TLS.
    pub mesh: bool,
    /// How long a stopping server waits for work in flight.
    pub grace: Duration,
    /// A worker that is silent for three of these is dead.
    pub worker_heartbeat: Duration,
    /// How long it is remembered which token made a change.
    pub keep_changes: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// The authority that must have signed every client's certificate.
    pub client_ca: Option<PathBuf>,
}

/// Where binaries that run apart find each other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Services {
    pub step: String,
    pub gateway: String,
    pub bus: String,
    /// Where a gateway's tools reach the thread service.
    pub thread: String,
    /// The certificate authority that signed the services' certificates.
    pub ca: Option<PathBuf>,
    /// The certificate and the key to show to a server that asks for them.
    pub identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Telemetry {
    pub otlp_endpoint: Option<String>,
    /// Spans hold each turn's prompt and reply.
    pub record_text: bool,
}

impl Server {
    pub(crate) fn read(table: Table<'_>) -> Result<Self> {
        let keys = [
            "listen",
            "workspace",
            "roots",
            "tls",
            "mesh",
            "grace",
            "worker_heartbeat",
            "keep_changes",
        ];
        let table = table.only(&keys)?;
        let listen = table.get("listen", |value| {
            value.expect(value.decode(), "an IP address and a port, such as \"127.0.0.1:7460\"")
        })?;
        let heartbeat = table.get("worker_heartbeat", Value::duration)?;
        Ok(Self {
            listen,
            workspace: table.get("workspace", Value::path)?,
            roots: table.get("roots", |roots| roots.list(Value::path))?.unwrap_or_default(),
            tls: table.get("tls", |tls| Tls::read(tls.table()?))?,
            mesh: table.get("mesh", Value::boolean)?.unwrap_or(false),
            grace: table.get("grace", Value::duration_or_zero)?.unwrap_or(Duration::from_secs(20)),
            keep_changes: table
                .get("keep_changes", Value::duration)?
                .unwrap_or(Duration::from_hours(90 * 24)),
            worker_heartbeat: heartbeat.unwrap_or(Duration::from_secs(5)),
        })
    }
}

impl Tls {
    fn read(table: Table<'_>) -> Result<Self> {
        let table = table.only(&["cert", "key", "client_ca"])?;
        Ok(Self {
            cert: table.require("cert", Value::path)?,
            key: table.require("key", Value::path)?,
            client_ca: table.get("client_ca", Value::path)?,
        })
    }
}

impl Services {
    pub(crate) fn read(table: Table<'_>) -> Result<Self> {
        let table = table.only(&["step", "gateway", "bus", "thread", "ca", "cert", "key"])?;
        let identity = match (table.get("cert", Value::path)?, table.get("key", Value::path)?) {
            (None, None) => None,
            _ => Some((table.require("cert", Value::path)?, table.require("key", Value::path)?)),
        };
        let loopback = |port: u16| format!("http://127.0.0.1:{port}");
        Ok(Self {
            step: table.get("step", Value::urls)?.unwrap_or_else(|| loopback(7462)),
            gateway: table.get("gateway", Value::urls)?.unwrap_or_else(|| loopback(7463)),
            bus: table.get("bus", Value::urls)?.unwrap_or_else(|| loopback(7464)),
            thread: table.get("thread", Value::urls)?.unwrap_or_else(|| loopback(7460)),
            ca: table.get("ca", Value::path)?,
            identity,
        })
    }
}

impl Telemetry {
    pub(crate) fn read(table: Table<'_>) -> Result<Self> {
        let table = table.only(&["otlp_endpoint", "record_text"])?;
        Ok(Self {
            otlp_endpoint: table.get("otlp_endpoint", Value::url)?,
            record_text: table.get("record_text", Value::boolean)?.unwrap_or(false),
        })
    }
}
