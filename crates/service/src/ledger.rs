//! The services' client for the ledger. It rides out a restart of the step service.

mod attendance;
mod claims;
mod commit;
mod drafts;
mod watch;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

pub use claims::Claims;
pub use commit::Commit;
pub use drafts::Drafts;
use parking_lot::Mutex;
use threadle_client::Transport;
use threadle_proto::pb::ledger_client::LedgerClient;
use threadle_proto::{Problem, pb};
use threadle_record::canonical::{self, Canonical};
use threadle_record::{Object, ObjectId, Step};
use tokio::sync::OnceCell;
use tonic::{Response, Status};

use crate::lookup::Kind;
use crate::{Host, Mux, Signal, Signals, changes, problems, roomy, telemetry};

/// How long a call that somebody is waiting for goes on retrying.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Ledger {
    shared: Arc<Shared>,
    patience: Option<Duration>,
}

struct Shared {
    host: Host,
    client: LedgerClient<Transport>,
    commits: Mux<pb::CommitRequest, pb::CommitResponse>,
    owner: String,
    attending: OnceCell<()>,
    signals: Signals,
    /// When a call last failed in a way that left its effect unknown.
    answer_lost_at: Mutex<Option<Instant>>,
    claim_calls: AtomicU64,
}

/// Decodes a record that came from the ledger.
pub fn decode<T: Canonical>(record: &[u8]) -> Result<T, Problem> {
    canonical::decode(record).map_err(problems::damaged)
}

/// The wait after `failures` attempts to reach another service.
pub async fn back_off(failures: u32) {
    let longest = (10_u64 << failures.min(7)).min(1000);
    tokio::time::sleep(Duration::from_millis(fastrand::u64(longest / 2..=longest))).await;
}

impl Ledger {
    /// A client that is an owner of its own.
    pub fn new(host: &Host, transport: Transport) -> Self {
        let client = roomy!(LedgerClient::new(transport));
        let committer = client.clone();
        let commits = Mux::new(&host.stopped, move |requests| {
            let mut client = committer.clone();
            Box::pin(async move { client.commit(requests).await })
        });
        let shared = Shared {
            host: host.clone(),
            client,
            commits,
            owner: uuid::Uuid::new_v4().simple().to_string(),
            attending: OnceCell::new(),
            signals: Signals::default(),
            answer_lost_at: Mutex::default(),
            claim_calls: AtomicU64::new(0),
        };
        Self { shared: Arc::new(shared), patience: Some(PATIENCE) }
    }

