use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use threadle_client::pb::gateway_frame::Kind as Down;
use threadle_client::pb::worker_frame::Kind as Up;
use threadle_client::{Problem, Reply, Turn, TurnError, Worker, pb};
use tokio::sync::{Notify, mpsc};
use tonic::Code;

use crate::server::{Call, Server, connect, soon, unavailable};

const HOUR: Duration = Duration::from_secs(3600);

struct Gateway {
    call: Call<pb::WorkRequest, pb::WorkResponse>,
    frames: VecDeque<pb::WorkerFrame>,
    hello: pb::Hello,
}

impl Gateway {
    async fn welcome(server: &mut Server, heartbeat: Duration) -> Self {
        let mut call = server.accept::<pb::WorkRequest, _>("Work").await;
        let Some(Up::Hello(hello)) = call.receive().await.unwrap().frames.remove(0).kind else {
            panic!("a worker says hello first");
        };
        let gateway = Self { call, frames: VecDeque::new(), hello };
        gateway.send(0, Down::Welcome(pb::Welcome { heartbeat_interval: Some(heartbeat.into()) }));
        gateway
    }

    fn send(&self, assignment_id: u32, kind: Down) {
        let frames = vec![pb::GatewayFrame { assignment_id, kind: Some(kind) }];
        self.call.send(pb::WorkResponse { frames });
    }

    async fn next(&mut self) -> (u32, Up) {
        if self.frames.is_empty() {
            self.frames.extend(self.call.receive().await.unwrap().frames);
        }
        let frame = self.frames.pop_front().unwrap();
        (frame.assignment_id, frame.kind.unwrap())
    }
}

fn start(worker: Worker) -> Server {
    let (client, server) = connect();
    tokio::spawn(async move { worker.run(&client).await });
    server
}

fn turn(prompt: &str) -> Down {
    Down::Turn(pb::WorkerTurn { prompt: prompt.into(), ..Default::default() })
}

fn reply(text: &str) -> Up {
    Up::Reply(pb::WorkerReply { text: text.into(), ..Default::default() })
}

fn error(message: &str, permanent: bool) -> Up {
    Up::Error(pb::WorkerError { message: message.into(), permanent })
}

fn echo() -> Worker {
    Worker::new("echo", |turn: Turn| async move { Ok(turn.prompt.clone()) })
}

#[tokio::test]
async fn text_progress_and_a_structured_reply_travel_in_order_in_one_message() {
    let worker = Worker::new("a", |turn: Turn| async move {
        turn.progress("thinking").await;
        turn.text("Fine").await;
        Ok(Reply::status("done").field("poked", turn.is_poke()).body("Fine."))
    });
    let mut gateway = Gateway::welcome(&mut start(worker.also("b").concurrency(4)), HOUR).await;
    let agents = vec!["a".into(), "b".into()];
    assert_eq!(gateway.hello, pb::Hello { agents, concurrency: 4, answers_questions: false });
    let poke = pb::WorkerTurn { kind: pb::TurnKind::Poke.into(), ..Default::default() };
    gateway.send(7, Down::Turn(poke));
    assert_eq!(gateway.next().await, (7, Up::Progress("thinking".into())));
    assert_eq!(gateway.frames.len(), 2);
    assert_eq!(gateway.next().await, (7, Up::Text("Fine".into())));
    let output_json = r#"{"$status":"done","poked":true}"#.into();
    let reply = pb::WorkerReply { text: "Fine.".into(), output_json, usage: None };
    assert_eq!(gateway.next().await, (7, Up::Reply(reply)));
}

#[tokio::test]
async fn errors_and_panics_fail_only_their_own_turn() {
    let worker = Worker::new("a", |turn: Turn| async move {
        match turn.prompt.as_str() {
            "panic" => panic!("no {}", turn.prompt),
            "never" => Err(TurnError::permanent("never")),
            number => Ok(number.parse::<u8>()?.to_string()),
        }
    });
    let mut gateway = Gateway::welcome(&mut start(worker), HOUR).await;
    let cases = [
        ("panic", error("the handler panicked: no panic", false)),
        ("never", error("never", true)),
        ("x", error("invalid digit found in string", false)),
        ("4", reply("4")),
    ];
    for (id, (prompt, outcome)) in (1..).zip(cases) {
        gateway.send(id, turn(prompt));
        assert_eq!(gateway.next().await, (id, outcome));
    }
}

#[tokio::test]
async fn a_cancellation_or_a_lost_stream_reaches_the_handler() {
    let (tokens, mut started) = mpsc::unbounded_channel();
    let mut server = start(Worker::new("a", move |turn: Turn| {
        tokens.send(turn.cancellation()).unwrap();
        pending::<Result<Reply, _>>()
    }));
    let mut gateway = Gateway::welcome(&mut server, HOUR).await;
    gateway.send(1, turn(""));
    let first = soon(started.recv()).await.unwrap();
    gateway.send(2, turn(""));
    let second = soon(started.recv()).await.unwrap();

    gateway.send(1, Down::Cancel(pb::Cancel {}));
    assert_eq!(gateway.next().await, (1, error("the turn was cancelled", false)));
    assert!(first.is_cancelled() && !second.is_cancelled());
    gateway.call.fail(unavailable());
    soon(second.cancelled()).await;
}

