//! Workers: processes that hold a stream to a gateway and serve turns on it.
//!
//! A turn goes straight to a worker on this gateway if there is one. Otherwise it is stored in a
//! queue of the agent's name, from which any gateway that has such a worker claims it.

mod connection;
mod pool;
mod presence;
mod queue;
mod stream;

pub use pool::{Pool, Seat};
use threadle_proto::{Problem, pb};

use crate::Gateway;
use crate::adapter::Adapter;
use crate::live::Live;
use crate::outcome::Fault;
use crate::turn::Turn;

/// A turn fails once it has lost this many workers, since it may be what kills them.
pub const MAX_LOSSES: u32 = 10;

/// The queue of an agent's turns. Questions have their own, as not every worker answers them.
fn queue_name(agent: &str, for_questions: bool) -> String {
    if for_questions { format!("worker-questions/{agent}") } else { format!("worker/{agent}") }
}

impl Gateway {
    pub async fn take_by_worker(
        &self,
        turn: &Turn,
        live: &Live,
    ) -> Result<pb::TurnOutcome, Problem> {
        if turn.request.resumed
            && let Some(outcome) = Box::pin(self.queued_outcome(turn)).await?
        {
            return Ok(outcome);
        }
        let mut losses = 0;
        match self.serve_here(turn, None, &mut losses, live, || live.unwanted()).await {
            Some(outcome) => Ok(outcome),
            None => Box::pin(self.enqueue(turn, losses)).await,
        }
    }

    /// Offers the turn to one worker after another until one finishes it. `None` if it is to wait
    /// in the queue. `losses` counts the workers that were lost while they had it.
    async fn serve_here<Stop: Future<Output = ()>>(
        &self,
        turn: &Turn,
        mut seat: Option<Seat>,
        losses: &mut u32,
        live: &Live,
        stop: impl Fn() -> Stop,
    ) -> Option<pb::TurnOutcome> {
        let _pass = match self.pass_at_once(turn) {
            Some(pass) => pass,
            None => {
                // The worker may have other agents to serve meanwhile.
                seat = None;
                match Box::pin(self.wait_for_pass(turn, stop())).await {
                    Ok(pass) => pass,
                    Err(outcome) => return Some(outcome),
                }
            }
        };
        let queue = queue_name(&turn.request.agent, turn.is_question());
        loop {
            let seat = match seat.take() {
                Some(seat) => seat,
                None => tokio::select! {
                    biased;
                    seat = self.workers.seat(&queue) => seat?,
                    () = stop() => return Some(turn.conclude(&Default::default(), Err(Fault::stopped()))),
                },
            };
            match self.converse(turn, &Adapter::Worker(&seat), live, stop()).await {
                (_, Err(Fault::WorkerLost)) if *losses + 1 < MAX_LOSSES => *losses += 1,
                (transcript, result) => return Some(turn.conclude(&transcript, result)),
            }
            live.notice("the worker was lost; offering the turn to another");
            if *losses > 1 {
                return None;
            }
        }
    }
}
