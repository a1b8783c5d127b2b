//! Why a thread's state refuses a request, and how callers are told.

use threadle_proto::Problem;
use threadle_record::ThreadId;
use tonic::Code;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it is running")]
    Running,
    #[error("it is suspended: {0}")]
    Suspended(String),
    #[error("it has ended")]
    Ended,
    #[error("it was cancelled")]
    Cancelled,
    #[error("it has no step yet")]
    Empty,
    #[error("its head is no longer {0}")]
    HeadMoved(String),
    #[error("it is not suspended")]
    NotSuspended,
}

impl Refusal {
    /// `verb` is what was asked, such as "poke".
    pub fn problem(&self, verb: &str, thread: ThreadId) -> Problem {
        let id = format!("{thread:.10}");
        let (reason, hint) = match self {
            Self::Running => (
                "THREAD_RUNNING",
                format!(
                    "send it a note with `threadle btw {id} \"…\"`, wait with `threadle thread join {id}`, \
                     or pause it with `threadle thread pause {id}`"
                ),
            ),
            Self::Suspended(_) => {
                ("THREAD_SUSPENDED", format!("go on with `threadle thread resume {id}`"))
            }
            Self::Ended => (
                "THREAD_ENDED",
                format!("give it more to do with `threadle thread resume {id} -p \"…\"`"),
            ),
            Self::Cancelled => (
                "THREAD_CANCELLED",
                "go on from one of its steps with `threadle step fork STEP`".to_owned(),
            ),
            Self::Empty => {
                ("THREAD_EMPTY", format!("run its first step with `threadle thread exec {id}`"))
            }
            Self::HeadMoved(_) => {
                ("HEAD_MOVED", format!("see the new head with `threadle thread show {id}`"))
            }
            Self::NotSuspended => ("THREAD_NOT_SUSPENDED", String::new()),
        };
        Problem::new(
            Code::FailedPrecondition,
            reason,
            format_args!("cannot {verb} thread {id} because {self}"),
        )
        .hint(hint)
    }
}
