//! Holds each agent to its `concurrency` and `rate`.
//!
//! Every agent has a line of its own, so none waits for another. A line is short: a turn that finds
//! it full is parked, and so takes none of the room that other agents' threads need.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use threadle_config::Throttle;
use threadle_proto::pb;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Interval, MissedTickBehavior};

use crate::Gateway;
use crate::outcome::{self, Fault, Transcript};
use crate::turn::Turn;

/// A line holds this fraction of `[limits] runs`.
const LINES_IN_RUNS: usize = 20;
const SHORTEST_PARKING: Duration = Duration::from_secs(1);
const LONGEST_PARKING: Duration = Duration::from_secs(60);
const GATES_KEPT: usize = 1024;

/// By the agent's name.
#[derive(Default)]
pub struct Gates(Mutex<HashMap<String, Arc<Gate>>>);

struct Gate {
    places: Arc<Semaphore>,
    /// Ticks when the next turn may start.
    starts: Option<tokio::sync::Mutex<Interval>>,
    /// How many turns wait, and since when some have.
    line: Mutex<(usize, Instant)>,
}

/// The turn counts as running until this is dropped.
pub type Pass = OwnedSemaphorePermit;

struct InLine<'a>(&'a Gate);

impl Gates {
    fn of(&self, turn: &Turn) -> Arc<Gate> {
        let mut gates = self.0.lock();
        if let Some(gate) = gates.get(&turn.request.agent) {
            return Arc::clone(gate);
        }
        // Patterns and models make for any number of names.
        if gates.len() >= gates.capacity().max(GATES_KEPT) {
            gates.retain(|_, it| Arc::strong_count(it) > 1 || Arc::strong_count(&it.places) > 1);
        }
        let gate = Arc::new(Gate::new(turn.agent.throttle));
        gates.insert(turn.request.agent.clone(), Arc::clone(&gate));
        gate
    }
}

impl Gate {
    fn new(Throttle { concurrency, spacing }: Throttle) -> Self {
        let starts = spacing.map(|spacing| {
            let mut starts = tokio::time::interval(spacing);
            starts.set_missed_tick_behavior(MissedTickBehavior::Delay);
            starts.into()
        });
        let line = Mutex::new((0, Instant::now()));
        Self { places: Arc::new(Semaphore::new(concurrency)), starts, line }
    }

    /// If the line is full, says when to come back: the longer it has not been empty, the later.
    fn join(&self, room: usize) -> Result<InLine<'_>, Duration> {
        let (waiting, since) = &mut *self.line.lock();
        if *waiting >= room {
            let longest = since.elapsed().clamp(SHORTEST_PARKING, LONGEST_PARKING);
            return Err(longest.mul_f64(0.5 + fastrand::f64() / 2.0));
        }
        if *waiting == 0 {
            *since = Instant::now();
        }
        *waiting += 1;
        Ok(InLine(self))
    }
}

impl InLine<'_> {
    async fn wait(self) -> Pass {
        let place = Arc::clone(&self.0.places).acquire_owned().await;
        if let Some(starts) = &self.0.starts {
            starts.lock().await.tick().await;
        }
        place.expect("the semaphore is never closed")
    }
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        self.0.line.lock().0 -= 1;
    }
}

impl Gateway {
    /// Lets the turn start now, if its agent has room and no `rate`.
    pub fn pass_at_once(&self, turn: &Turn) -> Option<Pass> {
        let gate = Some(self.gates.of(turn)).filter(|gate| gate.starts.is_none())?;
        Arc::clone(&gate.places).try_acquire_owned().ok()
    }

    /// Waits in the agent's line. A turn that is not to start here has an outcome instead.
    pub async fn wait_for_pass(
        &self,
        turn: &Turn,
        stop: impl Future<Output = ()>,
    ) -> Result<Pass, pb::TurnOutcome> {
        let (gate, room) = (self.gates.of(turn), self.host.config.limits.runs);
        let in_line = gate.join(room.div_ceil(LINES_IN_RUNS)).map_err(|later| {
            outcome::parked(format!("agent {}", turn.request.agent), Some(later))
        })?;
        tokio::select! {
            pass = in_line.wait() => Ok(pass),
            () = stop => Err(turn.conclude(&Transcript::default(), Err(Fault::stopped()))),
            () = self.host.draining.cancelled() => Err(Transcript::default().ended(outcome::ask_again())),
        }
    }
}
