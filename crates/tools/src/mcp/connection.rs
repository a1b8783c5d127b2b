//! One session with an MCP server. Dropping it kills the server's process group, if it has one.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use humantime::format_duration;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, Implementation,
    JsonObject, Tool,
};
use rmcp::service::RunningService;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError, ServiceExt};
use threadle_config::{McpServer, McpTransport};
use threadle_service::process::{self, Group};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::clip::Clip;

/// Long enough for `npx` or `uvx` to fetch a server.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a server that failed gets to finish saying why.
const LAST_WORDS: Duration = Duration::from_secs(1);
const ERROR_BYTES: usize = 2000;

type Client = RunningService<RoleClient, ClientConfig>;

pub struct Connection {
    client: Client,
    broken: AtomicBool,
    used: Mutex<Instant>,
    _process: Option<Process>,
}

struct Process {
    _group: Group,
    /// Reads its standard error, and reaps it.
    _watcher: AbortOnDropHandle<()>,
}

impl Connection {
    pub async fn open(config: &McpServer) -> Result<(Self, Vec<Tool>), String> {
        let open = async {
            let (client, _process) = match &config.transport {
                McpTransport::Stdio { command, pass_env, folder } => {
                    start(command, pass_env, folder).await.map(|(client, it)| (client, Some(it)))?
                }
                McpTransport::Http { url, token_env } => {
                    (reach(url, token_env.as_deref()).await?, None)
                }
            };
            let tools = client.list_all_tools().await.map_err(|error| error.to_string())?;
            let used = Mutex::new(Instant::now());
            Ok((Self { client, broken: AtomicBool::new(false), used, _process }, tools))
        };
        let late = |_| format!("it did not answer in {}", format_duration(START_TIMEOUT));
        timeout(START_TIMEOUT, open).await.map_err(late)?
    }

    pub fn is_alive(&self) -> bool {
        !self.broken.load(Ordering::Relaxed) && !self.client.is_transport_closed()
    }

    /// Returns once no call has been running for `idle`.
    pub async fn keep(self: Arc<Self>, idle: Duration) {
        loop {
            let mut used = *self.used.lock();
            if Arc::strong_count(&self) > 1 {
                used = Instant::now();
            } else if used.elapsed() >= idle {
                return;
            }
            tokio::time::sleep_until(used + idle).await;
        }
    }

    /// Dropping the call, or its timeout, tells the server to cancel it.
    pub async fn call(
        &self,
        name: &str,
        arguments: JsonObject,
        limit: Duration,
    ) -> Result<CallToolResult, String> {
        let request = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        let result = timeout(limit, self.client.call_tool(request)).await;
        *self.used.lock() = Instant::now();
        match result.map_err(|_| format!("no answer in {}", format_duration(limit)))? {
            Ok(result) => Ok(result),
            Err(ServiceError::McpError(error)) => Err(error.message.into_owned()),
            Err(error @ (ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
                self.broken.store(true, Ordering::Relaxed);
                Err(format!(
                    "the connection was lost, so the call may or may not have run: {error}"
                ))
            }
            Err(error) => Err(error.to_string()),
        }
    }
}

fn introduction() -> ClientConfig {
    let threadle = Implementation::new("threadle", env!("CARGO_PKG_VERSION"));
    ClientConfig::new(ClientCapabilities::default(), threadle)
}

async fn start(
    words: &[String],
    pass_env: &[String],
    folder: &Path,
) -> Result<(Client, Process), String> {
    let failed = |error| format!("cannot run {}: {error}", words[0]);
    let mut command = process::command(words, pass_env);
    command.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let _group = Group::new().map_err(failed)?;
    let mut child = _group.spawn(&mut command).map_err(failed)?;
    let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
    let (transport, stderr) = pipes.expect("all three were piped");

    let errors = Arc::new(Clip::new(ERROR_BYTES));
    let clip = Arc::clone(&errors);
    let mut _watcher = AbortOnDropHandle::new(tokio::spawn(async move {
        let _ = tokio::join!(clip.drain(stderr), child.wait());
    }));
    match introduction().serve(transport).await {
        Ok(client) => Ok((client, Process { _group, _watcher })),
        Err(error) => {
            let _ = timeout(LAST_WORDS, &mut _watcher).await;
            Err(format!("{error}\n{}", errors.text()).trim_end().to_owned())
        }
    }
}

async fn reach(url: &str, token_env: Option<&str>) -> Result<Client, String> {
    let mut config = StreamableHttpClientTransportConfig::with_uri(url);
    if let Some(variable) = token_env {
        config = match std::env::var(variable).unwrap_or_default().trim() {
            "" => return Err(format!("the environment variable {variable} is not set")),
            token => config.auth_header(token),
        };
    }
    let http = threadle_model::http_client(url).map_err(|error| error.to_string())?;
    let transport = StreamableHttpClientTransport::with_client(http, config);
    introduction().serve(transport).await.map_err(|error| error.to_string())
}
