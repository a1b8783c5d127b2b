//! The one shape of every error on the wire: a code, a stable reason, a message and a hint.

use std::collections::HashMap;
use std::error::Error;
use std::fmt::{self, Display};

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::pb;

const DOMAIN: &str = "threadle";
const HINT: &str = "hint";

/// A status travels in HTTP/2 headers, twice and escaped, and many clients cap those at 8 KiB.
const MAX_MESSAGE_BYTES: usize = 1500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub code: Code,
    /// One of the reasons in `docs/errors.md`. Empty if the error did not come from a service.
    pub reason: String,
    pub message: String,
    /// What to try, or empty.
    pub hint: String,
}

impl Problem {
    pub fn new(code: Code, reason: &str, message: impl Display) -> Self {
        Self { code, reason: reason.to_owned(), message: message.to_string(), hint: String::new() }
    }

    #[must_use]
    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: hint.to_string(), ..self }
    }

    /// Whether the same request may succeed if it is sent again.
    pub fn is_transient(&self) -> bool {
        self.code == Code::Unavailable
    }
}

impl Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl Error for Problem {}

fn shortened(mut text: String) -> String {
    if text.len() > MAX_MESSAGE_BYTES {
        text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
        text.push('…');
    }
    text
}

impl From<Problem> for Status {
    fn from(problem: Problem) -> Self {
        let hint = (!problem.hint.is_empty()).then(|| (HINT.to_owned(), shortened(problem.hint)));
        let details =
            ErrorDetails::with_error_info(problem.reason, DOMAIN, HashMap::from_iter(hint));
        Self::with_error_details(problem.code, shortened(problem.message), details)
    }
}

impl From<Status> for Problem {
    fn from(status: Status) -> Self {
        if let Some(mut info) = status.get_details_error_info() {
            let hint = info.metadata.remove(HINT).unwrap_or_default();
            return Self::new(status.code(), &info.reason, status.message()).hint(hint);
        }
        // tonic reports a connection that broke mid-call under any of these codes.
        let broke = matches!(status.code(), Code::Unknown | Code::Internal | Code::Cancelled)
            // A server that thaws to find many calls cancelled closes the connection this way.
            || (status.code() == Code::ResourceExhausted && status.source().is_some());
        let code = if broke { Code::Unavailable } else { status.code() };
        let cause = std::iter::successors(status.source(), |&cause| cause.source()).last();
        // For some errors, such as those of TLS, tonic makes the message out of the cause.
        match cause.filter(|cause| !status.message().contains(&cause.to_string())) {
            Some(cause) => Self::new(code, "", format_args!("{}: {cause}", status.message())),
            None => Self::new(code, "", status.message()),
        }
    }
}

impl From<Problem> for pb::Failure {
    fn from(Problem { code, reason, message, hint }: Problem) -> Self {
        Self { code: code.into(), reason, message, hint }
    }
}

impl From<pb::Failure> for Problem {
    fn from(pb::Failure { code, reason, message, hint }: pb::Failure) -> Self {
        Self { code: code.into(), reason, message, hint }
    }
}

#[cfg(test)]
mod tests {
    use std::io;
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_cause_is_told_once() {
        for message in ["connect error", "connect error: unknown issuer"] {
            let mut status = Status::unavailable(message);
            status.set_source(Arc::new(io::Error::other("unknown issuer")));
            assert_eq!(Problem::from(status).message, "connect error: unknown issuer");
        }
    }
}
