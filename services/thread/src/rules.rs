//! What a thread may do next. Nothing here does I/O or reads a clock.

use std::time::Duration;

use threadle_record::thread::{Rest, Run, Thread};
use threadle_record::{IdPrefix, Millis};
use threadle_workflow::END;

use crate::error::Refusal;

/// What a run is for.
#[derive(Clone, Debug)]
pub enum Goal {
    Execute { count: u32 },
    Resume { text: String, fresh_session: bool, only_if_suspended: bool },
    Poke { text: String, if_head: Option<IdPrefix> },
}

impl Goal {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Execute { .. } => "execute",
            Self::Resume { .. } => "resume",
            Self::Poke { .. } => "poke",
        }
    }
}

/// A request to stop a run, which outranks what the run itself would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Pause,
    Stop,
    Cancel,
}

/// The state in which a run leaves its thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Halt {
    pub rest: Rest,
    pub reason: String,
}

impl Halt {
    pub fn at(rest: Rest) -> Self {
        Self { rest, reason: String::new() }
    }

    pub fn suspended(reason: impl ToString) -> Self {
        Self { rest: Rest::Suspended, reason: reason.to_string() }
    }

    /// A run that is cut short leaves what a crash would: for a poke, the thread as it was.
    pub fn unchanged(thread: &Thread) -> Self {
        Self { rest: thread.rest, reason: thread.reason.clone() }
    }

    pub fn ordered(thread: &Thread, order: Order) -> Self {
        if order == Order::Cancel { Self::at(Rest::Cancelled) } else { Self::unchanged(thread) }
    }
}

pub fn admit(thread: &Thread, is_running: bool, goal: &Goal) -> Result<(), Refusal> {
    match (goal, thread.rest) {
        _ if is_running => Err(Refusal::Running),
        (_, Rest::Cancelled) => Err(Refusal::Cancelled),
        (Goal::Execute { .. }, Rest::Suspended) => Err(Refusal::Suspended(thread.reason.clone())),
        (Goal::Execute { .. }, Rest::Ended) => Err(Refusal::Ended),
        (Goal::Resume { only_if_suspended: true, .. }, Rest::Idle | Rest::Ended) => {
            Err(Refusal::NotSuspended)
        }
        (Goal::Poke { if_head, .. }, _) => match (thread.head, if_head) {
            (None, _) => Err(Refusal::Empty),
            (Some(head), Some(expected)) if !expected.matches(&head) => {
                Err(Refusal::HeadMoved(expected.to_string()))
            }
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}

pub fn deadline(run: &Run) -> Option<Millis> {
    run.max_time.map(|limit| run.started_at.saturating_add(limit))
}

pub fn out_of_time(run: &Run) -> String {
    let limit = humantime::format_duration(Duration::from_millis(run.max_time.unwrap_or_default()));
    format!("the run reached its time limit of {limit}")
}

/// Whether a run that is not a poke ends here, between two steps.
pub fn halt(thread: &Thread, run: &Run, now: Millis) -> Option<Halt> {
    let is_done =
        run.count.is_some_and(|count| run.steps >= count) || run.until_role == thread.next_role;
    if thread.next_role == END {
        Some(Halt::at(Rest::Ended))
    } else if is_done || run.pausing {
        Some(Halt::at(Rest::Idle))
    } else if run.steps >= run.max_steps {
        Some(Halt::suspended(format_args!("the run reached its step limit of {}", run.max_steps)))
    } else if let Some(limit) = run.max_tokens.filter(|&limit| run.tokens >= limit) {
        Some(Halt::suspended(format_args!(
            "the run reached its token limit of {limit} tokens, having used {}",
            run.tokens
        )))
    } else {
        deadline(run).filter(|&deadline| now >= deadline).map(|_| Halt::suspended(out_of_time(run)))
    }
}

/// Where a poke leaves a thread whose `next_role` has been worked out from the revised output, and
/// what to tell the person who asked. The thread is routed only when its next step is executed.
pub fn after_poke(
    thread: &Thread,
    was_next: &str,
    suspension: Option<String>,
) -> (Halt, Option<String>) {
    let next = thread.next_role.as_str();
    if let Some(reason) = suspension {
        return (Halt::suspended(reason), None);
    }
    let notice = match thread.rest {
        Rest::Ended if next == END => return (Halt::at(Rest::Ended), None),
        Rest::Ended => Some(format!("the revised step reopens the thread: {next} is next")),
        _ if next == was_next => None,
        _ if next == END => Some(format!(
            "the revised step changes what is next: the thread will end, and {was_next} will not run"
        )),
        _ if was_next == END => Some(format!(
            "the revised step changes what is next: {next} will run, and the thread will not end"
        )),
        _ => Some(format!("the revised step changes who is next: {next}, not {was_next}")),
    };
    (Halt::at(Rest::Idle), notice)
}

#[cfg(test)]
mod tests;
