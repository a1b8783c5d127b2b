//! `retry = { … }`: how often, and how soon, a transient failure is tried again.

use std::time::Duration;

use crate::table::{Result, Table};
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    /// Retries after the first try.
    pub attempts: u32,
    pub initial: Duration,
    pub max: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 5, initial: Duration::from_secs(1), max: Duration::from_secs(60) }
    }
}

impl Retry {
    /// The wait after `failures` failures, counted from 1, or `None` when the retries are spent.
    pub fn delay(&self, failures: u32) -> Option<Duration> {
        let factor = 2u32.saturating_pow(failures.saturating_sub(1));
        (failures <= self.attempts).then(|| self.initial.saturating_mul(factor).min(self.max))
    }

    pub(crate) fn read(table: Table<'_>, default: Self) -> Result<Self> {
        let table = table.only(&["attempts", "initial", "max"])?;
        let attempts = table.get("attempts", |value| value.integer(0..=u32::MAX))?;
        let initial = table.get("initial", Value::duration_or_zero)?;
        let max = table.get("max", Value::duration_or_zero)?;
        // A default gives way to what the operator wrote.
        let max = max.unwrap_or(default.max.max(initial.unwrap_or_default()));
        let initial = initial.unwrap_or(default.initial.min(max));
        if initial > max {
            return Err(table.error("has an `initial` that is longer than its `max`"));
        }
        Ok(Self { attempts: attempts.unwrap_or(default.attempts), initial, max })
    }
}
