//! `Ledger`: the store's primitives, and the waiting that turns them into streams.

use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt};
use threadle_proto::{Problem, pb};
use threadle_service::lookup::{self, Kind};
use threadle_service::{Replies, now, replies, telemetry};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tonic::{Code, Request, Response, Status, Streaming};
use tracing::Instrument;

use crate::Store;
use crate::metrics::CommitTimer;

/// A stream is read no further while this many of its commits are unanswered.
const COMMITS_IN_FLIGHT: usize = 4096;
/// Also how soon a dead owner is noticed, since nothing announces a death.
const CLAIM_WAIT: Duration = Duration::from_millis(500);

pub struct LedgerService(pub Arc<dyn Store>);

type Answer<T> = Result<Response<T>, Status>;

async fn commit(
    store: Arc<dyn Store>,
    request: pb::CommitRequest,
) -> Result<pb::CommitResponse, Status> {
    let tag = request.tag;
    let span =
        telemetry::child_of(&request.traceparent, tracing::info_span!(parent: None, "commit"));
    let timer = CommitTimer::start();
    let committed = store.commit(request).instrument(span).await;
    timer.stop(&committed);
    Ok(match committed {
        Ok(refs) => pb::CommitResponse { tag, refs, failure: None },
        Err(error) => {
            pb::CommitResponse { tag, refs: Vec::new(), failure: Some(Problem::from(error).into()) }
        }
    })
}

/// Waits until the store next fails to reach its database.
async fn cut_off(readiness: Option<watch::Receiver<bool>>) {
    let Some(mut ready) = readiness else { return std::future::pending().await };
    ready.mark_unchanged();
    while ready.changed().await.is_ok() && *ready.borrow() {}
}

#[tonic::async_trait]
impl pb::ledger_server::Ledger for LedgerService {
    type CommitStream = Replies<pb::CommitResponse>;
    type WatchLogStream = Replies<pb::WatchLogResponse>;
    type AttendStream = Replies<pb::AttendResponse>;

    async fn commit(
        &self,
        request: Request<Streaming<pb::CommitRequest>>,
    ) -> Answer<Self::CommitStream> {
        let store = Arc::clone(&self.0);
        let commits =
            request.into_inner().map_ok(move |request| commit(Arc::clone(&store), request));
        Ok(Response::new(commits.try_buffer_unordered(COMMITS_IN_FLIGHT).boxed()))
    }

    async fn get_record(
        &self,
        request: Request<pb::GetRecordRequest>,
    ) -> Answer<pb::GetRecordResponse> {
        let id = lookup::object_id(&request.get_ref().id)?.unwrap_or_default();
        let record = self.0.record(id).await?.ok_or_else(|| Kind::Object.not_found(id))?;
        Ok(Response::new(pb::GetRecordResponse { record }))
    }

    async fn get_ref(&self, request: Request<pb::GetRefRequest>) -> Answer<pb::GetRefResponse> {
        Ok(Response::new(pb::GetRefResponse {
            r#ref: self.0.get_ref(request.into_inner().name).await?,
        }))
    }

    async fn list_refs(
        &self,
        request: Request<pb::ListRefsRequest>,
    ) -> Answer<pb::ListRefsResponse> {
        Ok(Response::new(pb::ListRefsResponse {
            refs: self.0.list_refs(request.into_inner()).await?,
        }))
    }

    async fn read_log(&self, request: Request<pb::ReadLogRequest>) -> Answer<pb::ReadLogResponse> {
        let (log, request) = (request.get_ref().log(), request.into_inner());
        let entries = self.0.read_log(request.name, log, request.after).await?;
        Ok(Response::new(pb::ReadLogResponse { entries }))
    }

    async fn watch_log(
        &self,
        request: Request<pb::WatchLogRequest>,
    ) -> Answer<Self::WatchLogStream> {
        let (store, pb::WatchLogRequest { name, after }) =
            (Arc::clone(&self.0), request.into_inner());
        Ok(replies(try_stream! {
            let mut signal = store.feed().log(&name);
            let (mut event, mut draft) = (after, 0);
            loop {
                let gone = || Problem::new(Code::NotFound, "REF_NOT_FOUND", format!("{name} is gone"));
                let tail = store.tail(name.clone(), event, draft).await?.ok_or_else(gone)?;
                match (tail.events.last(), tail.drafts.last()) {
                    (Some(last), _) => (event, draft) = (last.number, 0),
                    (None, Some(last)) => draft = last.number,
                    (None, None) => {
                        signal.raised().await;
                        continue;
                    }
                }
                yield tail;
            }
        }))
    }

    async fn attend(&self, request: Request<pb::AttendRequest>) -> Answer<Self::AttendStream> {
        let mut mail = self.0.feed().mail();
        let presence = self.0.attend(request.into_inner().owner).await?;
        let cut_off = cut_off(self.0.readiness());
        let responses = try_stream! {
            let _presence = presence;
            yield pb::AttendResponse::default();
            loop {
                yield match mail.recv().await {
                    Ok(name) => pb::AttendResponse { missed: name.is_empty(), names: vec![name] },
                    Err(RecvError::Lagged(_)) => pb::AttendResponse { names: Vec::new(), missed: true },
                    Err(RecvError::Closed) => break,
                };
            }
        };
        // The owner must attend another replica before the lease that we cannot renew runs out.
        Ok(replies(responses.take_until(cut_off)))
    }

    async fn claim(&self, request: Request<pb::ClaimRequest>) -> Answer<pb::ClaimResponse> {
        let (request, deadline) = (request.into_inner(), Instant::now() + CLAIM_WAIT);
        let mut queues = self.0.feed().queues();
        loop {
            let claimed = self.0.claim(request.clone()).await?;
            if !claimed.refs.is_empty() || request.recover {
                return Ok(Response::new(pb::ClaimResponse { refs: claimed.refs }));
            }
            let until_due =
                claimed.next_due.map(|due| Duration::from_millis(due.saturating_sub(now()).max(1)));
            let wake = Instant::now() + until_due.unwrap_or(CLAIM_WAIT).min(CLAIM_WAIT);
            let _ = timeout_at(wake.min(deadline), queues.changed()).await;
            if Instant::now() >= deadline {
                return Ok(Response::new(pb::ClaimResponse::default()));
            }
        }
    }
}
