//! `[mcp.NAME]`: an MCP server whose tools an agent can be granted.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::Grant;
use crate::table::{Result, Table};
use crate::value::Value;

const COMMON_KEYS: [&str; 2] = ["timeout", "idle_timeout"];
const STDIO_KEYS: [&str; 2] = ["command", "pass_env"];
const HTTP_KEYS: [&str; 2] = ["url", "token_env"];

pub(crate) type McpServers = Vec<Arc<McpServer>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct McpServer {
    pub name: String,
    pub transport: McpTransport,
    /// The longest that one call may take.
    pub timeout: Duration,
    /// How long it is kept without a call.
    pub idle_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum McpTransport {
    /// It runs in `folder`, the config file's, so that no working directory can supply its code.
    Stdio {
        command: Vec<String>,
        pass_env: Vec<String>,
        folder: PathBuf,
    },
    Http {
        url: String,
        token_env: Option<String>,
    },
}

impl McpServer {
    pub(crate) fn read_all(servers: Table<'_>) -> Result<McpServers> {
        let mut all = McpServers::new();
        for (name, value) in servers.values() {
            // Tools are called SERVER__TOOL, which must be unambiguous and fit providers' rules.
            let is_word = |word: &str| {
                !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || it == '-')
            };
            if name.len() > 32 || !name.split('_').all(is_word) {
                return Err(value.error(
                    "must be named with at most 32 letters, digits, hyphens and single underscores",
                ));
            }
            let mut taken = Grant::built_in().chain(all.iter().cloned().map(Grant::Mcp));
            if taken.any(|grant| grant.name().eq_ignore_ascii_case(name)) {
                return Err(value.error("has the name of another grant"));
            }
            all.push(Arc::new(Self::read(name, value.table()?)?));
        }
        Ok(all)
    }

    fn read(name: &str, table: Table<'_>) -> Result<Self> {
        let table = table.only(&[COMMON_KEYS, STDIO_KEYS, HTTP_KEYS].concat())?;
        let minutes = |count: u64| Duration::from_secs(60 * count);
        Ok(Self {
            name: name.to_owned(),
            timeout: table.get("timeout", Value::duration)?.unwrap_or(minutes(5)),
            idle_timeout: table.get("idle_timeout", Value::duration)?.unwrap_or(minutes(30)),
            transport: McpTransport::read(table)?,
        })
    }
}

impl McpTransport {
    fn read(table: Table<'_>) -> Result<Self> {
        match (table.get("command", Value::command)?, table.get("url", Value::url)?) {
            (Some(command), None) => {
                let table = table.only(&[COMMON_KEYS, STDIO_KEYS].concat())?;
                let file = table.source.file;
                Ok(Self::Stdio {
                    command,
                    pass_env: table.get("pass_env", Value::env_names)?.unwrap_or_default(),
                    folder: file.parent().unwrap_or(file).to_owned(),
                })
            }
            (None, Some(url)) => {
                let table = table.only(&[COMMON_KEYS, HTTP_KEYS].concat())?;
                Ok(Self::Http { url, token_env: table.get("token_env", Value::env_name)? })
            }
            _ => Err(table.error("needs either `command` or `url`, and not both")),
        }
    }
}