    /// The same client, but one that retries for as long as it takes. Whoever takes or holds a
    /// claim needs this: giving up would leave the claim held with nobody working on it.
    #[must_use]
    pub fn patient(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), patience: None }
    }

    /// A placement that has this process hold a ref for as long as it lives.
    pub async fn hold(&self, queue: &str) -> Result<pb::Placement, Problem> {
        self.attend().await?;
        Ok(pb::Placement { owner: self.shared.owner.clone(), queue: queue.to_owned(), due_at: 0 })
    }

    pub fn is_ours(&self, found: &pb::Ref) -> bool {
        found.placement.as_ref().is_some_and(|placement| placement.owner == self.shared.owner)
    }

    /// Raised when the ref's inbox grows or the ref is deleted, and now and then for no reason.
    /// It also tells [`Claims`] that this process is working on the ref.
    pub fn signal(&self, name: &str) -> Signal {
        self.shared.signals.subscribe(name)
    }

    /// Returns the state of each ref that the commit wrote, once all of it is on disk.
    pub async fn commit(&self, commit: Commit) -> Result<Vec<pb::RefState>, Problem> {
        let mut request = pb::CommitRequest {
            request_id: fastrand::u64(1..),
            traceparent: telemetry::traceparent(),
            ..commit.into()
        };
        let call = changes::take_along(&mut request);
        let mut states = self
            .retry(|| async {
                let mut exchange = self.shared.commits.exchange();
                exchange.send(pb::CommitRequest { tag: exchange.tag, ..request.clone() });
                let response = exchange.receive().await?;
                response.failure.map_or(Ok(response.refs), |failure| Err(failure.into()))
            })
            .await;
        match (call, &mut states) {
            (Some(_), Ok(states)) => drop(states.pop()),
            (Some(call), Err(_)) => call.give_back(),
            (None, _) => {}
        }
        states
    }

    pub async fn object(&self, id: ObjectId) -> Result<Object, Problem> {
        let request = pb::GetRecordRequest { id: id.0.to_vec() };
        let call = async |mut client: LedgerClient<_>, request| client.get_record(request).await;
        decode(&self.call(request, call).await?.record)
    }

    pub async fn step(&self, id: ObjectId) -> Result<Step, Problem> {
        match self.object(id).await? {
            Object::Step(step) => Ok(*step),
            _ => Err(problems::damaged(format_args!("{id} is not a step"))),
        }
    }

    pub async fn text(&self, id: ObjectId) -> Result<String, Problem> {
        match self.object(id).await? {
            Object::Text(text) => Ok(text),
            _ => Err(problems::damaged(format_args!("{id} is not a text"))),
        }
    }

    pub async fn get(&self, name: &str) -> Result<Option<pb::Ref>, Problem> {
        let request = pb::GetRefRequest { name: name.to_owned() };
        let call = async |mut client: LedgerClient<_>, request| client.get_ref(request).await;
        Ok(self.call(request, call).await?.r#ref.map(|found| self.vouched(found)))
    }

    pub async fn list(&self, request: pb::ListRefsRequest) -> Result<Vec<pb::Ref>, Problem> {
        let call = async |mut client: LedgerClient<_>, request| client.list_refs(request).await;
        let refs = self.call(request, call).await?.refs;
        Ok(refs.into_iter().map(|found| self.vouched(found)).collect())
    }

    /// A step service that has just restarted takes us for dead until we attend again.
    fn vouched(&self, found: pb::Ref) -> pb::Ref {
        pb::Ref { held: found.held || self.is_ours(&found), ..found }
    }

    /// The only ref that is named `names` and then an id that starts with `id`.
    pub async fn find(&self, kind: Kind, names: &str, id: &str) -> Result<pb::Ref, Problem> {
        let prefix = kind.prefix(id)?;
        let request = pb::ListRefsRequest {
            prefix: format!("{names}{prefix}"),
            page_size: 2,
            ..Default::default()
        };
        kind.only(&prefix, self.list(request).await?)
    }

    /// Every ref that has this label, newest first.
    pub async fn list_labelled(&self, label: String) -> Result<Vec<pb::Ref>, Problem> {
        const PAGE: usize = 1000;
        let mut request = pb::ListRefsRequest {
            labels: vec![label],
            page_size: PAGE as u32,
            ..Default::default()
        };
        let mut refs = Vec::new();
        loop {
            let page = self.list(request.clone()).await?;
            let next = page.get(PAGE - 1).map(|last| last.position);
            refs.extend(page);
            let Some(position) = next else { return Ok(refs) };
            request.before_position = position;
        }
    }

    /// Every ref whose name starts with `prefix`.
    pub async fn list_all(&self, prefix: &str) -> Result<Vec<pb::Ref>, Problem> {
        const PAGE: usize = 1000;
        let mut refs: Vec<pb::Ref> = Vec::new();
        loop {
            let request = pb::ListRefsRequest {
                prefix: prefix.to_owned(),
                page_size: PAGE as u32,
                after_name: refs.last().map(|last| last.name.clone()).unwrap_or_default(),
                ..Default::default()
            };
            let page = self.list(request).await?;
            let is_last = page.len() < PAGE;
            refs.extend(page);
            if is_last {
                return Ok(refs);
            }
        }
    }

    /// Has the commit delete every ref whose name now starts with `prefix`.
    pub async fn delete_all(&self, commit: &mut Commit, prefix: &str) -> Result<(), Problem> {
        self.list_all(prefix).await?.iter().for_each(|found| commit.delete(&found.name));
        Ok(())
    }

    /// A page of a log. It is empty at the end.
    pub async fn read_log(
        &self,
        name: &str,
        log: pb::Log,
        after: u64,
    ) -> Result<Vec<pb::LogEntry>, Problem> {
        let request = pb::ReadLogRequest { name: name.to_owned(), log: log.into(), after };
        let call = async |mut client: LedgerClient<_>, request| client.read_log(request).await;
        Ok(self.call(request, call).await?.entries)
    }

    async fn call<Req: Clone, Res, Call: Future<Output = Result<Response<Res>, Status>>>(
        &self,
        request: Req,
        call: impl Fn(LedgerClient<Transport>, Req) -> Call,
    ) -> Result<Res, Problem> {
        self.retry(|| {
            let response = call(self.shared.client.clone(), request.clone());
            async { Ok(response.await?.into_inner()) }
        })
        .await
    }

    /// Has [`Claims`] look for refs that this process holds and that nobody here works on.
    pub fn note_lost_answer(&self) {
        *self.shared.answer_lost_at.lock() = Some(Instant::now());
    }

    async fn retry<T, Attempt: Future<Output = Result<T, Problem>>>(
        &self,
        attempt: impl Fn() -> Attempt,
    ) -> Result<T, Problem> {
        let (start, mut failures) = (Instant::now(), 0);
        loop {
            match attempt().await {
                Err(problem) if problem.is_transient() => {
                    self.note_lost_answer();
                    if self.patience.is_some_and(|patience| start.elapsed() > patience) {
                        let message = format!("the step service is unavailable: {problem}");
                        return Err(Problem::new(problem.code, "STORE_UNAVAILABLE", message));
                    }
                    tracing::debug!("the ledger is unavailable: {problem}");
                }
                result => return result,
            }
            back_off(failures).await;
            failures += 1;
        }
    }
}
