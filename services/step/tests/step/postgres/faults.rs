use std::sync::Arc;

use threadle_proto::Problem;
use threadle_proto::pb::{self, Log};
use threadle_service::Mode;
use threadle_step::Store;
use threadle_tests::{Postgres, Relay, eventually};
use tokio_postgres::NoTls;

use super::{host, open};
use crate::contract::claims::{claim, placed, request};
use crate::contract::{
    Backing, append, appending, create, get, in_time, names, value, write, writing,
};

async fn commit_in_the_end(store: &dyn Store, request: &pb::CommitRequest) {
    let attempt = async || match store.commit(request.clone()).await.map_err(Problem::from) {
        Err(problem) if problem.is_transient() => None,
        result => Some(result.unwrap()),
    };
    eventually("a commit", attempt).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watcher_hears_of_a_commit_that_began_first_and_ended_last() {
    let Some(server) = Postgres::start() else { return };
    let (writer, watcher) = (server.open().await, server.open().await);
    create(&*writer, "slow").await;
    create(&*writer, "quick").await;
    let (mut slow, mut quick) = (watcher.feed().log("slow"), watcher.feed().log("quick"));
    let event = |name| appending([append(name, Log::Events, value(0))]);

    // The first name is locked, which gives the transaction its id, and then it waits for this one.
    let (blocker, connection) = tokio_postgres::connect(&server.url(), NoTls).await.unwrap();
    tokio::spawn(connection);
    let lock = "BEGIN; SELECT FROM threadle.refs WHERE name = 'slow' FOR UPDATE";
    blocker.batch_execute(lock).await.unwrap();
    let request = pb::CommitRequest { refs: vec![write("a", 0, value(0))], ..event("slow") };
    let store = Arc::clone(&writer);
    let waiting = tokio::spawn(async move { store.commit(request).await });
    let waiters = "SELECT count(*) FROM pg_stat_activity
                   WHERE wait_event_type = 'Lock' AND backend_xid IS NOT NULL AND query ~ 'commit'";
    eventually("a wait", async || (server.sql(waiters) == "1").then_some(())).await;
    writer.commit(event("quick")).await.unwrap();
    in_time(quick.raised()).await;

    blocker.batch_execute("COMMIT").await.unwrap();
    in_time(slow.raised()).await;
    assert_eq!(get(&*watcher, "slow").await.state.unwrap().events, 1);
    waiting.abort();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_whose_answer_is_lost_holds_no_lock_and_is_applied_once_and_announced() {
    let Some(server) = Postgres::start() else { return };
    let relay = Relay::to(server.address).await;
    let store = open(&Postgres::url_at(relay.address), Mode::Server).await.unwrap();
    let other = server.open().await;
    let mail = appending([append("a", Log::Inbox, value(0))]);
    let requests = [
        pb::CommitRequest { request_id: 1, refs: vec![write("a", 0, value(0))], ..mail.clone() },
        pb::CommitRequest { request_id: 2, ..mail.clone() },
    ];
    for (request, inbox) in requests.into_iter().zip([1, 3]) {
        // The writers take turns, and the next commit must find its connection ready.
        for _ in 0..4 {
            commit_in_the_end(&*store, &pb::CommitRequest::default()).await;
        }
        let mut heard = store.feed().mail();
        relay.lose_replies();
        let losing = async {
            let has_mail = async || {
                let found = other.get_ref("a".into()).await.unwrap()?;
                (found.state.unwrap().inbox == inbox).then_some(())
            };
            eventually("the commit", has_mail).await;
            other.commit(mail.clone()).await.unwrap();
            relay.cut();
        };
        let (lost, ()) = tokio::join!(store.commit(request.clone()), losing);
        assert!(Problem::from(lost.unwrap_err()).is_transient());
        in_time(heard.recv()).await.unwrap();
        commit_in_the_end(&*store, &request).await;
        assert_eq!(get(&*other, "a").await.state.unwrap().inbox, inbox + 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_claim_that_arrives_after_its_caller_has_recovered_takes_nothing() {
    let Some(server) = Postgres::start() else { return };
    let store = server.open().await;
    store.commit(writing([placed("a", "", "q", 0)])).await.unwrap();
    let call = async |sequence, recover| {
        store.claim(pb::ClaimRequest { sequence, recover, ..request("me", 1) }).await.unwrap().refs
    };
    assert_eq!(call(2, true).await, []);
    assert_eq!(call(1, false).await, []);
    assert_eq!(names(&call(3, false).await), ["a"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn leases_outlive_an_outage_and_end_with_a_dead_replica_or_a_finished_command() {
    let Some(mut server) = Postgres::start() else { return };
    let doomed = host(&server.config(), Mode::Server);
    let (first, command) =
        (threadle_step::open(&doomed).await.unwrap(), open(&server.url(), Mode::Command).await);
    let command = command.unwrap();
    let _alive = (first.attend("mortal".into()).await, command.attend("brief".into()).await);
    let refs = [placed("a", "mortal", "q", 0), placed("b", "brief", "", 0)];
    first.commit(writing(refs)).await.unwrap();
    assert!(get(&*first, "b").await.held);
    command.close().await;
    assert!(!get(&*first, "b").await.held);

    // The owner's replica dies, and nothing has run for a minute when the database is back.
    doomed.stopped.cancel();
    server.crash();
    let second = server.open().await;
    let mut ready = second.readiness().unwrap();
    assert!(!*ready.borrow());
    assert!(Problem::from(second.get_ref("a".into()).await.unwrap_err()).is_transient());
    drop(second);
    server.launch();
    let back = "- interval '1 minute'";
    server.sql(&format!(
        "UPDATE store SET beat = beat {back}; UPDATE leases SET until = until {back}"
    ));
    // A command is no sign that servers are back.
    let command = open(&server.url(), Mode::Command).await.unwrap();
    let _alive = command.attend("passing".into()).await.unwrap();
    assert!(!get(&*command, "a").await.held);
    let before = server.sql("SELECT now()");
    let second = server.open().await;
    ready = second.readiness().unwrap();
    let spared = format!("SELECT until > '{before}' FROM leases WHERE owner = 'mortal'");
    assert_eq!((&*server.sql(&spared), *ready.borrow()), ("t", true));
    let _heir = second.attend("heir".into()).await.unwrap();
    eventually("a claim", async || claim(&*second, "heir", 1).await.refs.pop()).await;

    server.stop();
    in_time(ready.wait_for(|is_ready| !is_ready)).await.unwrap();
    server.launch();
    in_time(ready.wait_for(|is_ready| *is_ready)).await.unwrap();
    commit_in_the_end(&*second, &writing([write("c", 0, value(0))])).await;
    let held = async || second.get_ref("a".into()).await.ok();
    assert!(eventually("a read", held).await.unwrap().held);
}
