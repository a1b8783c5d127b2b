//! What can go wrong in a store, and how callers are told.

use std::io;
use std::sync::Arc;

use rusqlite::ErrorCode;
use threadle_proto::Problem;
use threadle_record::ObjectId;
use threadle_record::canonical::DecodeError;
use threadle_service::problems;
use threadle_sqlite::OpenError;
use tonic::{Code, Status};

/// It can be cloned because one failed sync fails every commit that shared it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0} has changed")]
    Conflict(String),
    #[error("a record links to {0}, which is not stored")]
    LinkMissing(ObjectId),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Open(#[from] OpenError),
    /// PostgreSQL turned us away, or its settings in the config are wrong.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unreachable(String),
    #[error("a collection or a restore is running on this store")]
    Collecting,
    #[error("the file is not a sound backup: {0}")]
    BadBackup(String),
    #[error("the store has {0} already, in another state than the backup")]
    Diverged(String),
    #[error("the disk that holds the store is full")]
    Full,
    /// SQLite does not tell a quota, or a limit on the size of files, from a failing disk.
    #[error("the disk that holds the store is over a limit or failing")]
    Io,
    #[error("another process has kept the store locked for too long")]
    Busy,
    #[error("the store is closed")]
    Closed,
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error("{0}")]
    Failed(Arc<dyn std::error::Error + Send + Sync>),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::SystemIoFailure) => Self::Io,
            // The second is a race for the write-ahead log's locks that was lost too often.
            Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed) => Self::Busy,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Failed(Arc::new(error)),
        }
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::StorageFull {
            Self::Full
        } else {
            Self::Failed(Arc::new(error))
        }
    }
}

impl From<DecodeError> for StoreError {
    fn from(error: DecodeError) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let problem = |code, reason| Self::new(code, reason, &error);
        match &error {
            StoreError::Conflict(_) => problem(Code::Aborted, problems::CONFLICT),
            StoreError::LinkMissing(_) => problem(Code::FailedPrecondition, "LINK_MISSING"),
            StoreError::Invalid(_) => problems::invalid(&error),
            StoreError::Open(cause) => cause.into(),
            StoreError::Full | StoreError::Io => problem(Code::ResourceExhausted, "DISK_FULL"),
            StoreError::Refused(_) => problem(Code::FailedPrecondition, "STORE_UNOPENABLE")
                .hint("check `[store]` in the config"),
            StoreError::Collecting => {
                problem(Code::Aborted, "STORE_BUSY").hint("try again when it has finished")
            }
            StoreError::BadBackup(_) => problem(Code::InvalidArgument, "BACKUP_INVALID"),
            StoreError::Diverged(_) => problem(Code::FailedPrecondition, "RESTORE_CONFLICT")
                .hint("delete it first, or restore into an empty store"),
            StoreError::Busy | StoreError::Closed | StoreError::Unreachable(_) => {
                problem(Code::Unavailable, "STORE_UNAVAILABLE")
            }
            StoreError::Damaged(_) => problems::damaged(&error),
            StoreError::Failed(cause) => problems::internal(cause),
        }
    }
}

impl From<StoreError> for Status {
    fn from(error: StoreError) -> Self {
        Problem::from(error).into()
    }
}
