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
        match self.serve_here(turn, None, live, || live.unwanted()).await {
            Some(outcome) => Ok(outcome),
            None => Box::pin(self.enqueue(turn)).await,
        }
    }

    /// Offers the turn to one worker after another until one finishes it. `None` if none is left.
    async fn serve_here<Stop: Future<Output = ()>>(
        &self,
        turn: &Turn,
        mut seat: Option<Seat>,
        live: &Live,
        stop: impl Fn() -> Stop,
    ) -> Option<pb::TurnOutcome> {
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
                (_, Err(Fault::WorkerLost)) => {
                    live.notice("the worker was lost; offering the turn to another")
                }
                (transcript, result) => return Some(turn.conclude(&transcript, result)),
            }
        }
    }
}
