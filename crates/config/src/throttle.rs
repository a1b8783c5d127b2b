//! An agent's `concurrency` and `rate`: how many turns one gateway gives it, and how fast.

use std::time::Duration;

use crate::table::{Result, Table};
use crate::value::Value;

const UNITS: [(&[&str], u64); 3] =
    [(&["s", "sec", "second"], 1), (&["m", "min", "minute"], 60), (&["h", "hour"], 3600)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Throttle {
    pub concurrency: usize,
    /// The time from the start of one turn to that of the next.
    pub spacing: Option<Duration>,
}

impl Default for Throttle {
    /// Half of `[limits] runs`, so that one slow agent leaves room for the others.
    fn default() -> Self {
        Self { concurrency: 10_000, spacing: None }
    }
}

impl Throttle {
    pub(crate) fn read(agent: &Table<'_>) -> Result<Self> {
        let concurrency = agent.get("concurrency", |value| value.integer(1..=1_000_000))?;
        Ok(Self {
            concurrency: concurrency.unwrap_or(Self::default().concurrency),
            spacing: agent.get("rate", spacing)?,
        })
    }
}

fn spacing(rate: &Value<'_>) -> Result<Duration> {
    let parse = || {
        let (turns, unit) = rate.as_str()?.split_once('/')?;
        let turns = turns.trim().parse().ok().filter(|turns| (1..=1_000_000).contains(turns))?;
        let unit = unit.trim().to_lowercase();
        let (_, seconds) = UNITS.iter().find(|(names, _)| names.contains(&unit.as_str()))?;
        Duration::from_secs(*seconds).checked_div(turns)
    };
    let what = "1 to 1000000 turns in a second, a minute or an hour, such as \"60/m\"";
    rate.expect(parse(), what)
}
