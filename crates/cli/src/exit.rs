//! How a command ends: its exit code, and the report of an error.

use clap::error::ErrorKind;
use console::style;
use serde_json::json;
use threadle_client::{Problem, pb};
use threadle_config::ConfigError;
use tonic::Code;

use crate::output::{self, ClosedPipe, Output, text};
use crate::workflow_file::Invalid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Suspended = 3,
    Interrupted = 130,
}

impl Exit {
    /// The code for a thread that has stopped running.
    pub fn after(thread: &pb::Thread) -> Self {
        if thread.state() == pb::ThreadState::Suspended { Self::Suspended } else { Self::Done }
    }
}

/// Any error in the shape that services give theirs.
pub fn problem(error: &anyhow::Error) -> Problem {
    let message = format!("{error:#}");
    match (error.downcast_ref::<Problem>(), error.downcast_ref::<Invalid>()) {
        (Some(problem), _) => Problem { message, ..problem.clone() },
        (None, Some(invalid)) => Problem::new(Code::InvalidArgument, invalid.reason, message),
        _ if error.is::<ConfigError>() => {
            Problem::new(Code::FailedPrecondition, "CONFIG_INVALID", message)
        }
        (None, None) => Problem::new(Code::Unknown, "", message),
    }
}

pub fn report(out: Output, error: &anyhow::Error) -> Exit {
    if error.is::<ClosedPipe>() {
        return Exit::Done;
    }
    let (problem, invalid) = (problem(error), error.downcast_ref::<Invalid>());
    if out.is_json() {
        let mut failure = json!(pb::Failure::from(problem));
        if let Some(invalid) = invalid {
            failure["faults"] = json!(invalid.faults());
        }
        output::eprint(&json!({ "error": failure }).to_string());
    } else {
        if let Some(invalid) = invalid {
            output::eprint(&invalid.listing());
        }
        let label = style("error:").for_stderr().red().bold();
        output::eprint(&format!("{label} {}", text::escaped(&problem.message)));
        if !problem.hint.is_empty() {
            out.hint(&problem.hint);
        }
    }
    Exit::Failed
}

/// Prints the help or the version if that was asked for, and otherwise the mistake.
pub fn report_usage(error: &clap::Error) -> Exit {
    let asked = matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion);
    // The arguments did not parse, so the flag has to be looked for by hand.
    let json = std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json");
    if json && !asked {
        let rendered = error.to_string();
        let (message, hint) = rendered.split_once("\n\n").unwrap_or((&rendered, ""));
        let message = message.trim_start_matches("error: ").trim();
        let problem = Problem::new(Code::InvalidArgument, "USAGE", message).hint(hint.trim());
        report(Output::new(true), &problem.into());
    } else {
        error.print().ok();
    }
    if asked { Exit::Done } else { Exit::Usage }
}
