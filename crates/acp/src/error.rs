//! Why an agent gave no reply. Each message names the cause, and reads on from the agent's name.

use std::io;
use std::time::{Duration, SystemTime};

use agent_client_protocol::{Error, ErrorCode};
use humantime::{format_duration, parse_rfc3339_weak};
use serde_json::Value;

/// The protocol's code for a usage limit, which its crate does not name yet.
const QUOTA_EXCEEDED: i32 = -32003;
/// A thread's reason is one line in a table.
const EXCERPT_CHARS: usize = 600;

/// Most agents pass their provider's failure on as text, so these are matched in lower case.
const LOGIN_WORDS: [&str; 7] = [
    "http 401",
    "authentication",
    "unauthorized",
    "api key",
    "/login",
    "not logged in",
    "provider configured",
];
const BUSY_WORDS: [&str; 17] = [
    "rate limit",
    "rate_limit",
    "usage limit",
    "too many requests",
    "quota",
    "overloaded",
    "server_error",
    "high demand",
    "http 429",
    "http 500",
    "http 502",
    "http 503",
    "http 529",
    "service unavailable",
    "connection error",
    "cannot connect",
    "stream disconnected",
];

#[derive(Debug, thiserror::Error)]
pub enum AcpError {
    #[error("{program} is not installed{}", advice("; install it with", *install))]
    NotInstalled { program: String, install: Option<&'static str> },
    #[error("cannot run {program}: {cause}")]
    Start { program: String, cause: io::Error },
    /// The process is gone, or was killed for breaking the protocol.
    #[error("{0}")]
    Broken(String),
    #[error("it hung: {what} for {}", format_duration(*after))]
    Hung { what: String, after: Duration },
    #[error("it is not logged in ({message}){}", advice("; log in with", *login))]
    Login { message: String, login: Option<&'static str> },
    /// A usage limit or an overload. The same prompt may work later.
    #[error("it is over its limit, or its provider is unavailable: {message}")]
    Busy { message: String, retry_after: Option<Duration> },
    #[error("{0}")]
    Refused(String),
}

fn advice(lead: &str, command: Option<&str>) -> String {
    command.map(|command| format!("{lead} `{command}`")).unwrap_or_default()
}

/// The start of a text, on one line.
pub(crate) fn excerpt(text: &str) -> String {
    let start: String = text.trim().chars().take(EXCERPT_CHARS).collect();
    start.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl AcpError {
    pub(crate) fn from_response(method: &str, error: &Error, login: Option<&'static str>) -> Self {
        let data = error.data.as_ref().unwrap_or(&Value::Null);
        let message = match data {
            Value::Null => excerpt(&error.message),
            data => excerpt(&format!("{} {data}", error.message)),
        };
        match i32::from(error.code) {
            _ if error.code == ErrorCode::AUTH_REQUIRED => Self::Login { message, login },
            // Gemini CLI uses its provider's HTTP status as the code.
            401 => Self::Login { message, login },
            QUOTA_EXCEEDED | 429 | 500..=599 => {
                let resets = data["resetsAt"].as_str().and_then(|at| parse_rfc3339_weak(at).ok());
                let retry_after = resets.and_then(|at| at.duration_since(SystemTime::now()).ok());
                Self::Busy { message: excerpt(&error.message), retry_after }
            }
            _ => Self::from_text(method, &message, login),
        }
    }

    pub(crate) fn from_text(method: &str, text: &str, login: Option<&'static str>) -> Self {
        let message = excerpt(text);
        let lower = message.to_lowercase();
        let mentions = |words: &[&str]| words.iter().any(|word| lower.contains(word));
        if mentions(&BUSY_WORDS) {
            Self::Busy { message, retry_after: None }
        } else if mentions(&LOGIN_WORDS) {
            Self::Login { message, login }
        } else {
            Self::Refused(format!("its {method} failed: {message}"))
        }
    }
}
