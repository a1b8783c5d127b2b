//! How a turn ends: replied, failed or parked.

use std::time::Duration;

use threadle_config::Retry;
use threadle_proto::pb::turn_outcome::Kind;
use threadle_proto::{Problem, pb};
use threadle_record::human::A_HUMAN;
use threadle_record::{Message, Speaker, Usage, canonical};
use threadle_service::{now, problems, wire};

use crate::journal::Journal;
use crate::question::Asking;
use crate::workers::MAX_LOSSES;

/// How soon a caller should try again after a gateway turned it away.
const AGAIN_AFTER: Duration = Duration::from_millis(200);
const STOPPED: &str = "the turn was stopped";

/// Why an attempt gave no reply.
#[derive(Debug)]
pub enum Fault {
    /// The same attempt may work later.
    Transient {
        message: String,
        retry_after: Option<Duration>,
    },
    Permanent(String),
    /// The worker that had the turn is gone. Only the last of many such losses ends a turn.
    WorkerLost,
    /// The turn waits for the question whose ref this is.
    Unanswered(pb::RefVersion),
    /// The caller's claim has changed. If it is still the caller's, asking again works.
    Displaced,
}

impl Fault {
    pub fn stopped() -> Self {
        Self::Permanent(STOPPED.to_owned())
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self, Self::Permanent(message) if message == STOPPED)
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        if problems::is_conflict(&problem) {
            Self::Displaced
        } else {
            Self::Permanent(problem.message)
        }
    }
}

/// What a turn has added to its session after the prompt.
#[derive(Default)]
pub struct Transcript {
    pub messages: Vec<Message>,
    pub usage: Usage,
    /// The ids of the notes among the messages.
    pub notes: Vec<String>,
    pub model_calls: u32,
    /// The tool calls that have begun and have no result.
    pub started: Vec<String>,
    /// The question that a coding agent is waiting on.
    pub awaited: Option<Asking>,
    /// Only a model's or a coding agent's turn has one.
    pub journal: Option<Box<Journal>>,
}

impl Transcript {
    pub fn push(&mut self, message: Message) {
        self.messages.push(Message { at: now(), ..message });
    }

    /// Adds those of the notes that it does not have.
    pub fn add_notes(&mut self, notes: Vec<pb::Note>) {
        for note in notes {
            if !self.notes.contains(&note.id) {
                self.push(Message::new(Speaker::User, note_text(&note)));
                self.notes.push(note.id);
            }
        }
    }

    pub fn ended(&self, kind: Kind) -> pb::TurnOutcome {
        pb::TurnOutcome {
            kind: Some(kind),
            messages: canonical::encode(&self.messages),
            usage: Some(wire::usage(self.usage)),
            notes: self.notes.clone(),
            ..Default::default()
        }
    }
}

pub fn note_text(note: &pb::Note) -> String {
    let lead = "[A note from the user. It is background, not a new task: go on with your work.]";
    format!("{lead}\n{}", note.text)
}

pub fn failed(message: impl ToString) -> pb::TurnOutcome {
    Transcript::default().ended(Kind::Failed(pb::TurnFailed { message: message.to_string() }))
}

pub fn parked(waiting_for: String, retry_after: Option<Duration>) -> pb::TurnOutcome {
    Transcript::default().ended(waiting(waiting_for, retry_after))
}

/// Has the caller ask again in a moment, at this gateway or another.
pub fn ask_again() -> Kind {
    waiting("the gateway".to_owned(), Some(AGAIN_AFTER))
}

fn waiting(waiting_for: String, retry_after: Option<Duration>) -> Kind {
    let retry_after = retry_after.map(|delay| delay.as_millis() as u64);
    Kind::Parked(pb::TurnParked { waiting_for, reason: String::new(), retry_after })
}

/// The question that a turn with this outcome is parked on.
pub fn unanswered(outcome: &pb::TurnOutcome) -> Option<&pb::RefVersion> {
    let is_waiting =
        matches!(&outcome.kind, Some(Kind::Parked(parked)) if parked.waiting_for == A_HUMAN);
    outcome.stored.as_ref().filter(|_| is_waiting)
}

/// Parks the turn if the agent's policy allows another try after `failures` earlier ones.
pub fn after_fault(fault: Fault, retry: &Retry, failures: u32) -> Kind {
    let failed = |message| Kind::Failed(pb::TurnFailed { message });
    let (message, retry_after) = match fault {
        Fault::Permanent(message) => return failed(message),
        Fault::Unanswered(_) => return waiting(A_HUMAN.to_owned(), None),
        Fault::Displaced => return ask_again(),
        Fault::WorkerLost => {
            return failed(format!("{MAX_LOSSES} workers were lost while they had this turn"));
        }
        Fault::Transient { message, retry_after } => (message, retry_after),
    };
    let attempts = failures.saturating_add(1);
    match retry.delay(attempts) {
        Some(delay) => {
            // Spread out, so that the threads that one outage failed do not all return at once.
            let delay =
                delay.mul_f64(1.0 + fastrand::f64() / 5.0).max(retry_after.unwrap_or_default());
            let retry_after = Some(u64::try_from(delay.as_millis()).unwrap_or(u64::MAX));
            Kind::Parked(pb::TurnParked {
                waiting_for: "retry".to_owned(),
                reason: message,
                retry_after,
            })
        }
        None if failures == 0 => failed(message),
        None => failed(format!("{message} (after {attempts} attempts)")),
    }
}
