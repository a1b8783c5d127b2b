//! One stream to the gateway, and the handlers that run for it. Dropping it cancels them all.

use std::any::Any;
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, Stream};
use prost::Message;
use threadle_proto::pb::{gateway_frame, worker_frame};
use threadle_proto::{Problem, pb};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Code, Streaming};

use super::turn::{Outbox, Turn};
use super::{Handlers, Reply, TurnError};
use crate::Client;
use crate::events::next_message;

const QUEUED_FRAMES: usize = 4096;
/// A batch takes no more frames once it is this large.
const BATCH_BYTES: usize = 1 << 20;
const WELCOME_TIMEOUT: Duration = Duration::from_secs(15);
const MISSED_HEARTBEATS: u32 = 3;

pub(super) struct Connection {
    client: Client,
    handlers: Arc<Handlers>,
    incoming: Streaming<pb::WorkResponse>,
    outgoing: mpsc::Sender<pb::WorkerFrame>,
    /// Dropping it ends our half of the stream, after the frames that are queued.
    hang_up: DropGuard,
    /// Each task ends with its assignment's id.
    tasks: JoinSet<u32>,
    assignments: HashMap<u32, Assignment>,
    heartbeat: Interval,
    silent_beats: u32,
}

/// Dropping it cancels its handler.
struct Assignment {
    cancel: DropGuard,
    /// A cleanup has none.
    turn: Option<Turn>,
}

impl Connection {
    /// Says hello and waits for the welcome.
    pub async fn open(
        client: &Client,
        hello: pb::Hello,
        handlers: Arc<Handlers>,
    ) -> Result<Self, Problem> {
        let (outgoing, queue) = mpsc::channel(QUEUED_FRAMES);
        Outbox::new(0, &outgoing).send(worker_frame::Kind::Hello(hello)).await;
        let closed = CancellationToken::new();
        let hang_up = closed.clone().drop_guard();
        let greet = async {
            let mut incoming = client.gateway().work(batches(queue, closed)).await?.into_inner();
            let first = next_message(&mut incoming).await?;
            Ok::<_, Problem>((incoming, first))
        };
        let (incoming, first) = timeout(WELCOME_TIMEOUT, greet).await.map_err(|_| silent())??;
        let mut connection = Self {
            client: client.clone(),
            handlers,
            incoming,
            outgoing,
            hang_up,
            tasks: JoinSet::new(),
            assignments: HashMap::new(),
            heartbeat: every(WELCOME_TIMEOUT),
            silent_beats: 0,
        };
        connection.receive(first);
        Ok(connection)
    }

    /// Serves until the stream is lost, and returns why. Cancel safe.
    pub async fn serve(&mut self) -> Problem {
        loop {
            if let Err(problem) = self.advance().await {
                return problem;
            }
        }
    }

    /// Asks for no more assignments, finishes those in hand, and hangs up.
    pub async fn drain(mut self) -> Result<(), Problem> {
        Outbox::new(0, &self.outgoing).send(worker_frame::Kind::Drain(pb::Drain {})).await;
        while !self.tasks.is_empty() {
            self.advance().await?;
        }
        drop(self.hang_up);
        // The gateway ends its half once it has read ours, so the last replies have then arrived.
        let farewell = async { while next_message(&mut self.incoming).await.is_ok() {} };
        timeout(self.heartbeat.period() * MISSED_HEARTBEATS, farewell).await.map_err(|_| silent())
    }

    async fn advance(&mut self) -> Result<(), Problem> {
        tokio::select! {
            response = next_message(&mut self.incoming) => self.receive(response?),
            Some(Ok(assignment)) = self.tasks.join_next() => {
                if let Some(finished) = self.assignments.remove(&assignment) {
                    finished.cancel.disarm();
                }
            }
            _ = self.heartbeat.tick() => {
                self.silent_beats += 1;
                if self.silent_beats > MISSED_HEARTBEATS {
                    return Err(silent());
                }
                // A full queue holds frames that will do as well as a heartbeat.
                let kind = Some(worker_frame::Kind::Heartbeat(pb::Heartbeat {}));
                self.outgoing.try_send(pb::WorkerFrame { assignment_id: 0, kind }).ok();
            }
        }
        Ok(())
    }

