//! The claim loop: takes the refs that are due in some queues.
//!
//! A claim or a commit whose answer was lost may have made us a ref's owner, even much later, when
//! a frozen step service thaws. Nobody else would take such a ref while we live. So after any lost
//! answer the loop looks for refs that we hold and do not work on: at once, and then ever less often.

use std::time::{Duration, Instant};

use std::sync::atomic::Ordering;

use threadle_proto::{Problem, pb};

use super::{Ledger, back_off};
use crate::Signal;

const SOONEST_SWEEP: Duration = Duration::from_secs(1);
const LATEST_SWEEP: Duration = Duration::from_secs(300);

pub struct Claims {
    ledger: Ledger,
    /// The last call may have claimed refs that we never heard of.
    unsure: bool,
    swept_at: Instant,
}

impl Claims {
    pub fn new(ledger: &Ledger) -> Self {
        Self { ledger: ledger.patient(), unsure: false, swept_at: Instant::now() }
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
                    self.ledger.note_lost_answer();
                    back_off(failures).await;
                    failures += 1;
                }
            }
        }
    }

    fn is_time_to_sweep(&self) -> bool {
        self.ledger.shared.answer_lost_at.lock().is_some_and(|lost_at| {
            let pause = self.swept_at.saturating_duration_since(lost_at);
            self.swept_at.elapsed() >= pause.clamp(SOONEST_SWEEP, LATEST_SWEEP)
        })
    }

    async fn claim(
        &mut self,
        queues: &[String],
        limit: u32,
    ) -> Result<Vec<(pb::Ref, Signal)>, Problem> {
        self.ledger.attend().await?;
        let recover = std::mem::replace(&mut self.unsure, true) || self.is_time_to_sweep();
        let (ledger, shared) = (&self.ledger, &self.ledger.shared);
        let request = pb::ClaimRequest {
            owner: shared.owner.clone(),
            queues: queues.to_vec(),
            limit,
            recover,
            sequence: shared.claim_calls.fetch_add(1, Ordering::Relaxed),
        };
        let mut claimed = Vec::new();
        for found in shared.client.clone().claim(request).await?.into_inner().refs {
            if recover && shared.signals.has_subscriber(&found.name) {
                continue;
            }
            let signal = ledger.signal(&found.name);
            // Whoever worked on it may have let go just after it was listed.
            let found = match recover {
                true => ledger.get(&found.name).await?.filter(|now| ledger.is_ours(now)),
                false => Some(found),
            };
            claimed.extend(found.map(|found| (found, signal)));
        }
        if recover {
            self.swept_at = Instant::now();
        }
        self.unsure = false;
        Ok(claimed)
    }
}
