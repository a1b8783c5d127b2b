use std::collections::BTreeSet;
use std::convert::Infallible;

use futures::{FutureExt, TryStreamExt};
use parking_lot::Mutex;
use threadle_proto::pb;
use threadle_proto::pb::ledger_client::LedgerClient;
use tokio_util::sync::CancellationToken;
use tonic::server::Grpc;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic_health::server::HealthReporter;
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::*;
use crate::{Mux, Transport};

/// A name whose addresses the test sets. With none, it does not resolve.
#[derive(Clone, Default)]
struct Dns(Arc<Mutex<Vec<SocketAddr>>>);

impl Network for Dns {
    fn resolve(&self, _: &Uri) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> {
        let found = Some(self.0.lock().clone()).filter(|found| !found.is_empty());
        std::future::ready(found.ok_or(io::ErrorKind::NotFound.into())).boxed()
    }

    fn open(&self, _: &Uri, address: SocketAddr) -> Result<Channel, BoxError> {
        Ok(Channel::from_shared(format!("http://{address}"))?.connect_lazy())
    }
}

/// A server that answers each commit with its own number, as the version of a ref.
async fn replica(number: u64) -> (SocketAddr, HealthReporter) {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, (reporter, health)) =
        (incoming.local_addr().unwrap(), tonic_health::server::health_reporter());
    let commit = service_fn(move |call: tonic::Request<tonic::Streaming<pb::CommitRequest>>| {
        let answers = call.into_inner().map_ok(move |request| pb::CommitResponse {
            tag: request.tag,
            refs: vec![pb::RefState { version: number, ..Default::default() }],
            failure: None,
        });
        std::future::ready(Ok::<_, Status>(tonic::Response::new(answers)))
    });
    let service = service_fn(move |request: Request<Body>| {
        let health = health.clone();
        async move {
            if request.uri().path().contains("Health") {
                return health.oneshot(request).await;
            }
            let codec = ProstCodec::<pb::CommitResponse, pb::CommitRequest>::default();
            Ok::<_, Infallible>(Grpc::new(codec).streaming(commit, request).await)
        }
    });
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    (address, reporter)
}

fn commits(dns: &Dns) -> Mux<pb::CommitRequest, pb::CommitResponse> {
    let replicas = Replicas::new(vec![Uri::from_static("http://ledger.test")], dns.clone());
    let transport = Transport::new(service_fn(move |request| Arc::clone(&replicas).call(request)));
    Mux::new(&CancellationToken::new(), move |requests| {
        let mut client = LedgerClient::new(transport.clone());
        Box::pin(async move { client.commit(requests).await })
    })
}

async fn answerer(mux: &Mux<pb::CommitRequest, pb::CommitResponse>) -> Result<u64, Problem> {
    let mut exchange = mux.exchange();
    exchange.send(pb::CommitRequest { tag: exchange.tag, ..Default::default() });
    Ok(exchange.receive().await?.refs[0].version)
}

/// Waits until a dozen exchanges in a row are answered by just these replicas.
async fn spread_becomes(mux: &Mux<pb::CommitRequest, pb::CommitResponse>, wanted: &[u64]) {
    let watch = async {
        loop {
            let mut seen = BTreeSet::new();
            for _ in 0..12 {
                seen.insert(answerer(mux).await.unwrap_or(0));
            }
            if seen.iter().eq(wanted) {
                return;
            }
            sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), watch).await.unwrap();
}

#[tokio::test]
async fn exchanges_follow_a_names_replicas_as_they_come_stop_and_go() {
    let dns = Dns::default();
    let mux = commits(&dns);
    let problem = answerer(&mux).await.unwrap_err();
    assert!(problem.is_transient() && problem.message.contains("cannot resolve"), "{problem}");

    let [(one, first), (two, second), (three, _third)] =
        [replica(1).await, replica(2).await, replica(3).await];
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    *dns.0.lock() = vec![one, two, closed.local_addr().unwrap()];
    spread_becomes(&mux, &[1, 2]).await;

    first.set_service_status("", tonic_health::ServingStatus::NotServing).await;
    spread_becomes(&mux, &[2]).await;
    // Replicas that are stopping are better than none.
    second.set_service_status("", tonic_health::ServingStatus::NotServing).await;
    spread_becomes(&mux, &[1, 2]).await;

    first.set_service_status("", tonic_health::ServingStatus::Serving).await;
    second.set_service_status("", tonic_health::ServingStatus::Serving).await;
    *dns.0.lock() = vec![two, three];
    spread_becomes(&mux, &[2, 3]).await;
}
