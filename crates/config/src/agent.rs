//! `[agents.NAME]`: one agent. Its `kind` decides which other keys it takes.

use std::sync::Arc;
use std::time::Duration;

use crate::mcp::McpServers;
use crate::provider::Providers;
use crate::table::{Result, Table};
use crate::value::Value;
use crate::{Acp, Provider, Retry, Throttle, Tools, acp, tools};

const COMMON_KEYS: &[&str] = &["kind", "timeout", "retry", "ask_with", "concurrency", "rate"];
const LLM_KEYS: &[&str] =
    &["model", "stream", "max_tokens", "context_tokens", "temperature", "system", "params"];
const COMMAND_KEYS: &[&str] = &["command", "pass_env", "answers_questions", "idempotent"];

/// Request fields that carry the conversation or decide how the answer is read.
const RESERVED_PARAMS: &[&str] = &["model", "messages", "system", "stream", "tools"];

#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub kind: AgentKind,
    /// The longest that one turn may take.
    pub timeout: Duration,
    pub retry: Retry,
    pub throttle: Throttle,
    /// The agent that answers questions about this one's steps when it cannot itself.
    pub ask_with: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "an agent is made once, and then shared")]
pub enum AgentKind {
    Llm(Llm),
    Acp(Arc<Acp>),
    Command(Command),
    Worker,
    Rehearsal,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Llm {
    pub provider: Arc<Provider>,
    pub model: String,
    pub stream: bool,
    pub max_tokens: Option<u32>,
    /// The size of the model's context. Older turns are summarised as a session nears it.
    pub context_tokens: u32,
    pub temperature: Option<f64>,
    pub system: Option<String>,
    /// Extra fields for every request.
    pub params: serde_json::Map<String, serde_json::Value>,
    pub tools: Tools,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    /// A program and its arguments; never empty. A program with a slash is absolute.
    pub command: Vec<String>,
    pub pass_env: Vec<String>,
    /// It may be run again to answer a question about its step.
    pub answers_questions: bool,
    /// After a crash interrupted it, a server runs it again instead of suspending the thread.
    pub idempotent: bool,
}

type ReadKind = fn(&Table<'_>, &Providers, &McpServers) -> Result<AgentKind>;
type KeyGroups = &'static [&'static [&'static str]];

const KINDS: [(&str, (KeyGroups, ReadKind)); 5] = [
    (
        "llm",
        (&[LLM_KEYS, tools::KEYS], |table, providers, servers| {
            Llm::read(table, providers, servers).map(AgentKind::Llm)
        }),
    ),
    (
        "acp",
        (&[acp::KEYS], |table, _, servers| {
            Ok(AgentKind::Acp(Arc::new(Acp::read(table, servers)?)))
        }),
    ),
    ("command", (&[COMMAND_KEYS], |table, _, _| Command::read(table).map(AgentKind::Command))),
    ("worker", (&[], |_, _, _| Ok(AgentKind::Worker))),
    ("rehearsal", (&[], |_, _, _| Ok(AgentKind::Rehearsal))),
];

impl Agent {
    pub(crate) fn with_defaults(kind: AgentKind, timeout: Duration) -> Self {
        let retry = if matches!(kind, AgentKind::Acp(_)) { acp::RETRY } else { Retry::default() };
        Self { kind, timeout, retry, throttle: Throttle::default(), ask_with: None }
    }

    pub(crate) fn read(
        table: Table<'_>,
        providers: &Providers,
        servers: &McpServers,
        turn_time: Duration,
    ) -> Result<Self> {
        let Some((keys, read_kind)) = table.get("kind", |kind| kind.choice(&KINDS))? else {
            // A misspelt `kind` is better reported as that than as a missing one.
            return Err(table
                .only(&[COMMON_KEYS, LLM_KEYS, tools::KEYS, COMMAND_KEYS, acp::KEYS].concat())?
                .missing("kind"));
        };
        let table = table.only(&[COMMON_KEYS, &keys.concat()].concat())?;
        let default = Self::with_defaults(read_kind(&table, providers, servers)?, turn_time);
        Ok(Self {
            kind: default.kind,
            timeout: table.get("timeout", Value::duration)?.unwrap_or(turn_time),
            retry: Retry::read(table.table("retry")?, default.retry)?,
            throttle: Throttle::read(&table)?,
            ask_with: table.get("ask_with", Value::string)?,
        })
    }
}

impl Llm {
    /// The model that `PROVIDER/MODEL` names, with default settings.
    pub(crate) fn named(name: &str, providers: &Providers) -> Option<Self> {
        let (provider, model) = providers.split(name)?;
        Some(Self {
            provider: Arc::clone(provider),
            model: model.to_owned(),
            stream: provider.stream,
            max_tokens: None,
            context_tokens: 128_000,
            temperature: None,
            system: None,
            params: serde_json::Map::new(),
            tools: Tools::default(),
        })
    }

    fn read(table: &Table<'_>, providers: &Providers, servers: &McpServers) -> Result<Self> {
        let default = table.require("model", |model| {
            let names = providers.names().join(", ");
            let what = format!("PROVIDER/MODEL, where PROVIDER is one of {names}");
            model.expect(Self::named(&model.string()?, providers), what)
        })?;
        let temperature = table.get("temperature", |value| {
            let number = value.decode().filter(|number| (0.0..=2.0).contains(number));
            value.expect(number, "a number from 0 to 2")
        })?;
        Ok(Self {
            stream: table.get("stream", Value::boolean)?.unwrap_or(default.stream),
            max_tokens: table.get("max_tokens", |value| value.integer(1..=u32::MAX))?,
            context_tokens: table
                .get("context_tokens", |value| value.integer(1000..=u32::MAX))?
                .unwrap_or(default.context_tokens),
            temperature,
            system: table.get("system", Value::text)?,
            params: table.table("params")?.values().map(read_param).collect::<Result<_>>()?,
            tools: Tools::read(table, servers)?,
            ..default
        })
    }
}

fn read_param((name, value): (&str, Value<'_>)) -> Result<(String, serde_json::Value)> {
    if RESERVED_PARAMS.contains(&name) {
        return Err(value.error("is a field that Threadle sets itself"));
    }
    Ok((name.to_owned(), value.expect(value.decode(), "a value that JSON can hold")?))
}

impl Command {
    fn read(table: &Table<'_>) -> Result<Self> {
        Ok(Self {
            command: table.require("command", Value::command)?,
            pass_env: table.get("pass_env", Value::env_names)?.unwrap_or_default(),
            answers_questions: table.get("answers_questions", Value::boolean)?.unwrap_or(false),
            idempotent: table.get("idempotent", Value::boolean)?.unwrap_or(false),
        })
    }
}
