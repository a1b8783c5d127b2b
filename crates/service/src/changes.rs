//! Records who made each change: a token, or else a local user or a server's own upkeep.
//!
//! A call that may change something carries its record through the tasks that serve it, and the
//! first commit that touches a thread, a chat or the like takes the record along. So the record is
//! atomic with the change, a retry that changes nothing leaves none, and the steps that follow
//! cost nothing more.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use http::{HeaderMap, HeaderValue, Request, Response};
use parking_lot::Mutex;
use threadle_client::Transport;
use threadle_config::Scope;
use threadle_proto::pb;
use threadle_record::access::Change;
use threadle_record::canonical::encode;
use tokio::task::futures::TaskLocalFuture;
use tonic::body::Body;
use tower::{ServiceExt, service_fn};

use crate::auth::{Caller, FROM_TOOL, call_of, scopes_for};
use crate::{Commit, Host, Ledger};

/// With these a service says for whom it calls another. Nobody else is believed.
const FOR_TOKEN: &str = "threadle-for-token";
const FOR_METHOD: &str = "threadle-for-method";
/// The kinds of ref that users know, whose names are `KIND/SUBJECT`.
const SUBJECTS: [&str; 6] = ["thread", "chat", "plan", "question", "workflow", "token"];
const MAX_SUBJECTS: usize = 8;

/// The authors that have no token. No stored token's name has a colon.
pub const RETENTION: &str = "server:retention";
pub(crate) const SOME_LOCAL_USER: &str = "local:?";

/// What a worker's stream is recorded as. The subjects are its agents, and then its own id.
pub const WORKER_CONNECTED: &str = "ConnectWorker";
pub const WORKER_LEFT: &str = "DisconnectWorker";

/// A call's record, which is there until a commit takes it.
#[derive(Clone)]
pub struct Call(Arc<Pending>);

struct Pending {
    change: Change,
    is_taken: Mutex<bool>,
}

tokio::task_local! {
    static CALL: Option<Call>;
}

impl Call {
    /// A change that no request stands for.
    pub fn by(author: &str, method: &str) -> Self {
        Self::new(Change {
            token: author.to_owned(),
            method: method.to_owned(),
            ..Change::default()
        })
    }

    /// The call that this task serves, if it may change something.
    pub fn current() -> Option<Self> {
        CALL.try_with(Option::clone).ok().flatten()
    }

    /// The same caller's next change, for a call that makes several.
    #[must_use]
    pub fn again(&self) -> Self {
        Self::new(self.0.change.clone())
    }

    /// The same caller's next change, for a stream whose requests stand for other calls.
    #[must_use]
    pub fn named(&self, method: &str) -> Self {
        Self::new(Change { method: method.to_owned(), ..self.0.change.clone() })
    }

    fn new(change: Change) -> Self {
        Self(Arc::new(Pending { change, is_taken: Mutex::new(false) }))
    }

    pub(crate) fn of<B>(request: &Request<B>) -> Option<Self> {
        made_by(request).map(Self::new)
    }

    /// Its commit failed, so the next one is to take the record.
    pub(crate) fn give_back(self) {
        *self.0.is_taken.lock() = false;
    }
}

/// Does `work` as part of a call.
pub fn within<F: Future>(call: Option<Call>, work: F) -> TaskLocalFuture<Option<Call>, F> {
    CALL.scope(call, work)
}

/// The author of what a command without a server does.
pub fn local_user() -> String {
    let name = std::env::var("USER").ok().filter(|name| !name.is_empty());
    format!("local:{}", name.unwrap_or_else(|| rustix::process::getuid().as_raw().to_string()))
}

/// Records the changes that are made through a command's own services as the local user's.
pub fn by_local_user(host: &Host, services: Transport) -> Transport {
    let host = host.clone();
    Transport::new(service_fn(move |request: Request<Body>| {
        let (service, method) = call_of(&request);
        let scopes = scopes_for(service, method);
        let may_change = !scopes.contains(&Scope::Read) && scopes != [Scope::Internal];
        let call = may_change.then(|| Call::by(&local_user(), method));
        let apart = call.clone().filter(|_| is_outside_ledger(service, method));
        let (host, services) = (host.clone(), services.clone());
        async move {
            let response = within(call, services.clone().oneshot(request)).await?;
            if let Some(Call(pending)) = apart.filter(|_| has_changed(&response)) {
                host.spawn_work(record_apart(Ledger::new(&host, services), pending.change.clone()));
            }
            Ok(response)
        }
    }))
}

/// Adds a record to a commit that serves no call.
pub fn add(commit: &mut Commit, token: &str, method: &str, subjects: Vec<String>) {
    let (token, method) = (token.to_owned(), method.to_owned());
    let mut request = pb::CommitRequest::from(std::mem::take(commit));
    request.refs.push(write(Change { token, method, subjects, ..Change::default() }));
    *commit = request.into();
}

