//! `[notify]`: who hears when a thread ends, suspends or needs a human.

use std::time::Duration;

use crate::Retry;
use crate::table::{Result, Table};
use crate::value::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notify {
    /// A program and its arguments; never empty.
    pub command: Option<Vec<String>>,
    pub pass_env: Vec<String>,
    pub webhook: Option<String>,
    /// The variable that holds the webhook's bearer token.
    pub token_env: Option<String>,
    pub timeout: Duration,
    pub retry: Retry,
}

impl Notify {
    pub fn is_set(&self) -> bool {
        self.command.is_some() || self.webhook.is_some()
    }

    pub(crate) fn read(table: Table<'_>) -> Result<Self> {
        let table =
            table.only(&["command", "pass_env", "webhook", "token_env", "timeout", "retry"])?;
        Ok(Self {
            command: table.get("command", Value::command)?,
            pass_env: table.get("pass_env", Value::env_names)?.unwrap_or_default(),
            webhook: table.get("webhook", Value::url)?,
            token_env: table.get("token_env", Value::env_name)?,
            timeout: table.get("timeout", Value::duration)?.unwrap_or(Duration::from_secs(10)),
            retry: Retry::read(table.table("retry")?, Retry::default())?,
        })
    }
}
