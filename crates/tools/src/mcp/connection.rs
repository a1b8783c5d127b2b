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
    JsonObject, ProtocolVersion, Tool,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext,
    RunningService,
};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};
use rmcp::{ClientHandler, RoleClient, ServiceError};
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

type Client = RunningService<RoleClient, Listener>;

/// Notes that the server's tools are not those that were last listed.
#[derive(Clone, Default)]
pub struct Listener(Arc<AtomicBool>);

/// Why a session did not begin.
struct Failure {
    text: String,
    /// The server is there, and answered the handshake with an error.
    is_refusal: bool,
}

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

impl Listener {
    pub fn note_change(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn take_change(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let threadle = Implementation::new("threadle", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), threadle)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note_change();
    }
}

impl From<String> for Failure {
    fn from(text: String) -> Self {
        Self { text, is_refusal: false }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        let is_refusal = matches!(error, ClientInitializeError::JsonRpcError(_));
        let text = match error {
            ClientInitializeError::TransportError { error, .. } => cause(error),
            other => other.to_string(),
        };
        Self { text, is_refusal }
    }
}

/// Why a message was not sent, without the address's query, which may hold a key.
fn cause(failure: DynamicTransportError) -> String {
    match failure.error.downcast::<StreamableHttpError<reqwest::Error>>().map(|error| *error) {
        Ok(StreamableHttpError::Client(error)) => threadle_model::causes(error),
        Ok(other) => other.to_string(),
        Err(other) => other.to_string(),
    }
}

fn described(error: ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => error.message.into_owned(),
        ServiceError::TransportSend(error) => cause(error),
        other => other.to_string(),
    }
}

impl Connection {
    pub async fn open(config: &McpServer, listener: &Listener) -> Result<Self, String> {
        let begin = async |mode| match &config.transport {
            McpTransport::Stdio { command, pass_env, folder } => {
                start(command, pass_env, folder, listener.clone(), mode).await
            }
            McpTransport::Http { url, token_env } => {
                Ok((reach(url, token_env.as_deref(), listener.clone(), mode).await?, None))
            }
        };
        // `initialize` is gone from the newest version of the protocol, but comes first here, since
        // older servers may not answer anything else before it.
        let (client, _process) = in_time(async {
            match begin(ClientLifecycleMode::Initialize).await {
                Err(Failure { text, is_refusal: true }) => {
                    let preferred_versions = vec![ProtocolVersion::LATEST];
                    begin(ClientLifecycleMode::Discover { preferred_versions }).await.or(Err(text))
                }
                begun => begun.map_err(|failure| failure.text),
            }
        })
        .await?;
        let used = Mutex::new(Instant::now());
        Ok(Self { client, broken: AtomicBool::new(false), used, _process })
    }

    /// Every page of them, in order of name.
    pub async fn tools(&self) -> Result<Vec<Tool>, String> {
        let listed = async { self.client.list_all_tools().await.map_err(described) };
        let mut tools = in_time(listed).await?;
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        tools.dedup_by(|a, b| a.name == b.name);
        Ok(tools)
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
            Err(error @ (ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
                self.broken.store(true, Ordering::Relaxed);
                let error = described(error);
                Err(format!(
                    "the connection was lost, so the call may or may not have run: {error}"
                ))
            }
            Err(error) => Err(described(error)),
        }
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let late = |_| format!("it did not answer in {}", format_duration(START_TIMEOUT));
    timeout(START_TIMEOUT, work).await.map_err(late)?
}

async fn start(
    words: &[String],
    pass_env: &[String],
    folder: &Path,
    listener: Listener,
    mode: ClientLifecycleMode,
) -> Result<(Client, Option<Process>), Failure> {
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
    match listener.serve_with_lifecycle(transport, mode).await.map_err(Failure::from) {
        Ok(client) => Ok((client, Some(Process { _group, _watcher }))),
        Err(failure) => {
            let _ = timeout(LAST_WORDS, &mut _watcher).await;
            let text = format!("{}\n{}", failure.text, errors.text()).trim_end().to_owned();
            Err(Failure { text, ..failure })
        }
    }
}

async fn reach(
    url: &str,
    token_env: Option<&str>,
    listener: Listener,
    mode: ClientLifecycleMode,
) -> Result<Client, Failure> {
    let mut config = StreamableHttpClientTransportConfig::with_uri(url);
    if let Some(variable) = token_env {
        config = match std::env::var(variable).unwrap_or_default().trim() {
            "" => return Err(format!("the environment variable {variable} is not set").into()),
            token => config.auth_header(token),
        };
    }
    let http = threadle_model::http_client(url).map_err(|error| error.to_string())?;
    let transport = StreamableHttpClientTransport::with_client(http, config);
    Ok(listener.serve_with_lifecycle(transport, mode).await?)
}