/// `None` if the call only reads, has no token, or is the services' own housekeeping.
pub(crate) fn made_by<B>(request: &Request<B>) -> Option<Change> {
    let caller = request.extensions().get::<Arc<Caller>>()?;
    let (service, method) = call_of(request);
    let told = |name| {
        let value = request.headers().get(name).filter(|_| caller.has(Scope::Internal))?;
        Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    let (token, method) = match scopes_for(service, method) {
        scopes if scopes.contains(&Scope::Read) => return None,
        [Scope::Internal] => (told(FOR_TOKEN)?, told(FOR_METHOD)?),
        _ => (told(FOR_TOKEN).unwrap_or_else(|| caller.name.clone()), method.to_owned()),
    };
    let by_tool = request.headers().contains_key(FROM_TOOL);
    Some(Change { token, by_tool, method, ..Change::default() })
}

pub(crate) fn name_token(headers: &mut HeaderMap, token: &str) {
    headers.extend(
        HeaderValue::from_bytes(token.as_bytes())
            .map(|name| (http::HeaderName::from_static(FOR_TOKEN), name)),
    );
}

/// Tells a service in another process of a call that has yet to be recorded.
pub(crate) fn passed_on(transport: Transport) -> Transport {
    Transport::new(transport.map_request(|mut request: Request<Body>| {
        if let Some(Call(pending)) = Call::current()
            && !*pending.is_taken.lock()
            && !request.headers().contains_key(FOR_TOKEN)
            && let Ok(method) = HeaderValue::try_from(&pending.change.method)
        {
            name_token(request.headers_mut(), &pending.change.token);
            request.headers_mut().insert(FOR_METHOD, method);
        }
        request
    }))
}

/// Adds the current call's record to a commit as its last ref, if this is the one to take it.
pub(crate) fn take_along(commit: &mut pb::CommitRequest) -> Option<Call> {
    let call = Call::current()?;
    let mut is_taken = call.0.is_taken.lock();
    if *is_taken {
        return None;
    }
    let subjects = Some(subjects(commit)).filter(|subjects| !subjects.is_empty())?;
    commit.refs.push(write(Change { subjects, ..call.0.change.clone() }));
    *is_taken = true;
    drop(is_taken);
    Some(call)
}

fn subjects(commit: &pb::CommitRequest) -> Vec<String> {
    let written = commit.refs.iter().map(|write| &write.name).chain(&commit.deletes);
    let appends = commit.appends.iter().filter(|append| append.log() != pb::Log::Drafts);
    let names = written.chain(appends.map(|append| &append.name));
    let names = names.filter_map(|name| name.split_once('/'));
    let mut subjects = Vec::<String>::new();
    for (kind, subject) in names.clone() {
        let is_new = subjects.len() < MAX_SUBJECTS && !subjects.iter().any(|it| it == subject);
        if is_new && SUBJECTS.contains(&kind) {
            subjects.push(subject.to_owned());
        }
    }
    if subjects.is_empty() {
        // A ref that belongs to a thread or a chat is named `KIND/ID/…`.
        let mut owners = names.filter_map(|(_, rest)| rest.split_once('/'));
        subjects.extend(owners.next().map(|(owner, _)| owner.to_owned()));
    }
    subjects
}

fn write(change: Change) -> pb::RefWrite {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let labels = change.subjects.iter().map(|subject| Change::label(subject)).collect();
    pb::RefWrite {
        name: format!("{}{:08x}", Change::names_at(now.as_nanos() as u64), fastrand::u32(..)),
        value: encode(&Change { at: now.as_millis() as u64, ..change }),
        labels: Some(pb::Labels { labels }),
        ..Default::default()
    }
}

/// Whether a call changes something that no commit of the ledger's client touches. A message needs
/// no record, as it names its token itself.
pub(crate) fn is_outside_ledger(service: &str, method: &str) -> bool {
    match service {
        "threadle.v1.MessageBus" => {
            matches!(method, "ReplayDeadLetters" | "PurgeDeadLetters" | "Unsubscribe")
        }
        service => service == "threadle.v1.StepService",
    }
}

/// Marks the response to a call that might have changed something, and did not.
#[derive(Clone)]
pub struct Unchanged;

/// A response that opens with a status is a failure.
pub(crate) fn has_changed(response: &Response<Body>) -> bool {
    !response.headers().contains_key("grpc-status")
        && response.extensions().get::<Unchanged>().is_none()
}

/// Records such a change once it has been made. If that fails, the log has the record.
pub(crate) async fn record_apart(ledger: Ledger, change: Change) {
    let commit = pb::CommitRequest { refs: vec![write(change.clone())], ..Default::default() };
    if let Err(problem) = ledger.commit(Commit::from(commit)).await {
        tracing::error!(change.token, change.method, "a change was not recorded: {problem}");
    }
}