#[tokio::test]
async fn a_silent_gateway_is_sent_heartbeats_and_then_replaced() {
    let mut server = start(echo());
    let mut silent = Gateway::welcome(&mut server, Duration::from_millis(10)).await;
    assert_eq!(silent.next().await, (0, Up::Heartbeat(pb::Heartbeat {})));
    let mut gateway = Gateway::welcome(&mut server, HOUR).await;
    gateway.send(1, turn("back"));
    assert_eq!(gateway.next().await, (1, reply("back")));
}

#[tokio::test]
async fn a_refusal_ends_the_worker_where_an_outage_does_not() {
    let (client, mut server) = connect();
    let refusal = Problem::new(Code::FailedPrecondition, "NOT_A_WORKER", "echo is no worker");
    let serve = async {
        server.accept::<(), ()>("Work").await.fail(unavailable());
        server.accept::<(), ()>("Work").await.fail(refusal.clone());
    };
    assert_eq!(tokio::join!(soon(echo().run(&client)), serve).0, Err(refusal));
}

#[tokio::test]
async fn shutdown_finishes_the_turns_in_hand_before_hanging_up() {
    let (client, mut server) = connect();
    let (shutdown, release) = (Notify::new(), Arc::new(Notify::new()));
    let released = Arc::clone(&release);
    let worker = Worker::new("a", move |turn: Turn| {
        let released = Arc::clone(&released);
        async move {
            turn.progress("began").await;
            released.notified().await;
            Ok("finished")
        }
    });
    let serve = async {
        let mut gateway = Gateway::welcome(&mut server, HOUR).await;
        gateway.send(1, turn(""));
        gateway.next().await;
        shutdown.notify_one();
        assert_eq!(gateway.next().await, (0, Up::Drain(pb::Drain {})));
        release.notify_one();
        assert_eq!(gateway.next().await, (1, reply("finished")));
        assert_eq!(gateway.call.receive().await, None);
    };
    tokio::join!(soon(worker.run_until(&client, shutdown.notified())), serve).0.unwrap();
}

#[tokio::test]
async fn questions_forks_and_cleanups_go_to_their_own_handlers() {
    let worker = echo()
        .on_question(|_| async { Ok("because") })
        .on_fork(|turn: Turn| async move {
            turn.progress(format!("copying {}", turn.forked_from)).await;
            Ok(())
        })
        .on_cleanup(|session| async move { Err(TurnError::permanent(session.session_id)) });
    let mut gateway = Gateway::welcome(&mut start(worker), HOUR).await;
    assert!(gateway.hello.answers_questions);
    let kind = pb::TurnKind::Question.into();
    let question = pb::WorkerTurn { kind, forked_from: "S".into(), ..Default::default() };
    gateway.send(1, Down::Turn(question));
    assert_eq!(gateway.next().await, (1, Up::Progress("copying S".into())));
    assert_eq!(gateway.next().await, (1, reply("because")));
    gateway
        .send(2, Down::Cleanup(pb::SessionClosed { agent: "echo".into(), session_id: "S".into() }));
    assert_eq!(gateway.next().await, (2, error("S", true)));
}

#[tokio::test]
async fn answers_find_their_questions_and_only_a_note_that_was_read_is_taken() {
    let mut server = start(Worker::new("a", |turn: Turn| async move {
        let answers = tokio::join!(turn.ask_human("One?", &["x"]), turn.ask_human("Two?", &[]));
        Ok(format!("{answers:?} {:?}", turn.take_notes().await))
    }));
    let mut gateway = Gateway::welcome(&mut server, HOUR).await;
    gateway.send(7, turn(""));
    let ask = pb::AskHuman { key: 1, question: "One?".into(), options: vec!["x".into()] };
    assert_eq!(gateway.next().await, (7, Up::Ask(ask)));
    assert!(matches!(gateway.next().await, (7, Up::Ask(pb::AskHuman { key: 2, .. }))));
    gateway.send(8, Down::Note(pb::Note { id: "other".into(), text: "not ours".into() }));
    gateway.send(7, Down::Note(pb::Note { id: "n".into(), text: "hurry".into() }));
    gateway.send(7, Down::Answer(pb::HumanAnswer { key: 2, answer: Some("yes".into()) }));
    gateway.send(7, Down::Answer(pb::HumanAnswer { key: 1, answer: None }));
    assert_eq!(gateway.next().await, (7, Up::NoteTaken("n".into())));
    assert_eq!(gateway.next().await, (7, reply(r#"(None, Some("yes")) ["hurry"]"#)));
}