    fn receive(&mut self, response: pb::WorkResponse) {
        self.silent_beats = 0;
        for pb::GatewayFrame { assignment_id: id, kind } in response.frames {
            match kind {
                Some(gateway_frame::Kind::Welcome(welcome)) => {
                    let period = welcome.heartbeat_interval.and_then(|time| time.try_into().ok());
                    if let Some(period) = period.filter(|period: &Duration| !period.is_zero()) {
                        self.heartbeat = every(period);
                    }
                }
                Some(gateway_frame::Kind::Turn(request)) => {
                    let handlers = Arc::clone(&self.handlers);
                    let cancel = CancellationToken::new();
                    let outbox = Outbox::new(id, &self.outgoing);
                    let turn = Turn::new(request, self.client.clone(), outbox, cancel.clone());
                    self.spawn(
                        id,
                        Some(turn.clone()),
                        cancel,
                        async move { handlers.take(turn).await },
                    );
                }
                Some(gateway_frame::Kind::Cleanup(session)) => {
                    let handlers = Arc::clone(&self.handlers);
                    let work = async move { handlers.clean_up(session).await };
                    self.spawn(id, None, CancellationToken::new(), work);
                }
                Some(gateway_frame::Kind::Cancel(_)) => drop(self.assignments.remove(&id)),
                Some(gateway_frame::Kind::Answer(answer)) => {
                    if let Some(turn) = self.turn(id) {
                        turn.inbox().answer(answer);
                    }
                }
                Some(gateway_frame::Kind::Note(note)) => {
                    if let Some(turn) = self.turn(id) {
                        turn.inbox().note(note);
                    }
                }
                Some(gateway_frame::Kind::Heartbeat(_)) | None => {}
            }
        }
    }

    fn turn(&self, id: u32) -> Option<&Turn> {
        self.assignments.get(&id)?.turn.as_ref()
    }

    /// Runs an assignment. However it ends, one last frame frees its place.
    fn spawn(
        &mut self,
        id: u32,
        turn: Option<Turn>,
        cancel: CancellationToken,
        work: impl Future<Output = Result<Reply, TurnError>> + Send + 'static,
    ) {
        self.assignments.insert(id, Assignment { cancel: cancel.clone().drop_guard(), turn });
        let outbox = Outbox::new(id, &self.outgoing);
        self.tasks.spawn(async move {
            let outcome = cancel.run_until_cancelled(AssertUnwindSafe(work).catch_unwind()).await;
            let outcome = match outcome {
                Some(Ok(outcome)) => outcome,
                Some(Err(panic)) => Err(panicked(&*panic)),
                None => Err(TurnError::transient("the turn was cancelled")),
            };
            outbox.send(outcome.map_or_else(TurnError::into_frame, Reply::into_frame)).await;
            id
        });
    }
}

/// Puts all the frames that are ready into one message.
fn batches(
    mut queue: mpsc::Receiver<pb::WorkerFrame>,
    closed: CancellationToken,
) -> impl Stream<Item = pb::WorkRequest> + Send + 'static {
    async_stream::stream! {
        loop {
            let first = tokio::select! {
                biased;
                Some(frame) = queue.recv() => frame,
                () = closed.cancelled() => break,
            };
            let mut bytes = first.encoded_len();
            let mut frames = vec![first];
            while bytes < BATCH_BYTES && let Ok(frame) = queue.try_recv() {
                bytes += frame.encoded_len();
                frames.push(frame);
            }
            yield pb::WorkRequest { frames };
        }
    }
}

fn every(period: Duration) -> Interval {
    let mut interval = interval_at(Instant::now() + period, period);
    // A burst of ticks after this process was held up would condemn a healthy gateway.
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}

fn silent() -> Problem {
    Problem::new(Code::Unavailable, "", "the gateway stopped answering")
}

pub(super) fn panicked(panic: &(dyn Any + Send)) -> TurnError {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or_else(|| panic.downcast_ref().copied()).unwrap_or("no message");
    TurnError::transient(format_args!("the handler panicked: {message}"))
}
