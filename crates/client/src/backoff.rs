//! The pause between attempts: it doubles, with jitter, until patience runs out.

use std::time::Duration;

use threadle_proto::Problem;
use tokio::time::{Instant, sleep};

const SHORTEST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(2);

pub(crate) struct Backoff {
    patience: Duration,
    delay: Duration,
    /// Patience counts from the first failure, since a call may itself wait for hours.
    failing_since: Option<Instant>,
}

impl Backoff {
    pub fn new(patience: Duration) -> Self {
        Self { patience, delay: SHORTEST, failing_since: None }
    }

    /// The server answered, so the next failure starts a new series.
    pub fn reset(&mut self) {
        *self = Self::new(self.patience);
    }

    /// Waits until it is time to try again, or returns the problem if trying again is no use.
    pub async fn wait_after(&mut self, problem: Problem) -> Result<(), Problem> {
        let spent = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        let left = self.patience.saturating_sub(spent);
        if !problem.is_transient() || left.is_zero() {
            return Err(problem);
        }
        tracing::warn!(%problem, "the server is unavailable; trying again");
        sleep(self.delay.mul_f64(0.5 + fastrand::f64() / 2.0).min(left)).await;
        self.delay = LONGEST.min(self.delay * 2);
        Ok(())
    }
}
