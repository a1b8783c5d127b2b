//! `[status]`: what the upkeep of status documents may spend, and what a supervisor may do.

use std::time::Duration;

use crate::roster::Roster;
use crate::table::{Result, Table};
use crate::value::Value;
use crate::{Grant, Llm, Selection, Tools};

/// The grant of a supervisor's tools that change no thread.
pub const OVERSEE: &str = "oversee";
/// The grant of those that do.
pub const STEER: &str = "steer";

/// About what the descriptions of a supervisor's tools take.
const TOOL_TOKENS: u32 = 2000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// The model that does the upkeep.
    pub agent: Option<String>,
    /// The most that a full refresh is sent.
    pub request_tokens: u32,
    /// What one supervisor's upkeep may use in an hour.
    pub hourly_tokens: u64,
    /// How long free-form work must be quiet before a model is asked what changed.
    pub debounce: Duration,
    /// The age at which the document of work that has moved on is written anew.
    pub refresh_after: Duration,
    /// The most that a supervisor's model is sent in one request.
    pub prompt_tokens: u32,
    /// A human must approve each of a supervisor's actions that changes a thread.
    pub approve: bool,
}

impl Status {
    pub(crate) fn read(table: Table<'_>, roster: &Roster) -> Result<Self> {
        let table = table.only(&[
            "agent",
            "request_tokens",
            "hourly_tokens",
            "debounce",
            "refresh_after",
            "prompt_tokens",
            "approve",
        ])?;
        let tokens = |key, least| table.get(key, |value| value.integer(least..=u32::MAX));
        let duration = |key, seconds| {
            Ok(table.get(key, Value::duration_or_zero)?.unwrap_or(Duration::from_secs(seconds)))
        };
        Ok(Self {
            agent: table.get("agent", |name| roster.reference(name))?,
            request_tokens: tokens("request_tokens", 1000)?.unwrap_or(4000),
            hourly_tokens: tokens("hourly_tokens", 0)?.unwrap_or(100_000).into(),
            debounce: duration("debounce", 10)?,
            refresh_after: duration("refresh_after", 30 * 60)?,
            prompt_tokens: tokens("prompt_tokens", 2 * TOOL_TOKENS)?.unwrap_or(10_000),
            approve: table.get("approve", Value::boolean)?.unwrap_or(true),
        })
    }

    /// A model as a supervisor: with a supervisor's tools and none of its own, and a context that
    /// ends at the budget.
    pub fn supervisor(&self, llm: &Llm) -> Llm {
        let tools = Tools {
            grants: vec![Grant::Gateway(OVERSEE), Grant::Gateway(STEER)],
            approve: if self.approve { Selection::whole(STEER) } else { Selection::default() },
            ..Tools::default()
        };
        let budget = self.prompt_tokens.min(llm.context_tokens);
        let context_tokens = budget.saturating_sub(TOOL_TOKENS).max(budget / 2);
        Llm { tools, context_tokens, ..llm.clone() }
    }
}
