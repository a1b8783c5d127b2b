//! What can go wrong in a store, and how callers are told.

use std::sync::Arc;

use threadle_proto::Problem;
use threadle_service::problems;
use threadle_sqlite::OpenError;
use tonic::{Code, Status};

/// It can be cloned because a round that fails fails every call that shared it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum BusError {
    #[error("the bus is unavailable: {0}")]
    Unavailable(String),
    #[error("the bus has no room: {0}")]
    OutOfSpace(&'static str),
    #[error("{fault}")]
    Misconfigured { fault: String, fix: &'static str },
    #[error("this Redis could lose messages that the bus has accepted: {faults}")]
    NotDurable { faults: String, fix: String },
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("{0}")]
    Failed(Arc<dyn std::error::Error + Send + Sync>),
}

impl From<BusError> for Problem {
    fn from(error: BusError) -> Self {
        let problem = |code, reason| Self::new(code, reason, &error);
        match &error {
            BusError::Unavailable(_) => problem(Code::Unavailable, "BUS_UNAVAILABLE"),
            BusError::OutOfSpace(_) => problem(Code::ResourceExhausted, "BUS_FULL")
                .hint("`threadle bus mailboxes` shows who has unread messages or dead letters"),
            BusError::Misconfigured { fix, .. } => {
                problem(Code::FailedPrecondition, "BUS_MISCONFIGURED").hint(fix)
            }
            BusError::NotDurable { fix, .. } => {
                problem(Code::FailedPrecondition, "REDIS_NOT_DURABLE")
                    .hint(format_args!("{fix}, or accept the risk with `[bus] best_effort = true`"))
            }
            BusError::Open(cause) => cause.into(),
            BusError::Failed(cause) => problems::internal(cause),
        }
    }
}

impl From<BusError> for Status {
    fn from(error: BusError) -> Self {
        Problem::from(error).into()
    }
}
