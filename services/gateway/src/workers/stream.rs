//! The life of a worker's stream, from its hello to its last heartbeat.

use std::sync::Arc;

use futures::Stream;
use prost::Message;
use threadle_config::AgentKind;
use threadle_proto::pb::gateway_frame::Kind as Order;
use threadle_proto::pb::worker_frame::Kind as Frame;
use threadle_proto::{Problem, pb};
use threadle_service::auth::Caller;
use threadle_service::problems;
use tokio::sync::{mpsc, oneshot};
use tokio::time::MissedTickBehavior;
use tonic::{Code, Streaming};

use super::connection::Connection;
use super::pool::Membership;
use super::queue_name;
use crate::Gateway;

const MAX_AGENTS: usize = 256;
const MAX_CONCURRENCY: u32 = 100_000;
const SILENT_INTERVALS: u32 = 3;
/// A message takes no more frames once it is this large.
const BATCH_BYTES: usize = 1 << 20;

type Incoming = Streaming<pb::WorkRequest>;

impl Gateway {
    /// Serves one worker, and returns what is to be sent to it.
    pub fn work(
        self: Arc<Self>,
        caller: Option<Arc<Caller>>,
        incoming: Incoming,
    ) -> impl Stream<Item = Result<pb::WorkResponse, Problem>> {
        let (outgoing, mut frames) = mpsc::unbounded_channel();
        let (end, mut ended) = oneshot::channel();
        self.host.clone().spawn(async move {
            let connection = Connection::new(outgoing);
            let _ = end.send(self.serve(caller, incoming, &connection).await);
        });
        async_stream::try_stream! {
            loop {
                let first = tokio::select! {
                    biased;
                    Some(frame) = frames.recv() => Ok(frame),
                    result = &mut ended => Err(result.unwrap_or_else(|_| Err(problems::stopping()))),
                };
                match first {
                    Ok(first) => yield batch(first, &mut frames),
                    Err(result) => break result?,
                }
            }
        }
    }

    async fn serve(
        self: &Arc<Self>,
        caller: Option<Arc<Caller>>,
        mut incoming: Incoming,
        connection: &Arc<Connection>,
    ) -> Result<(), Problem> {
        let interval = self.host.config.server.worker_heartbeat;
        let first = tokio::time::timeout(interval * SILENT_INTERVALS, incoming.message()).await;
        let first =
            first.map_err(|_| silent())??.and_then(|request| request.frames.into_iter().next());
        let Some(Frame::Hello(mut hello)) = first.and_then(|frame| frame.kind) else {
            return Err(problems::invalid("a worker's first frame must be `hello`"));
        };
        hello.agents.sort();
        hello.agents.dedup();
        self.admit(&hello, caller.as_deref())?;
        if self.host.draining.is_cancelled() {
            return Err(problems::stopping());
        }

        let presence = self.announce(&hello, caller.as_ref().map_or("", |it| &it.name)).await?;
        connection
            .send(0, Order::Welcome(pb::Welcome { heartbeat_interval: Some(interval.into()) }));
        let kinds = if hello.answers_questions { &[false, true][..] } else { &[false] };
        let queues = kinds
            .iter()
            .flat_map(|&kind| hello.agents.iter().map(move |agent| queue_name(agent, kind)));
        let (membership, unclaimed) =
            self.workers.join(Arc::clone(connection), queues.collect(), hello.concurrency.max(1));
        for queue in unclaimed {
            self.host.spawn(Arc::clone(self).claim_turns(queue));
        }
        let result = self.listen(incoming, connection, membership).await;
        connection.close();
        self.withdraw(presence).await;
        result
    }

    fn admit(&self, hello: &pb::Hello, caller: Option<&Caller>) -> Result<(), Problem> {
        if !(1..=MAX_AGENTS).contains(&hello.agents.len()) || hello.concurrency > MAX_CONCURRENCY {
            return Err(problems::invalid(format_args!(
                "a worker serves 1 to {MAX_AGENTS} agents, and at most {MAX_CONCURRENCY} turns at once"
            )));
        }
        for name in &hello.agents {
            caller.map(|caller| caller.act_as(name)).transpose()?;
            if !self
                .host
                .config
                .agent(name)
                .is_ok_and(|agent| matches!(agent.kind, AgentKind::Worker))
            {
                let message = format!("the config does not name {name:.80?} as a worker");
                return Err(Problem::new(Code::FailedPrecondition, "NOT_A_WORKER", message).hint(
                    format_args!(
                        "add `[agents.{name:.80?}]` with `kind = \"worker\"` to the server's config"
                    ),
                ));
            }
        }
        Ok(())
    }

    async fn listen(
        &self,
        mut incoming: Incoming,
        connection: &Connection,
        membership: Membership,
    ) -> Result<(), Problem> {
        let mut membership = Some(membership);
        let mut ticks = tokio::time::interval(self.host.config.server.worker_heartbeat);
        // If it is we who were frozen, the worker gets its full time to be heard.
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.reset();
        let mut silent_ticks = 0;
        let mut draining = std::pin::pin!(self.host.draining.cancelled());
        loop {
            tokio::select! {
                // The worker finishes what it has, and is then free to serve another gateway.
                () = &mut draining, if !connection.seats.is_closed() => {
                    drop(membership.take());
                    connection.seats.close();
                }
                () = connection.seats.wait(), if connection.seats.is_closed() => return Err(problems::stopping()),
                request = incoming.message() => {
                    let Some(request) = request? else { return Ok(()) };
                    silent_ticks = 0;
                    for frame in request.frames {
                        match frame.kind {
                            Some(Frame::Drain(_)) => drop(membership.take()),
                            Some(Frame::Heartbeat(_) | Frame::Hello(_)) | None => {}
                            Some(kind) => connection.deliver(frame.assignment_id, kind),
                        }
                    }
                }
                _ = ticks.tick() => {
                    silent_ticks += 1;
                    if silent_ticks > SILENT_INTERVALS {
                        return Err(silent());
                    }
                    connection.send(0, Order::Heartbeat(pb::Heartbeat {}));
                }
            }
        }
    }
}

fn silent() -> Problem {
    Problem::new(
        Code::Unavailable,
        "WORKER_SILENT",
        "the worker sent no heartbeat, and was taken for dead",
    )
}

fn batch(
    first: pb::GatewayFrame,
    ready: &mut mpsc::UnboundedReceiver<pb::GatewayFrame>,
) -> pb::WorkResponse {
    let mut bytes = first.encoded_len();
    let mut frames = vec![first];
    while bytes < BATCH_BYTES
        && let Ok(frame) = ready.try_recv()
    {
        bytes += frame.encoded_len();
        frames.push(frame);
    }
    pb::WorkResponse { frames }
}
