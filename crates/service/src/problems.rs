//! The errors that mean the same in every service. `docs/errors.md` lists all reasons.

use std::fmt::Display;

use threadle_config::AgentError;
use threadle_proto::Problem;
use tonic::Code;

/// The reason of a commit that found a ref at another version than it expected.
pub const CONFLICT: &str = "CONFLICT";

pub fn is_conflict(problem: &Problem) -> bool {
    problem.reason == CONFLICT
}

/// `None` if the commit lost a race, and its caller should read again.
pub fn unless_conflict<T>(result: Result<T, Problem>) -> Result<Option<T>, Problem> {
    match result {
        Err(problem) if is_conflict(&problem) => Ok(None),
        result => result.map(Some),
    }
}

pub fn invalid(message: impl Display) -> Problem {
    Problem::new(Code::InvalidArgument, "INVALID_REQUEST", message)
}

/// Logs the cause, and keeps it off the wire.
pub fn internal(cause: impl Display) -> Problem {
    tracing::error!("internal error: {cause}");
    Problem::new(Code::Internal, "INTERNAL", "an internal error occurred; the log has its cause")
}

pub fn damaged(cause: impl Display) -> Problem {
    Problem::new(Code::DataLoss, "STORE_DAMAGED", cause).hint("run `threadle store verify`")
}

pub fn stopping() -> Problem {
    Problem::new(Code::Unavailable, "SERVER_STOPPING", "the server is stopping")
}

pub fn unknown_agent(error: &AgentError) -> Problem {
    Problem::new(Code::FailedPrecondition, "AGENT_UNKNOWN", error)
}

pub fn request_id_reused() -> Problem {
    let message = "this request_id was already used for a different request";
    Problem::new(Code::InvalidArgument, "REQUEST_ID_REUSED", message).hint("use a new request_id")
}

/// Refuses a text that is longer than `[limits] text_bytes`.
pub fn check_size(what: &str, bytes: usize, limit: usize) -> Result<(), Problem> {
    if bytes <= limit {
        return Ok(());
    }
    let message = format!("{what} is over the limit of {limit} bytes (`[limits] text_bytes`)");
    Err(Problem::new(Code::InvalidArgument, "TEXT_TOO_LARGE", message))
}
