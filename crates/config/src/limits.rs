//! `[limits]`: the sizes and counts past which work is refused or suspended.

use std::time::Duration;

use bytesize::ByteSize;

use crate::table::{Result, Table};
use crate::value::Value;

pub(crate) const LARGEST: ByteSize = ByteSize::mib(256);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub workflow_bytes: usize,
    pub workflow_depth: usize,
    /// The size of one prompt or one reply.
    pub text_bytes: usize,
    /// Steps in one run, after which the thread suspends.
    pub steps: u32,
    /// Requests to a model in one turn.
    pub model_calls: u32,
    /// The timeout of an agent that sets none.
    pub turn_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            workflow_bytes: 4 << 20,
            workflow_depth: 64,
            text_bytes: 32 << 20,
            steps: 500,
            model_calls: 100,
            turn_time: Duration::from_secs(2 * 60 * 60),
        }
    }
}

impl Limits {
    pub(crate) fn read(table: Table<'_>) -> Result<Self> {
        let table = table.only(&[
            "workflow_bytes",
            "workflow_depth",
            "text_bytes",
            "steps",
            "model_calls",
            "turn_time",
        ])?;
        let default = Self::default();
        let size = |key| table.get(key, |value| value.size(LARGEST));
        // Deeper nesting could overflow the stack of whatever walks the workflow.
        let depth = table.get("workflow_depth", |value| value.integer(1..=256))?;
        let steps = table.get("steps", |value| value.integer(1..=u32::MAX))?;
        Ok(Self {
            workflow_bytes: size("workflow_bytes")?.unwrap_or(default.workflow_bytes),
            workflow_depth: depth.unwrap_or(default.workflow_depth),
            text_bytes: size("text_bytes")?.unwrap_or(default.text_bytes),
            steps: steps.unwrap_or(default.steps),
            model_calls: table
                .get("model_calls", |value| value.integer(1..=u32::MAX))?
                .unwrap_or(default.model_calls),
            turn_time: table.get("turn_time", Value::duration)?.unwrap_or(default.turn_time),
        })
    }
}
