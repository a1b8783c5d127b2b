use std::time::Duration;

use futures::TryStreamExt;
use threadle_client::pb::thread_event::Kind;
use threadle_client::{Problem, pb};
use tonic::Code;

use crate::server::{connect, soon, unavailable};

fn event(cursor: u64, kind: Kind) -> Option<pb::ThreadEvent> {
    Some(pb::ThreadEvent { cursor, kind: Some(kind), ..Default::default() })
}

fn step(number: u32) -> pb::Step {
    pb::Step { number, ..Default::default() }
}

#[tokio::test]
async fn a_call_is_retried_under_one_request_id() {
    let (client, mut server) = connect();
    let serve = async {
        let mut lost = server.accept::<pb::StartThreadRequest, ()>("StartThread").await;
        let first = lost.receive().await.unwrap();
        lost.fail(unavailable());
        let mut call = server.accept("StartThread").await;
        assert_eq!(call.receive().await, Some(first.clone()));
        assert!(!first.request_id.is_empty());
        call.send(pb::StartThreadResponse {
            thread: Some(pb::Thread { id: "T".into(), ..Default::default() }),
        });
    };
    let (thread, ()) = tokio::join!(client.start(Default::default()), serve);
    assert_eq!(thread.unwrap().id, "T");
}

#[tokio::test]
async fn a_refusal_is_returned_at_once_with_its_reason_and_hint() {
    let (client, mut server) = connect();
    let refusal = Problem::new(Code::NotFound, "THREAD_NOT_FOUND", "no such thread").hint("list");
    let serve = async { server.accept::<(), ()>("StopThread").await.fail(refusal.clone()) };
    let (stopped, ()) = tokio::join!(soon(client.stop("T")), serve);
    assert_eq!(stopped, Err(refusal));
}

#[tokio::test]
async fn patience_with_an_unavailable_server_runs_out() {
    let (client, _) = connect();
    let client = client.with_patience(Duration::from_millis(100));
    assert!(soon(client.thread("T")).await.unwrap_err().is_transient());
    assert!(soon(client.join("T", None)).await.unwrap_err().is_transient());
    assert!(soon(client.run(Default::default()).result()).await.unwrap_err().is_transient());
}

#[tokio::test]
async fn a_run_keeps_its_place_through_any_number_of_reconnections() {
    let (client, mut server) = connect();
    let serve = async {
        let mut sent = Vec::new();
        let scripts = [
            vec![event(1, Kind::Step(step(1))), event(1, Kind::Heartbeat(pb::Heartbeat {}))],
            vec![],
            vec![event(2, Kind::Step(step(2)))],
            vec![event(2, Kind::Result(Default::default()))],
        ];
        for script in scripts {
            let mut call = server.accept::<pb::RunThreadRequest, _>("RunThread").await;
            let request = call.receive().await.unwrap();
            sent.push((request.request_id, request.options.unwrap().cursor));
            script.into_iter().for_each(|event| call.send(pb::RunThreadResponse { event }));
        }
        sent
    };
    let (events, sent) =
        tokio::join!(client.run(Default::default()).try_collect::<Vec<_>>(), serve);
    let kinds: Vec<_> = events.unwrap().into_iter().map(|event| event.kind.unwrap()).collect();
    assert_eq!(kinds, [Kind::Step(step(1)), Kind::Step(step(2)), Kind::Result(Default::default())]);
    assert_eq!(sent, [0, 1, 1, 2].map(|cursor| (sent[0].0.clone(), cursor)));
}

#[tokio::test]
async fn a_watch_that_breaks_before_any_event_keeps_the_cursor_it_was_given() {
    let (client, mut server) = connect();
    let serve = async {
        server.accept::<(), ()>("WatchThread").await.fail(unavailable());
        let mut call = server.accept::<pb::WatchThreadRequest, _>("WatchThread").await;
        assert_eq!(call.receive().await.unwrap().cursor, 7);
        call.send(pb::WatchThreadResponse { event: event(7, Kind::Result(Default::default())) });
    };
    let watch = client.watch(pb::WatchThreadRequest { cursor: 7, ..Default::default() });
    tokio::join!(watch.result(), serve).0.unwrap();
}

#[tokio::test]
async fn steps_come_oldest_first_from_every_page() {
    let (client, mut server) = connect();
    let serve = async {
        for (token, numbers, next) in [("", [4, 3], "more"), ("more", [2, 1], "")] {
            let mut call = server.accept::<pb::ListStepsRequest, _>("ListSteps").await;
            assert_eq!(call.receive().await.unwrap().page_token, token);
            let steps = numbers.map(step).into();
            call.send(pb::ListStepsResponse { steps, next_page_token: next.into() });
        }
    };
    let (steps, ()) = tokio::join!(client.steps("T"), serve);
    assert_eq!(steps.unwrap(), [1, 2, 3, 4].map(step));
}
