use pb::thread_event::Kind;
use threadle_client::Endpoint;
use threadle_tests::Part;

use super::rig::*;

fn ask(question: &str) -> Answer {
    Answer::tool_call("ask_human", json!({ "question": question, "options": ["red", "blue"] }))
}

#[tokio::test]
async fn a_threads_question_survives_a_restart_and_is_answered_through_another_replica() {
    let settings = "tools = ['ask_human']\n[notify]\ncommand = ['sh', '-c', 'cat >> notified']";
    let mut rig =
        Rig::start(
            settings,
            |seen| if seen.number == 0 { ask("Which?") } else { Answer::text(DONE) },
        );
    let thread = rig.run(CHORE, "gpt").await;
    assert_eq!(rig.join(&thread).await.waiting_for, "a human");
    let question = rig.sessions().questions(1).await.remove(0);
    assert_eq!(
        (&question.thread_id, question.expires_at, question.options.len()),
        (&thread, None, 2)
    );
    until("the notification", || {
        ["needs_human", &question.id].iter().all(|it| rig.home.read("work/notified").contains(it))
    })
    .await;

    rig.server.kill(Part::Serve);
    rig.server = Server::start(&rig.home, Layout::Apart);
    rig.sessions().answer(&question, "green").await.unwrap();
    assert_eq!(rig.join(&thread).await.state(), pb::ThreadState::Ended);
    assert_eq!(
        rig.sessions().answer(&question, "red").await.unwrap_err().reason,
        "QUESTION_CLOSED"
    );
    assert_eq!(
        rig.model.requests().iter().map(results).collect::<Vec<_>>(),
        [vec![], vec!["green"]]
    );
    let logged = rig.events(&thread).await.into_iter().filter_map(|kind| match kind {
        Kind::Question(question) => Some(question.state()),
        _ => None,
    });
    assert_eq!(logged.collect::<Vec<_>>(), [pb::QuestionState::Open, pb::QuestionState::Answered]);
}

#[tokio::test]
async fn a_question_outlasts_the_command_that_asked_it_and_ends_with_its_thread() {
    let rig = Rig::start("tools = ['ask_human']", |seen| {
        if results(seen).is_empty() { ask("Which?") } else { Answer::text(DONE) }
    });
    let command = rig.home.spawn("run chore -p Go");
    let question = rig.sessions().questions(1).await.remove(0);
    drop(command);
    rig.sessions().answer(&question, "red").await.unwrap();
    rig.home.json(&format!("thread resume {}", question.thread_id));
    assert_eq!(rig.model.requests().len(), 2);

    let thread = rig.run(CHORE, "gpt").await;
    rig.join(&thread).await;
    rig.home.json(&format!("thread cancel {thread}"));
    rig.sessions().questions(0).await;
}

#[tokio::test]
async fn questions_asked_at_once_each_have_their_own_id_and_answer() {
    let rig = Rig::start("", |seen| match seen.number {
        0 => ask("Which?").and_tool_call("ask_human", json!({ "question": "Which?" })),
        _ => Answer::text(DONE),
    });
    let sessions = rig.sessions();
    let reply = sessions.send(message(&sessions.create("").await, "", "Go."));
    for question in sessions.questions(2).await {
        sessions.answer(&question, &question.options.len().to_string()).await.unwrap();
    }
    reply.await.unwrap();
    assert_eq!(results(&rig.model.requests()[1]), ["2", "0"]);
    rig.join(&rig.run(CHORE, "gpt").await).await;
    assert!(
        tool_names(&rig.model.requests()[2]).is_empty(),
        "a role has ask_human only if granted"
    );
}

#[tokio::test]
async fn in_a_chat_a_question_times_out_and_so_does_an_approval_as_a_refusal() {
    let settings = "tools = ['shell']\napprove = ['shell']\n[session]\nquestion_timeout = '50ms'";
    let rig = Rig::start(settings, |seen| match seen.number {
        0 => ask("Which?").and_tool_call("shell", json!({ "command": "touch done" })),
        _ => Answer::text("ok"),
    });
    rig.sessions().say(&rig.sessions().create("").await, "Go.").await;
    let told = results(&rig.model.requests()[1]);
    assert!(told[0].contains("Nobody answered") && told[1].contains("not made"), "{told:?}");
    assert!(!rig.home.path("work/done").exists());
}

#[tokio::test]
async fn only_a_clear_yes_from_a_token_that_may_approve_runs_the_call() {
    let settings = "tools = ['shell']\napprove = ['shell']\n[tokens.operator]\ntoken_env = 'OPERATOR'\nscopes = ['read', 'operate']";
    let rig = Rig::start(settings, |seen| match seen.number {
        0 => shell("echo a >> ran").and_tool_call("shell", json!({ "command": "echo b >> ran" })),
        _ => Answer::text(DONE),
    });
    let (thread, sessions) = (rig.run(CHORE, "gpt").await, rig.sessions());
    let open = sessions.questions(2).await;
    let operator =
        Sessions::at(Endpoint { token: Some("operator-secret".into()), ..rig.server.endpoint() });
    assert_eq!(operator.answer(&open[0], "yes").await.unwrap_err().reason, "SCOPE_MISSING");
    assert_eq!(sessions.answer(&open[0], "maybe").await.unwrap_err().reason, "ANSWER_INVALID");
    assert_eq!(rig.home.read("work/ran"), "");

    sessions.answer(&open[1], " Yes\r\n").await.unwrap();
    until("the approved call", || !rig.home.read("work/ran").is_empty()).await;
    sessions.answer(&open[0], "no").await.unwrap();
    assert_eq!(rig.join(&thread).await.state(), pb::ThreadState::Ended);
    assert_eq!(rig.home.read("work/ran"), "b\n");
    assert!(results(&rig.model.requests()[1])[0].contains("refused"));
}
