//! How a turn ends: replied, failed or parked.

use std::time::Duration;

use threadle_config::Retry;
use threadle_proto::pb::turn_outcome::Kind;
use threadle_proto::{Problem, pb};
use threadle_record::{Message, Usage, canonical};
use threadle_service::wire;

/// Why an attempt gave no reply.
#[derive(Debug)]
pub enum Fault {
    /// The same attempt may work later.
    Transient {
        message: String,
        retry_after: Option<Duration>,
    },
    Permanent(String),
    /// The worker that had the turn is gone, which says nothing about the turn.
    WorkerLost,
}

impl Fault {
    pub fn stopped() -> Self {
        Self::Permanent("the turn was stopped".to_owned())
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self::Permanent(problem.message)
    }
}

/// What a turn has added to its session after the prompt.
#[derive(Default)]
pub struct Transcript {
    pub messages: Vec<Message>,
    pub usage: Usage,
}

impl Transcript {
    pub fn ended(&self, kind: Kind) -> pb::TurnOutcome {
        pb::TurnOutcome {
            kind: Some(kind),
            messages: canonical::encode(&self.messages),
            usage: Some(wire::usage(self.usage)),
            ..Default::default()
        }
    }
}

pub fn failed(message: impl ToString) -> pb::TurnOutcome {
    Transcript::default().ended(Kind::Failed(pb::TurnFailed { message: message.to_string() }))
}

pub fn parked(waiting_for: String, retry_after: Option<Duration>) -> pb::TurnOutcome {
    let retry_after = retry_after.map(|delay| delay.as_millis() as u64);
    Transcript::default().ended(Kind::Parked(pb::TurnParked {
        waiting_for,
        reason: String::new(),
        retry_after,
    }))
}

/// Parks the turn if the agent's policy allows another try after `failures` earlier ones.
pub fn after_fault(fault: Fault, retry: &Retry, failures: u32) -> Kind {
    let failed = |message| Kind::Failed(pb::TurnFailed { message });
    let (message, retry_after) = match fault {
        Fault::Permanent(message) => return failed(message),
        Fault::WorkerLost => ("its worker was lost".to_owned(), None),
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
