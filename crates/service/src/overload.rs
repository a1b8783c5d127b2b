//! Bounds what a process holds for its callers: open calls, their requests' bytes, and runs.
//!
//! What is past a limit is refused before anything is stored. Work that was accepted is never
//! refused, so neither are the calls between services that it depends on.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, ready};

use http::Request;
use http_body::Frame;
use threadle_client::Transport;
use threadle_config::Limits;
use threadle_proto::Problem;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::{ServiceExt, service_fn};

/// Calls that accepted work needs, or that make for less work.
const NEVER_REFUSED: &[&str] = &[
    "/grpc.health.v1.Health/",
    "/threadle.v1.Ledger/",
    "/threadle.v1.AgentGateway/RunTurn",
    "/threadle.v1.AgentGateway/Work",
    "/threadle.v1.AgentGateway/CloseSessions",
    "/threadle.v1.ThreadService/PauseThread",
    "/threadle.v1.ThreadService/StopThread",
    "/threadle.v1.ThreadService/CancelThread",
    "/threadle.v1.PlanService/CancelPlan",
    "/threadle.v1.SessionService/CancelTurn",
    "/threadle.v1.SessionService/AnswerQuestion",
    // One runs at a time, and keeps nothing of a request that may be gigabytes long.
    "/threadle.v1.StepService/RestoreStore",
];

/// How much of something is in use, against the limit that a key of `[limits]` sets.
#[derive(Clone)]
pub struct Budget(Arc<Account>);

struct Account {
    used: AtomicUsize,
    limit: usize,
    key: &'static str,
}

/// A part of a budget, which is given back when this is dropped.
pub struct Share {
    budget: Budget,
    amount: AtomicUsize,
}

impl Budget {
    pub fn new(key: &'static str, limit: usize) -> Self {
        Self(Arc::new(Account { used: AtomicUsize::new(0), limit, key }))
    }

    pub fn count(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    pub fn room(&self) -> usize {
        self.0.limit.saturating_sub(self.count())
    }

    /// Takes a share even past the limit. New work then asks [`Share::check`].
    pub fn take(&self, amount: usize) -> Share {
        self.0.used.fetch_add(amount, Relaxed);
        Share { budget: self.clone(), amount: AtomicUsize::new(amount) }
    }

    pub fn admit(&self) -> Result<Share, Problem> {
        let share = self.take(1);
        share.check().map(|()| share)
    }
}

impl Share {
    /// Refuses if the budget is overdrawn. A share that is alone never is, or it could never pass.
    pub fn check(&self) -> Result<(), Problem> {
        let Account { limit, key, .. } = &*self.budget.0;
        if self.budget.count() <= self.amount.load(Relaxed).max(*limit) {
            return Ok(());
        }
        let message = format!("the server is at its limit of {limit} (`[limits] {key}`)");
        Err(Problem::new(Code::ResourceExhausted, "OVERLOADED", message)
            .hint("send the same request again later, or add replicas"))
    }

    fn grow(&self, amount: usize) {
        self.amount.fetch_add(amount, Relaxed);
        self.budget.0.used.fetch_add(amount, Relaxed);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.0.used.fetch_sub(*self.amount.get_mut(), Relaxed);
    }
}

/// What one call has in use, until its request and its response have both been dropped.
struct Call {
    _place: Share,
    bytes: Share,
    /// What a stream sends from then on is handled as it comes, and not kept.
    is_answered: AtomicBool,
}

pub(crate) fn limited(transport: Transport, limits: &Limits) -> Transport {
    let calls = Budget::new("calls", limits.calls);
    let bytes = Budget::new("request_bytes", limits.request_bytes);
    Transport::new(service_fn(move |request: Request<Body>| {
        let is_exempt = NEVER_REFUSED.iter().any(|start| request.uri().path().starts_with(start));
        let admitted = (!is_exempt).then(|| calls.admit().map(|place| (place, bytes.take(0))));
        let transport = transport.clone();
        async move {
            let Some((place, bytes)) = admitted.transpose()? else {
                return transport.oneshot(request).await;
            };
            let call = Arc::new(Call { _place: place, bytes, is_answered: AtomicBool::new(false) });
            let counted = |body| Body::new(Counted { body, call: Arc::clone(&call) });
            let response = transport.oneshot(request.map(counted)).await;
            call.is_answered.store(true, Relaxed);
            Ok(response?.map(counted))
        }
    }))
}

struct Counted {
    body: Body,
    call: Arc<Call>,
}

impl http_body::Body for Counted {
    type Data = <Body as http_body::Body>::Data;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, Status>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context)?);
        if let Some(data) = frame.as_ref().and_then(Frame::data_ref)
            && !self.call.is_answered.load(Relaxed)
        {
            self.call.bytes.grow(data.len());
            self.call.bytes.check().map_err(Status::from)?;
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
