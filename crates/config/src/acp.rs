//! `kind = "acp"`, a coding agent, and `[acp]`, what all of them share.

mod known;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use known::KnownAgent;

use crate::mcp::McpServers;
use crate::table::{Result, Table};
use crate::value::Value;
use crate::{McpServer, Retry};

pub(crate) const KEYS: &[&str] = &[
    "command",
    "pass_env",
    "permissions",
    "mode",
    "mcp",
    "state_dirs",
    "start_timeout",
    "silence_timeout",
];

/// Enough tries to outlast a usage limit that ends in the morning.
pub(crate) const RETRY: Retry =
    Retry { attempts: 100, initial: Duration::from_secs(10), max: Duration::from_secs(10 * 60) };

/// What an agent needs to reach its provider, and to find its own files.
const SHARED_VARIABLES: [&str; 10] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_FILE",
    "XDG_CACHE_HOME",
    "XDG_STATE_HOME",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acp {
    /// A program and its arguments; never empty. A program with a slash is absolute.
    pub command: Vec<String>,
    pub known: Option<KnownAgent>,
    /// It includes a known agent's own variables.
    pub pass_env: Vec<String>,
    pub permissions: Permissions,
    /// The agent's own mode to work in, in place of the one in which it asks.
    pub mode: Option<String>,
    pub mcp: Vec<Arc<McpServer>>,
    /// Where it may still write while it answers a question under Landlock.
    pub state_dirs: Vec<PathBuf>,
    /// How long it may take to start, and to open a session.
    pub start_timeout: Duration,
    /// How long it may send nothing while no tool is running.
    pub silence_timeout: Duration,
}

/// How an agent's requests for permission are answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permissions {
    Ask,
    Allow,
    Deny,
}

impl Permissions {
    pub const NAMES: [(&str, Self); 3] =
        [("ask", Self::Ask), ("allow", Self::Allow), ("deny", Self::Deny)];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.into_iter().find(|(known, _)| *known == name).map(|(_, found)| found)
    }
}

impl Acp {
    pub(crate) fn running(command: Vec<String>) -> Self {
        let known = KnownAgent::run_by(&command);
        let variables =
            known.map_or(&[][..], KnownAgent::variables).iter().chain(&SHARED_VARIABLES);
        Self {
            command,
            known,
            pass_env: variables.map(|&name| name.to_owned()).collect(),
            permissions: Permissions::Ask,
            mode: None,
            mcp: Vec::new(),
            state_dirs: Vec::new(),
            start_timeout: Duration::from_secs(2 * 60),
            silence_timeout: Duration::from_secs(15 * 60),
        }
    }

    pub(crate) fn read(table: &Table<'_>, servers: &McpServers) -> Result<Self> {
        let is_named =
            |known: &KnownAgent| table.path.strip_prefix("agents.") == Some(known.name());
        let by_name = KnownAgent::ALL.into_iter().find(is_named).map(KnownAgent::command);
        let command = table.get("command", Value::command)?.or(by_name);
        let default = Self::running(command.ok_or_else(|| table.missing("command"))?);
        let server = |name: &Value<'_>| {
            let found = servers.iter().find(|server| Some(&*server.name) == name.as_str());
            name.expect(found.cloned(), "the name of a server under `[mcp]`")
        };
        let duration = |key, default| Ok(table.get(key, Value::duration)?.unwrap_or(default));
        let more_env = table.get("pass_env", Value::env_names)?.unwrap_or_default();
        let permissions = table.get("permissions", |value| value.choice(&Permissions::NAMES))?;
        Ok(Self {
            pass_env: [default.pass_env, more_env].concat(),
            permissions: permissions.unwrap_or(default.permissions),
            mode: table.get("mode", Value::string)?,
            mcp: table.get("mcp", |names| names.list(server))?.unwrap_or_default(),
            state_dirs: table.get("state_dirs", |it| it.list(Value::path))?.unwrap_or_default(),
            start_timeout: duration("start_timeout", default.start_timeout)?,
            silence_timeout: duration("silence_timeout", default.silence_timeout)?,
            ..default
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AcpLimits {
    /// How many agents' processes one gateway may have.
    pub processes: usize,
    pub idle_timeout: Duration,
    /// How long after its last question an agent's own copy of a fork is deleted.
    pub fork_ttl: Duration,
}

impl AcpLimits {
    pub(crate) fn read(table: Table<'_>) -> Result<Self> {
        let table = table.only(&["processes", "idle_timeout", "fork_ttl"])?;
        let minutes = |count: u64| Duration::from_secs(60 * count);
        Ok(Self {
            processes: table.get("processes", |value| value.integer(1..=10_000))?.unwrap_or(8),
            idle_timeout: table.get("idle_timeout", Value::duration)?.unwrap_or(minutes(10)),
            fork_ttl: table.get("fork_ttl", Value::duration)?.unwrap_or(minutes(24 * 60)),
        })
    }
}
