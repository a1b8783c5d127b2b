//! `[bus]`: where messages between agents are kept, and when they are delivered again.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::Retry;
use crate::limits::LARGEST;
use crate::table::{Result, Table};
use crate::value::Value;

const REDIS_KEYS: [&str; 3] = ["password_env", "ca", "best_effort"];
const OTHER_KEYS: [&str; 6] =
    ["url", "ack_wait", "retry", "dedup_window", "message_bytes", "mailbox_messages"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bus {
    /// `None` stands for SQLite in the data folder.
    pub redis: Option<Redis>,
    /// How long a consumer may hold a message without an answer.
    pub ack_wait: Duration,
    /// Its waits are never longer than `ack_wait`.
    pub retry: Retry,
    /// How long a message's id, and a reply, is remembered.
    pub dedup_window: Duration,
    /// The size of one payload.
    pub message_bytes: usize,
    /// The unacknowledged messages in one mailbox.
    pub mailbox_messages: u32,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Redis {
    /// It may hold a password, so never show it.
    pub url: String,
    pub password_env: Option<String>,
    /// The certificate authority that signed the server's certificate.
    pub ca: Option<PathBuf>,
    /// Use the server even if its settings can lose messages.
    pub best_effort: bool,
}

impl Bus {
    pub(crate) fn read(table: Table<'_>) -> Result<Self> {
        let table = table.only(&[&OTHER_KEYS[..], &REDIS_KEYS].concat())?;
        let ack_wait = table.get("ack_wait", whole_millis)?.unwrap_or(Duration::from_secs(30));
        let retry = Retry::read(table.table("retry")?, Retry { attempts: 3, ..Retry::default() })?;
        let size = table.get("message_bytes", |value| value.size(LARGEST))?;
        let messages = table.get("mailbox_messages", |value| value.integer(1..=u32::MAX))?;
        Ok(Self {
            redis: Redis::read(&table)?,
            ack_wait,
            retry: Retry { max: retry.max.min(ack_wait), ..retry },
            dedup_window: table
                .get("dedup_window", whole_millis)?
                .unwrap_or(Duration::from_secs(120)),
            message_bytes: size.unwrap_or(1 << 20),
            mailbox_messages: messages.unwrap_or(100_000),
        })
    }
}

impl Redis {
    fn read(table: &Table<'_>) -> Result<Option<Self>> {
        let Some(url) = table.get("url", url)? else {
            return match table.values().find(|(key, _)| REDIS_KEYS.contains(key)) {
                Some((_, value)) => Err(value.error("is for Redis, so it needs `bus.url`")),
                None => Ok(None),
            };
        };
        let ca = table.get("ca", |value| {
            let path = Some(value.path()?).filter(|_| url.starts_with("rediss:"));
            path.ok_or_else(|| value.error("is for TLS, so `bus.url` must start with rediss://"))
        })?;
        Ok(Some(Self {
            url,
            password_env: table.get("password_env", Value::env_name)?,
            ca,
            best_effort: table.get("best_effort", Value::boolean)?.unwrap_or(false),
        }))
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Redis").finish_non_exhaustive()
    }
}

fn url(value: &Value<'_>) -> Result<String> {
    let parts = value.as_str().and_then(|text| text.trim().split_once("://"));
    let url = parts
        .map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest))
        .filter(|(scheme, rest)| matches!(&**scheme, "redis" | "rediss") && !rest.is_empty())
        .map(|(scheme, rest)| format!("{scheme}://{rest}"));
    value.expect(url, "a URL that starts with redis:// or, for TLS, rediss://")
}

fn whole_millis(value: &Value<'_>) -> Result<Duration> {
    let duration = Some(value.duration()?).filter(|duration| duration.as_millis() > 0);
    value.expect(duration, "at least a millisecond")
}
