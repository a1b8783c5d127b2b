//! Workers' questions and notes, on the bare protocol.

use futures::FutureExt;
use futures::channel::mpsc;
use pb::gateway_frame::Kind as Down;
use pb::worker_frame::Kind as Up;

use super::rig::*;

struct Worker {
    outgoing: mpsc::UnboundedSender<pb::WorkRequest>,
    incoming: futures::stream::BoxStream<'static, pb::GatewayFrame>,
    assignment_id: u32,
}

fn rig(grace: &str) -> Rig {
    Rig::start(
        &format!(
            "\n[agents.w]\nkind = 'worker'\n[server]\nworker_heartbeat = '10m'\n[session]\nquestion_grace = '{grace}'"
        ),
        |_| Answer::text("Busy."),
    )
}

impl Worker {
    async fn connect(server: &Server) -> Self {
        let (outgoing, requests) = mpsc::unbounded();
        let responses = server.client().gateway().work(requests).await.unwrap().into_inner();
        let incoming =
            responses.flat_map(|response| futures::stream::iter(response.unwrap().frames)).boxed();
        let mut worker = Self { outgoing, incoming, assignment_id: 0 };
        worker.send(Up::Hello(pb::Hello { agents: vec!["w".into()], ..Default::default() }));
        assert!(matches!(worker.next().await, Down::Welcome(_)));
        worker
    }

    fn send(&self, kind: Up) {
        let frames = vec![pb::WorkerFrame { assignment_id: self.assignment_id, kind: Some(kind) }];
        self.outgoing.unbounded_send(pb::WorkRequest { frames }).unwrap();
    }

    async fn next(&mut self) -> Down {
        loop {
            let frame = in_time("a frame", self.incoming.next()).await.unwrap();
            match frame.kind.unwrap() {
                Down::Heartbeat(beat) => self.send(Up::Heartbeat(beat)),
                kind => {
                    self.assignment_id = frame.assignment_id;
                    return kind;
                }
            }
        }
    }

    async fn turn(&mut self) -> pb::WorkerTurn {
        match self.next().await {
            Down::Turn(turn) => turn,
            other => panic!("{other:?}"),
        }
    }

    fn ask(&self) {
        self.send(Up::Ask(pb::AskHuman {
            key: 1,
            question: "Ship it?".into(),
            options: Vec::new(),
        }));
    }

    fn reply(&self, text: &str) {
        self.send(Up::Reply(pb::WorkerReply { text: text.into(), ..Default::default() }));
    }
}

fn answered(answer: &str) -> Down {
    Down::Answer(pb::HumanAnswer { key: 1, answer: Some(answer.into()) })
}

#[tokio::test]
async fn a_worker_is_answered_mid_turn_and_reads_a_note() {
    let rig = rig("1h");
    let mut worker = Worker::connect(&rig.server).await;
    let thread = rig.run(CHORE, "w").await;
    worker.turn().await;
    worker.ask();
    assert_eq!(rig.join(&thread).await.waiting_for, "a human");
    rig.sessions().answer(&rig.sessions().questions(1).await[0], "Yes.").await.unwrap();
    assert_eq!(worker.next().await, answered("Yes."));
    assert_eq!(rig.btw(&thread, "Why?", pb::BtwKind::Question).await.answer, "Busy.");

    for (text, is_read) in [("Read fact.", true), ("Missed fact.", false)] {
        rig.btw(&thread, text, pb::BtwKind::Info).await;
        let Down::Note(note) = worker.next().await else { panic!("no note came") };
        assert_eq!(note.text, text);
        if is_read {
            worker.send(Up::NoteTaken(note.id));
        }
    }
    worker.reply(DONE);
    rig.join(&thread).await;
    let _poke = rig.server.remote().spawn(&format!("thread poke {thread} -p Again"));
    let prompt = worker.turn().await.prompt;
    assert!(prompt.contains("Missed fact.") && !prompt.contains("Read fact."), "{prompt}");
}

