//! `[session]` and `[btw]`: chats, questions to humans, and what is said to an agent on the side.

use std::time::Duration;

use crate::table::{Result, Table};
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Session {
    /// How long a chat stays open. Zero means for ever.
    pub ttl: Duration,
    /// How long a question waits outside a thread's own turns.
    pub question_timeout: Duration,
    /// How long an agent in another process waits for an answer before its turn is parked.
    pub question_grace: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Btw {
    pub enabled: bool,
    pub history_messages: usize,
    pub max_history_chars: usize,
    pub max_answer_chars: usize,
    pub timeout: Duration,
}

const MINUTE: Duration = Duration::from_secs(60);

impl Session {
    pub(crate) fn read(table: Table<'_>) -> Result<Self> {
        let table = table.only(&["ttl", "question_timeout", "question_grace"])?;
        Ok(Self {
            ttl: table.get("ttl", Value::duration_or_zero)?.unwrap_or_default(),
            question_timeout: table.get("question_timeout", Value::duration)?.unwrap_or(MINUTE),
            question_grace: table.get("question_grace", Value::duration_or_zero)?.unwrap_or(MINUTE),
        })
    }
}

impl Btw {
    pub(crate) fn read(table: Table<'_>) -> Result<Self> {
        let table = table.only(&[
            "enabled",
            "history_messages",
            "max_history_chars",
            "max_answer_chars",
            "timeout",
        ])?;
        let count = |key| table.get(key, |value| value.integer(1..=u32::MAX));
        Ok(Self {
            enabled: table.get("enabled", Value::boolean)?.unwrap_or(true),
            history_messages: count("history_messages")?.unwrap_or(40) as usize,
            max_history_chars: count("max_history_chars")?.unwrap_or(120_000) as usize,
            max_answer_chars: count("max_answer_chars")?.unwrap_or(4000) as usize,
            timeout: table.get("timeout", Value::duration)?.unwrap_or(2 * MINUTE),
        })
    }
}
