//! Which replicas stand behind a server's names, and which of them should get the next call.
//!
//! Every address of every name is a replica. Names are resolved again and again, and each replica
//! has a health watch open, on which a stop is announced and a freeze shows as a missed ping.

mod contact;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use futures::future::BoxFuture;
use http::{Request, Response, Uri};
use threadle_proto::Problem;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tower::{BoxError, ServiceExt};

pub use self::contact::LEDGER_CONTACT;
use self::contact::{left_behind, until_left, watch_contact};

const RESOLVE_EVERY: Duration = Duration::from_secs(5);
/// While no replica serves, the name may be about to stand for new ones.
const RESOLVE_SOON: Duration = Duration::from_millis(500);
const WATCH_AGAIN_AFTER: Duration = Duration::from_millis(200);

pub(crate) trait Network: Send + Sync + 'static {
    fn resolve(&self, name: &Uri) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>>;

    /// A lazy connection to one address of the name.
    fn open(&self, name: &Uri, address: SocketAddr) -> Result<Channel, BoxError>;
}

pub(crate) struct Replicas {
    names: Vec<Uri>,
    network: Arc<dyn Network>,
    known: watch::Receiver<Known>,
    changes: watch::Sender<Known>,
    following: Once,
    calls: AtomicUsize,
}

/// A replica's address, and the place of its name among the server's.
pub(crate) type ReplicaId = (usize, SocketAddr);

/// As an extension of a request, it chooses where that goes.
#[derive(Clone)]
pub(crate) struct Replica {
    pub id: ReplicaId,
    channel: Channel,
    /// Gives up the calls that are open to it.
    left: CancellationToken,
}

struct Entry {
    replica: Replica,
    reported: Health,
    is_cut_off: bool,
}

impl Entry {
    fn health(&self) -> Health {
        if self.is_cut_off { self.reported.min(Health::Reachable) } else { self.reported }
    }
}

/// From worst to best. A call goes to one of the best there are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Down,
    Untried,
    /// It is stopping or not ready, and still answers what it can.
    Reachable,
    Serving,
}

#[derive(Default)]
struct Known {
    replicas: BTreeMap<ReplicaId, Entry>,
    /// How many names have yet to be resolved for the first time.
    unresolved: usize,
    /// Why a name last gave no address.
    cause: String,
}

impl Known {
    fn best(&self) -> Option<Health> {
        self.replicas.values().map(Entry::health).max()
    }

    fn change(&mut self, id: ReplicaId, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.replicas.get_mut(&id) {
            change(entry);
        }
    }

    /// Whether waiting would make for no better choice.
    fn is_settled(&self) -> bool {
        let all_tried = || self.replicas.values().all(|entry| entry.reported != Health::Untried);
        self.best() == Some(Health::Serving)
            || (self.unresolved == 0 && (self.replicas.len() == 1 || all_tried()))
    }
}

impl Replicas {
    pub fn new(names: Vec<Uri>, network: impl Network) -> Arc<Self> {
        let (changes, known) =
            watch::channel(Known { unresolved: names.len(), ..Known::default() });
        let (following, calls) = (Once::new(), AtomicUsize::new(fastrand::usize(..1 << 16)));
        Arc::new(Self { names, network: Arc::new(network), known, changes, following, calls })
    }

    /// Sends the request to the next replica. The response has these replicas as an extension.
    pub async fn call(
        self: Arc<Self>,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, Status> {
        let replica = match request.extensions_mut().remove::<Replica>() {
            Some(chosen) => chosen,
            None => self.wait_for_one().await?,
        };
        let response = replica.left.run_until_cancelled(replica.channel.oneshot(request)).await;
        let mut response = response.ok_or_else(left_behind)?.map_err(lost)?;
        response.extensions_mut().insert(self);
        Ok(response.map(|body| until_left(body, replica.left)))
    }

    /// Takes the healthiest replicas in turn.
    pub fn next(&self) -> Option<Replica> {
        let known = self.known.borrow();
        let best = known.best()?;
        let mut fit = known.replicas.values().filter(|entry| entry.health() == best);
        let turn = self.calls.fetch_add(1, Ordering::Relaxed) % fit.clone().count();
        fit.nth(turn).map(|entry| entry.replica.clone())
    }

    async fn wait_for_one(&self) -> Result<Replica, Status> {
        self.following.call_once(|| {
            for (index, name) in self.names.iter().cloned().enumerate() {
                let (network, known) = (Arc::clone(&self.network), self.changes.clone());
                tokio::spawn(async move {
                    tokio::select! {
                        () = known.closed() => {}
                        () = follow(index, &name, &*network, &known) => {}
                    }
                });
            }
        });
        drop(self.known.clone().wait_for(Known::is_settled).await);
        self.next().ok_or_else(|| Status::unavailable(self.known.borrow().cause.clone()))
    }
}

pub(crate) fn lost(error: tonic::transport::Error) -> Status {
    Status::from_error(error.into())
}

/// Keeps a name's replicas up to date. While it cannot be resolved they stay as they were.
async fn follow(index: usize, name: &Uri, network: &dyn Network, known: &watch::Sender<Known>) {
    // Dropping an address's set ends its watches. Calls that are open to it go on.
    let mut watches = HashMap::<SocketAddr, JoinSet<()>>::new();
    let mut is_first = true;
    loop {
        let resolved = network.resolve(name).await;
        known.send_modify(|now| {
            now.unresolved -= usize::from(std::mem::take(&mut is_first));
            let addresses = match resolved {
                Ok(addresses) => addresses,
                Err(error) => return now.cause = format!("cannot resolve {name}: {error}"),
            };
            watches.retain(|address, _| addresses.contains(address));
            now.replicas.retain(|(of, address), _| *of != index || addresses.contains(address));
            for address in addresses {
                if watches.contains_key(&address) {
                    continue;
                }
                match network.open(name, address) {
                    Ok(channel) => {
                        let (id, left) = ((index, address), CancellationToken::new());
                        let replica = Replica { id, channel, left };
                        let tasks = watches.entry(address).or_default();
                        tasks.spawn(watch_health(replica.clone(), known.clone()));
                        tasks.spawn(watch_contact(replica.clone(), known.clone()));
                        let reported = Health::Untried;
                        now.replicas.insert(id, Entry { replica, reported, is_cut_off: false });
                    }
                    Err(error) => now.cause = format!("cannot connect to {name}: {error}"),
                }
            }
        });
        for _ in 0..RESOLVE_EVERY.as_millis() / RESOLVE_SOON.as_millis() {
            sleep(RESOLVE_SOON).await;
            if known.borrow().best() != Some(Health::Serving) {
                break;
            }
        }
    }
}

async fn watch_health(Replica { id, channel, .. }: Replica, known: watch::Sender<Known>) {
    let report = |health| {
        known.send_modify(|now| now.change(id, |entry| entry.reported = health));
    };
    loop {
        let watch = async {
            let mut client = HealthClient::new(channel.clone());
            let mut reports = client.watch(HealthCheckRequest::default()).await?.into_inner();
            while let Some(latest) = reports.message().await? {
                let is_serving = latest.status() == ServingStatus::Serving;
                report(if is_serving { Health::Serving } else { Health::Reachable });
            }
            Ok::<_, Problem>(())
        };
        // A proxy that refuses health checks has answered, which is all that can be known.
        let is_refused = watch.await.is_err_and(|problem| !problem.is_transient());
        report(if is_refused { Health::Serving } else { Health::Down });
        sleep(if is_refused { RESOLVE_EVERY } else { WATCH_AGAIN_AFTER }).await;
    }
}

#[cfg(test)]
mod tests;
