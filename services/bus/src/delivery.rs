//! The rules of delivery, for every store. Pure.
//!
//! An entry's turn is odd while a consumer has it and even while it waits, and a store adds one
//! each time that it is taken. So an entry that is taken at an even turn was never answered. The
//! turn also fences: what a consumer says about an earlier one changes nothing.

use std::time::Duration;

use threadle_config::Bus;
use threadle_record::Millis;

use crate::store::{Change, Terms};

const MAX_REASON_BYTES: usize = 1000;

#[derive(Clone, Copy)]
pub struct Rules<'a>(pub &'a Bus);

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Deliver { attempt: u32 },
    Lapsed(Change),
}

impl Rules<'_> {
    pub fn terms(self, now: Millis) -> Terms {
        let Bus { ack_wait, dedup_window, mailbox_messages, .. } = *self.0;
        Terms {
            now,
            lease: millis(ack_wait),
            window: millis(dedup_window),
            capacity: mailbox_messages,
        }
    }

    /// What to do with an entry that has just been taken, and is now at `turn`.
    pub fn on_taken(self, turn: u32) -> Verdict {
        if !turn.is_multiple_of(2) {
            return Verdict::Deliver { attempt: turn.div_ceil(2) };
        }
        let reason = format!("it was not acknowledged within {:?}", self.0.ack_wait);
        Verdict::Lapsed(self.on_failure(turn, &reason))
    }

    pub fn on_failure(self, turn: u32, reason: &str) -> Change {
        let attempts = turn.div_ceil(2);
        match self.0.retry.delay(attempts) {
            Some(delay) => Change::Hold { turn: attempts.saturating_mul(2), delay: millis(delay) },
            None => {
                let reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].to_owned();
                Change::Bury { attempts, reason }
            }
        }
    }

    pub fn on_extension(self, turn: u32) -> Change {
        Change::Hold { turn, delay: millis(self.0.ack_wait) }
    }

    /// Puts back a delivery that nobody tried.
    pub fn on_return(self, turn: u32) -> Change {
        Change::Hold { turn: turn - 1, delay: 0 }
    }

    /// How often to look for entries that have fallen due, which nothing announces.
    pub fn recheck_interval(self) -> Duration {
        let shortest = self.0.retry.initial.min(self.0.ack_wait);
        (shortest / 2).clamp(Duration::from_millis(10), Duration::from_millis(500))
    }
}

fn millis(duration: Duration) -> Millis {
    duration.as_millis() as Millis
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use threadle_config::Config;

    use super::*;

    #[derive(Clone, Debug)]
    enum Conduct {
        Refuse,
        Ignore,
        GiveBack,
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_mix_of_failures_gets_the_same_retries_and_waits(
            retries in 0..9_u32,
            conduct in prop::collection::vec(
                prop::sample::select(&[Conduct::Refuse, Conduct::Ignore, Conduct::GiveBack][..]),
                0..30,
            ),
        ) {
            let text = format!("[bus]\nretry.attempts = {retries}");
            let config = Config::parse(&text, "/config.toml".as_ref(), "/data".into()).unwrap();
            let rules = Rules(&config.bus);
            let (mut turn, mut failures) = (0, 0);
            for conduct in conduct.into_iter().chain(std::iter::repeat(Conduct::Refuse)) {
                turn += 1;
                prop_assert_eq!(rules.on_taken(turn), Verdict::Deliver { attempt: failures + 1 });
                prop_assert_eq!(rules.on_extension(turn), Change::Hold { turn, delay: 30_000 });
                let change = match (&conduct, rules.on_taken(turn + 1)) {
                    (Conduct::GiveBack, _) => rules.on_return(turn),
                    (Conduct::Refuse, _) => rules.on_failure(turn, "no"),
                    (Conduct::Ignore, Verdict::Lapsed(change)) => change,
                    (Conduct::Ignore, verdict) => panic!("{verdict:?} with no backoff"),
                };
                let failed = !matches!(conduct, Conduct::GiveBack);
                failures += u32::from(failed);
                match change {
                    Change::Hold { turn: next, delay } => {
                        prop_assert!(failures <= retries);
                        prop_assert_eq!(delay, if failed { 30_000.min(500 << failures) } else { 0 });
                        turn = next;
                    }
                    Change::Bury { attempts, .. } => {
                        prop_assert_eq!((attempts, failures), (retries + 1, retries + 1));
                        break;
                    }
                }
            }
        }
    }
}
