//! A thread, as people see it: where it stands, and how to go on from there.

use console::Style;
use threadle_client::pb::{self, ThreadState};

use super::{Output, text};

/// What a thread with an open question is waiting for.
pub const A_HUMAN: &str = "a human";

pub fn state_name(state: ThreadState) -> &'static str {
    match state {
        ThreadState::Unspecified => "unknown",
        ThreadState::Idle => "idle",
        ThreadState::Running => "running",
        ThreadState::Suspended => "suspended",
        ThreadState::Ended => "ended",
        ThreadState::Cancelled => "cancelled",
    }
}

pub fn state_style(state: ThreadState) -> Style {
    match state {
        ThreadState::Unspecified | ThreadState::Idle => Style::new(),
        ThreadState::Running => Style::new().cyan(),
        ThreadState::Suspended => Style::new().yellow(),
        ThreadState::Ended => Style::new().green(),
        ThreadState::Cancelled => Style::new().red(),
    }
}

/// `waiting for retry: REASON`, or empty if the thread waits for nothing.
pub fn waiting(waiting_for: &str, reason: &str) -> String {
    if waiting_for.is_empty() {
        return String::new();
    }
    text::joined(&[&format!("waiting for {waiting_for}"), reason], ": ")
}

/// Where a thread stands, in a sentence.
pub fn summary(thread: &pb::Thread) -> String {
    let state = thread.state();
    let verb = match state {
        ThreadState::Ended => "",
        ThreadState::Cancelled => "was ",
        _ => "is ",
    };
    let steps = match thread.step_count {
        0 => String::new(),
        count => format!(" after {}", text::counted(count, "step")),
    };
    let end = match state {
        ThreadState::Suspended => format!(": {}", thread.reason.trim_end()),
        ThreadState::Running if !thread.waiting_for.is_empty() => {
            format!(", {}", waiting(&thread.waiting_for, &thread.reason))
        }
        ThreadState::Idle if thread.next_role == threadle_workflow::END => {
            "; its next run ends it.".to_owned()
        }
        ThreadState::Idle => format!("; {} is next.", thread.next_role),
        _ => ".".to_owned(),
    };
    let state = state_style(state).bold().apply_to(state_name(state));
    format!("Thread {} {verb}{state}{steps}{}", text::short(&thread.id), text::escaped(&end))
}

/// Prints the thread as a command's result, and then what can be done with it.
pub fn report(out: Output, thread: &pb::Thread) -> anyhow::Result<()> {
    out.result(thread, || summary(thread))?;
    hint_next(out, thread);
    Ok(())
}

pub fn hint_next(out: Output, thread: &pb::Thread) {
    let (id, head) = (text::short(&thread.id), text::short(&thread.head));
    if !thread.unfinished_turn.is_empty() && thread.state() != ThreadState::Running {
        let turn = text::short(&thread.unfinished_turn);
        out.hint(&format!("read the unfinished turn with `threadle step turns {turn}`"));
    }
    match thread.state() {
        ThreadState::Idle => {
            out.hint(&format!("go on with `threadle thread resume {id}`; `exec` runs one step"))
        }
        ThreadState::Running if thread.waiting_for == A_HUMAN => {
            out.hint(&format!("see what it asks with `threadle question list --in {id}`"));
        }
        ThreadState::Running => out.hint(&format!("follow it with `threadle thread watch {id}`")),
        ThreadState::Suspended => {
            out.hint(&format!("go on with `threadle thread resume {id}`; -p TEXT adds guidance"));
        }
        ThreadState::Ended if !head.is_empty() => {
            out.hint(&format!("question a step with `threadle step ask {head} -p \"Why?\"`"));
            out.hint(&format!("revise the last one with `threadle thread poke {id} -p TEXT`"));
        }
        ThreadState::Ended | ThreadState::Cancelled | ThreadState::Unspecified => {}
    }
}
