//! Many exchanges on one long-lived stream, which costs a fraction of a call for each.
//!
//! The stream is opened on first use and again after it breaks. Nothing here blocks one exchange
//! on another, so callers bound their own requests in flight.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use threadle_proto::{Problem, pb};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Response, Status, Streaming};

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
type Open<Req, Res> = dyn Fn(UnboundedReceiverStream<Req>) -> Opening<Res> + Send + Sync;

pub struct Mux<Req, Res> {
    /// Ends the stream.
    closed: CancellationToken,
    open: Box<Open<Req, Res>>,
    state: Arc<Mutex<State<Req, Res>>>,
}

struct State<Req, Res> {
    requests: Option<mpsc::UnboundedSender<Req>>,
    /// Boxed, because a channel sets aside room for 32 items at once.
    pending: HashMap<u64, mpsc::UnboundedSender<Box<Result<Res, Problem>>>>,
    last_tag: u64,
}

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
        open: impl Fn(UnboundedReceiverStream<Req>) -> Opening<Res> + Send + Sync + 'static,
    ) -> Self {
        let state = State { requests: None, pending: HashMap::new(), last_tag: 0 };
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
        state.pending.insert(tag, sender);
        let requests = state.requests.get_or_insert_with(|| self.connect()).clone();
        Exchange { tag, requests, responses, state: Arc::clone(&self.state) }
    }

    fn connect(&self) -> mpsc::UnboundedSender<Req> {
        let (requests, outgoing) = mpsc::unbounded_channel();
        let opening = (self.open)(UnboundedReceiverStream::new(outgoing));
        let state = Arc::clone(&self.state);
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
            let problem = dispatch(opening, &state).await.map_or_else(Problem::from, |()| lost());
            let mut state = state.lock();
            state.requests = None;
            for (_, exchange) in state.pending.drain() {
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
    let mut responses = opening.await?.into_inner();
    while let Some(response) = responses.message().await? {
        if let Some(exchange) = state.lock().pending.get(&response.tag()) {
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