#[tokio::test]
async fn a_question_left_open_frees_the_worker_and_its_turn_comes_again() {
    let rig = rig("0s");
    let other = Server::start(&rig.home, Layout::Together);
    // On the thread's own gateway, and then through the queue.
    for server in [&rig.server, &other] {
        let mut worker = Worker::connect(server).await;
        let thread = rig.run(CHORE, "w").await;
        let first = worker.turn().await;
        worker.ask();
        assert!(matches!(worker.next().await, Down::Cancel(_)));
        worker.reply("");
        assert_eq!(rig.join(&thread).await.waiting_for, "a human");
        rig.sessions().answer(&rig.sessions().questions(1).await[0], "Yes.").await.unwrap();
        assert_eq!(worker.turn().await.turn_id, first.turn_id);
        worker.ask();
        assert_eq!(worker.next().await, answered("Yes."));
        worker.reply(DONE);
        assert_eq!(rig.join(&thread).await.state(), pb::ThreadState::Ended);
    }
}

#[tokio::test]
async fn a_resumed_thread_needs_a_human_again_when_its_remote_worker_comes_to_an_open_question() {
    let rig = rig("0s");
    let other = Server::start(&rig.home, Layout::Together);
    let mut worker = Worker::connect(&other).await;
    // A command's turns reach any worker through the queue.
    let thread = rig.home.field("thread start chore -p x --agent w", "/id");
    for _ in 0..2 {
        let _run = rig.home.spawn(&format!("thread resume {thread}"));
        worker.turn().await;
        worker.ask();
        assert!(matches!(worker.next().await, Down::Cancel(_)));
        worker.reply("");
        assert_eq!(rig.join(&thread).await.waiting_for, "a human");
        rig.home.json(&format!("thread stop {thread}"));
    }
    rig.sessions().questions(1).await;
}

#[tokio::test]
async fn a_turn_that_kills_every_worker_suspends_its_thread() {
    let rig = rig("1h");
    let thread = rig.run(CHORE, "w").await;
    for _ in 0..10 {
        Worker::connect(&rig.server).await.turn().await;
    }
    let reason = rig.join(&thread).await.reason;
    assert!(reason.contains("10 workers were lost"), "{reason}");
}

#[tokio::test]
async fn a_stopping_gateway_lets_a_worker_finish_its_turn_and_then_go() {
    let rig = Rig::start("\n[agents.w]\nkind = 'worker'\n[server]\ngrace = '10m'", |_| {
        Answer::held("", &Gate::new(), "")
    });
    // This turn keeps the server from exiting.
    rig.run(CHORE, "gpt").await;
    until("the model", || !rig.model.requests().is_empty()).await;
    let (go, client) = (tokio::sync::watch::Sender::new(false), rig.server.client());
    let (began, mut turns) = mpsc::unbounded();
    let allowed = go.subscribe();
    let worker = threadle_client::Worker::new("w", move |_| {
        let (began, mut allowed) = (began.clone(), allowed.clone());
        async move {
            began.unbounded_send(())?;
            allowed.wait_for(|go| *go).await?;
            Ok(DONE)
        }
    });
    let _serving = crate::common::serve(worker, &client);
    let until_workers = async |count| {
        let counted =
            async || client.agents().await.unwrap().iter().map(|it| it.workers).sum::<u32>();
        eventually("the workers", async || (counted().await == count).then_some(())).await
    };
    until_workers(1).await;
    let thread = rig.run(CHORE, "w").await;
    in_time("the turn", turns.next()).await;
    rig.server.process(threadle_tests::Part::Serve).signal(threadle_tests::Signal::TERM);
    let is_stopping = async || rig.sessions().send(message("", "", "")).await.err();
    eventually("the stop", async || is_stopping().await.filter(|it| it.is_transient())).await;
    go.send_replace(true);
    assert_eq!(rig.join(&thread).await.state(), pb::ThreadState::Ended);
    until_workers(0).await;
    assert!(turns.next().now_or_never().is_none());
}

#[tokio::test]
async fn a_chat_waits_for_its_worker() {
    let rig = rig("0s");
    let sessions = rig.sessions();
    let id = sessions.create("w").await;
    let reply = sessions.send(message(&id, "", "Hello."));
    let mut worker = Worker::connect(&rig.server).await;
    let turn = worker.turn().await;
    assert_eq!(
        (turn.kind(), turn.prompt.as_str(), &turn.session_id),
        (pb::TurnKind::Chat, "Hello.", &id)
    );
    worker.ask();
    sessions.answer(&sessions.questions(1).await[0], "Yes.").await.unwrap();
    assert_eq!(worker.next().await, answered("Yes."));
    worker.reply("Shipped.");
    assert_eq!(reply.await.unwrap().answer, "Shipped.");
}
