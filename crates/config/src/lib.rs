//! Threadle's config file: the only place where agents, commands and keys are granted.
//!
//! A [`Config`] that loaded is whole: every key is known and every name in it resolves. It holds
//! the names of environment variables, never their values. Each section has a `read` function,
//! which [`Config::parse`] calls.

mod acp;
mod agent;
mod bus;
mod console;
mod error;
mod guarded;
mod limits;
mod mcp;
mod notify;
mod provider;
mod retry;
mod roster;
mod server;
mod session;
mod status;
mod store;
mod table;
mod throttle;
mod token;
mod tools;
mod value;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use acp::{Acp, AcpLimits, KnownAgent, Permissions};
pub use agent::{Agent, AgentKind, Command, Llm};
pub use bus::{Bus, Redis};
pub use console::Console;
pub use error::{AgentError, ConfigError};
pub use limits::Limits;
pub use mcp::{McpServer, McpTransport};
pub use notify::Notify;
pub use provider::{Api, Provider};
pub use retry::Retry;
pub use roster::REHEARSAL;
use roster::Roster;
pub use server::{Server, Services, Telemetry, Tls};
pub use session::{Btw, Session};
pub use status::{OVERSEE, STEER, Status};
pub use store::{Postgres, PostgresUrl, Store};
use table::{Source, Table};
pub use throttle::Throttle;
pub use token::{Scope, Token};
pub use tools::{Grant, Selection, Tools};

const SECTIONS: &[&str] = &[
    "default_agent",
    "providers",
    "mcp",
    "agents",
    "acp",
    "workflows",
    "limits",
    "session",
    "btw",
    "status",
    "server",
    "console",
    "services",
    "store",
    "bus",
    "notify",
    "telemetry",
    "tokens",
];

#[derive(Clone, Debug)]
pub struct Config {
    /// The data folder, absolute. It may not exist yet.
    pub data: PathBuf,
    /// The config file, absolute. It may not exist.
    pub file: PathBuf,
    pub default_agent: Option<String>,
    pub limits: Limits,
    pub session: Session,
    pub btw: Btw,
    pub status: Status,
    pub acp: AcpLimits,
    pub server: Server,
    pub console: Console,
    pub services: Services,
    pub store: Store,
    pub bus: Bus,
    pub notify: Notify,
    pub telemetry: Telemetry,
    pub tokens: Vec<Token>,
    roster: Roster,
}

impl Config {
    /// Reads the config file. `None` stands for the user's own config file or data folder.
    ///
    /// A missing default file is an empty config; a missing named file is an error.
    pub fn load(file: Option<&Path>, data: Option<&Path>) -> Result<Self, ConfigError> {
        let (path, data) = places(file, data)?;
        let text = match std::fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) if error.kind() == ErrorKind::NotFound && file.is_none() => String::new(),
            Err(cause) => return Err(ConfigError::Unreadable { file: path, cause }),
        };
        Self::parse(&text, &path, data)
    }

    /// An empty config that knows where its file is, whether that is there and sound or not.
    pub fn unread(file: Option<&Path>, data: Option<&Path>) -> Result<Self, ConfigError> {
        let (path, data) = places(file, data)?;
        Self::parse("", &path, data)
    }

    /// Reads `text` as if it were the content of `file`.
    pub fn parse(text: &str, file: &Path, data: PathBuf) -> Result<Self, ConfigError> {
        let file = absolute(file)?;
        let source = Source { text, file: &file };
        let document = source.parse()?;
        let root = Table::root(&source, &document).only(SECTIONS)?;
        let limits = Limits::read(root.table("limits")?)?;
        let roster = Roster::read(&root, limits.turn_time)?;
        Ok(Self {
            data: absolute(&data)?,
            default_agent: root.get("default_agent", |name| roster.reference(name))?,
            limits,
            session: Session::read(root.table("session")?)?,
            btw: Btw::read(root.table("btw")?)?,
            status: Status::read(root.table("status")?, &roster)?,
            acp: AcpLimits::read(root.table("acp")?)?,
            server: Server::read(root.table("server")?)?,
            console: Console::read(root.table("console")?)?,
            services: Services::read(root.table("services")?)?,
            store: Store::read(root.table("store")?)?,
            bus: Bus::read(root.table("bus")?)?,
            notify: Notify::read(root.table("notify")?)?,
            telemetry: Telemetry::read(root.table("telemetry")?)?,
            tokens: Token::read_all(root.table("tokens")?)?,
            roster,
            file: file.clone(),
        })
    }

    /// Finds an agent: a configured name, else `rehearsal`, else the most specific worker
    /// pattern, else a known coding agent, else `PROVIDER/MODEL` with default settings.
    pub fn agent(&self, name: &str) -> Result<Arc<Agent>, AgentError> {
        self.roster.agent(name)
    }

    /// Every agent under its name, or its pattern of names.
    pub fn agents(&self) -> impl Iterator<Item = (String, &Agent)> {
        self.roster.agents()
    }

    /// The default agent and those that are bound to roles, each as often as it is named.
    pub fn agents_in_use(&self) -> impl Iterator<Item = &str> {
        self.default_agent.as_deref().into_iter().chain(self.roster.bound())
    }

    /// The name or pattern under which [`Config::agents`] lists an agent.
    pub fn entry_of(&self, agent: &str) -> Option<String> {
        self.roster.entry_of(agent)
    }

    /// Names the agent for a role: the one chosen, else the role's binding, else the default.
    pub fn agent_for<'a>(
        &'a self,
        chosen: Option<&'a str>,
        workflow: &str,
        role: &str,
    ) -> Result<&'a str, AgentError> {
        chosen
            .or_else(|| self.roster.binding(workflow, role))
            .or(self.default_agent.as_deref())
            .ok_or_else(|| AgentError::NotChosen {
                role: role.to_owned(),
                file: self.file.clone(),
                choices: self.roster.choices(),
            })
    }
}

fn places(file: Option<&Path>, data: Option<&Path>) -> Result<(PathBuf, PathBuf), ConfigError> {
    let file = given_or(file, dirs::config_dir(), "threadle/config.toml", "--config")?;
    Ok((file, given_or(data, dirs::data_dir(), "threadle", "--data")?))
}

fn given_or(
    given: Option<&Path>,
    user_folder: Option<PathBuf>,
    name: &str,
    flag: &'static str,
) -> Result<PathBuf, ConfigError> {
    // A relative HOME would let the current directory supply the config.
    let default = user_folder.filter(|folder| folder.is_absolute()).map(|folder| folder.join(name));
    absolute(given.or(default.as_deref()).ok_or(ConfigError::NoHome { flag })?)
}

fn absolute(path: &Path) -> Result<PathBuf, ConfigError> {
    std::path::absolute(path).map_err(|cause| ConfigError::BadPath { path: path.to_owned(), cause })
}
