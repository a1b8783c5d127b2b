//! The claim loop: takes the refs that are due in some queues.

use threadle_proto::{Problem, pb};

use super::{Ledger, back_off};
use crate::Signal;

pub struct Claims {
    ledger: Ledger,
    /// The last call may have claimed refs that we never heard of.
    unsure: bool,
}

impl Claims {
    pub fn new(ledger: &Ledger) -> Self {
        Self { ledger: ledger.patient(), unsure: false }
    }

    /// Waits a moment for refs, each with its signal, which the caller keeps while it works on
    /// the ref. If this is cancelled, the next call finds what it had claimed.
    pub async fn next(&mut self, queues: &[String], limit: u32) -> Vec<(pb::Ref, Signal)> {
        let mut failures = 0;
        loop {
            match self.claim(queues, limit).await {
                Ok(claimed) => return claimed,
                Err(problem) => {
                    if !problem.is_transient() {
                        tracing::error!("cannot claim work: {problem}");
                    }
                    back_off(failures).await;
                    failures += 1;
                }
            }
        }
    }

    async fn claim(
        &mut self,
        queues: &[String],
        limit: u32,
    ) -> Result<Vec<(pb::Ref, Signal)>, Problem> {
        self.ledger.attend().await?;
        let shared = &self.ledger.shared;
        let recover = std::mem::replace(&mut self.unsure, true);
        let request = pb::ClaimRequest {
            owner: shared.owner.clone(),
            queues: queues.to_vec(),
            limit,
            recover,
        };
        let mut refs = shared.client.clone().claim(request).await?.into_inner().refs;
        self.unsure = false;
        if recover {
            refs.retain(|held| !shared.signals.has_subscriber(&held.name));
        }
        let with_signal = |claimed: pb::Ref| {
            let signal = self.ledger.signal(&claimed.name);
            (claimed, signal)
        };
        Ok(refs.into_iter().map(with_signal).collect())
    }
}
