//! Many exchanges on one long-lived stream, which costs a fraction of a call for each.
//!
//! The stream is opened on first use and again after it breaks. Where there are several replicas,
//! each gets a stream, and they take new exchanges in turn. Nothing here blocks one exchange on
//! another, so callers bound their own requests in flight.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use threadle_proto::{Problem, pb};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Request, Response, Status, Streaming};

use crate::replicas::{Replica, ReplicaId, Replicas};

/// A response that says which request it answers.
pub trait Tagged: Send + 'static {
    fn tag(&self) -> u64;
}

impl Tagged for pb::CommitResponse {
    fn tag(&self) -> u64 {
        self.tag
    }
}

impl Tagged for pb::RunTurnResponse {
    fn tag(&self) -> u64 {
        self.tag
    }
}

impl Tagged for pb::PipelineResponse {
    fn tag(&self) -> u64 {
        self.tag
    }
}

type Opening<Res> = BoxFuture<'static, Result<Response<Streaming<Res>>, Status>>;
type Outgoing<Req> = Request<UnboundedReceiverStream<Req>>;
type Open<Req, Res> = dyn Fn(Outgoing<Req>) -> Opening<Res> + Send + Sync;
/// Where a stream goes. `None` leaves that to the transport.
type Lane = Option<ReplicaId>;

pub struct Mux<Req, Res> {
    /// Ends the stream.
    closed: CancellationToken,
    open: Box<Open<Req, Res>>,
    state: Arc<Mutex<State<Req, Res>>>,
}

struct State<Req, Res> {
    /// Known from the first response, if the transport has replicas.
    replicas: Option<Arc<Replicas>>,
    streams: BTreeMap<Lane, mpsc::UnboundedSender<Req>>,
    pending: HashMap<u64, (Lane, Responses<Res>)>,
    last_tag: u64,
}

/// Boxed, because a channel sets aside room for 32 items at once.
type Responses<Res> = mpsc::UnboundedSender<Box<Result<Res, Problem>>>;

pub struct Exchange<Req, Res> {
    pub tag: u64,
    requests: mpsc::UnboundedSender<Req>,
    responses: mpsc::UnboundedReceiver<Box<Result<Res, Problem>>>,
    state: Arc<Mutex<State<Req, Res>>>,
}

impl<Req: Send + 'static, Res: Tagged> Mux<Req, Res> {
    /// The stream ends when `stopped` is cancelled, or this is dropped.
    pub fn new(
        stopped: &CancellationToken,
        open: impl Fn(Outgoing<Req>) -> Opening<Res> + Send + Sync + 'static,
    ) -> Self {
        let state = State {
            replicas: None,
            streams: BTreeMap::new(),
            pending: HashMap::new(),
            last_tag: 0,
        };
        Self {
            closed: stopped.child_token(),
            open: Box::new(open),
            state: Arc::new(Mutex::new(state)),
        }
    }

    /// Reserves a tag. Responses under it reach the exchange until that is dropped.
    pub fn exchange(&self) -> Exchange<Req, Res> {
        let (sender, responses) = mpsc::unbounded_channel();
        let mut state = self.state.lock();
        state.last_tag += 1;
        let tag = state.last_tag;
        let replica = state.replicas.as_ref().and_then(|replicas| replicas.next());
        let lane = replica.as_ref().map(|replica| replica.id);
        state.pending.insert(tag, (lane, sender));
        let requests = state.streams.entry(lane).or_insert_with(|| self.connect(replica)).clone();
        Exchange { tag, requests, responses, state: Arc::clone(&self.state) }
    }

    fn connect(&self, replica: Option<Replica>) -> mpsc::UnboundedSender<Req> {
        let (requests, outgoing) = mpsc::unbounded_channel();
        let mut outgoing = Request::new(UnboundedReceiverStream::new(outgoing));
        let lane = replica.as_ref().map(|replica| replica.id);
        if let Some(replica) = replica {
            outgoing.extensions_mut().insert(replica);
        }
        let opening = (self.open)(outgoing);
        let state = Arc::clone(&self.state);
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
            let problem = dispatch(opening, &state).await.map_or_else(Problem::from, |()| lost());
            let mut state = state.lock();
            state.streams.remove(&lane);
            for (_, (_, exchange)) in state.pending.extract_if(|_, (on, _)| *on == lane) {
                let _ = exchange.send(Box::new(Err(problem.clone())));
            }
        }));
        requests
    }
}

impl<Req, Res> Drop for Mux<Req, Res> {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

async fn dispatch<Req, Res: Tagged>(
    opening: Opening<Res>,
    state: &Mutex<State<Req, Res>>,
) -> Result<(), Status> {
    let (_, mut responses, mut extensions) = opening.await?.into_parts();
    state.lock().replicas = extensions.remove();
    while let Some(response) = responses.message().await? {
        if let Some((_, exchange)) = state.lock().pending.get(&response.tag()) {
            let _ = exchange.send(Box::new(Ok(response)));
        }
    }
    Ok(())
}

fn lost() -> Problem {
    Problem::new(Code::Unavailable, "STREAM_LOST", "the stream to the service ended")
}

impl<Req, Res> Exchange<Req, Res> {
    /// If the stream is broken, the next [`receive`](Self::receive) says so.
    pub fn send(&self, request: Req) {
        let _ = self.requests.send(request);
    }

    /// It is safe to cancel.
    pub async fn receive(&mut self) -> Result<Res, Problem> {
        self.responses.recv().await.map_or_else(|| Err(lost()), |response| *response)
    }
}

impl<Req, Res> Drop for Exchange<Req, Res> {
    fn drop(&mut self) {
        self.state.lock().pending.remove(&self.tag);
    }
}
