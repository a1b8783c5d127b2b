use std::time::Duration;

use pb::chat_request::Kind as Up;
use pb::chat_response::Kind as Down;
use pb::session_event::Kind as Event;
use threadle_proto::Problem;

use super::rig::*;

fn echo(seen: &Seen) -> Answer {
    Answer::text(format!("re {}", seen.last_user_text()))
}

fn held(gate: &Gate) -> impl Fn(&Seen) -> Answer + use<> {
    let gate = gate.clone();
    move |seen| {
        if seen.number == 0 { Answer::held("So far", &gate, " and more") } else { echo(seen) }
    }
}

#[tokio::test]
async fn messages_page_both_ways_and_a_fork_shares_only_its_first_turns() {
    let rig = Rig::laid_out(Layout::Apart, "", echo);
    let sessions = rig.sessions();
    let id = sessions.create("").await;
    let odd = "\u{0}\u{feff}👩‍👩‍👧 \u{202e}é\r\n\u{10ffff}";
    for text in ["one", odd, "three"] {
        assert_eq!(sessions.say(&id[..12].to_lowercase(), text).await.answer, format!("re {text}"));
    }
    let fork = sessions.fork(&id, 2, "claude").await;
    sessions.say(&fork, "other").await;
    let twig = sessions.fork(&fork, 3, "").await;
    sessions.say(&twig, "last").await;

    let forward = sessions.messages(&twig, false, 3).await;
    let mut backward = sessions.messages(&twig, true, 3).await;
    backward.reverse();
    assert_eq!(forward, backward);
    let asked: Vec<_> = forward
        .iter()
        .step_by(2)
        .map(|it| (it.turn, it.agent.as_str(), it.content.as_str()))
        .collect();
    assert_eq!(
        asked,
        [(1, "gpt", "one"), (2, "gpt", odd), (3, "claude", "other"), (4, "claude", "last")]
    );
    assert!(!rig.model.requests()[4].all_text().contains("three"));
    assert_eq!(
        (sessions.get(&id).await.message_count, sessions.get(&twig).await.message_count),
        (6, 8)
    );
}

#[tokio::test]
async fn a_paused_or_closed_session_refuses_messages_and_stays_readable() {
    let rig = Rig::start("", echo);
    let mut sessions = rig.sessions();
    let metadata = BTreeMap::from([("team".to_owned(), "a=b".to_owned())]);
    let seed = vec![pb::Message {
        role: pb::MessageRole::User.into(),
        content: "Earlier.".into(),
        ..Default::default()
    }];
    let create = pb::CreateSessionRequest {
        request_id: "c".into(),
        metadata: metadata.clone(),
        instructions: "Be brief.".into(),
        seed,
        ..Default::default()
    };
    let session_id = sessions.create_with(create.clone()).await.id;
    assert_eq!(sessions.create_with(create).await.id, session_id);
    sessions.create("").await;
    let listed = sessions
        .0
        .list_sessions(pb::ListSessionsRequest { metadata, ..Default::default() })
        .await
        .unwrap();
    assert_eq!(listed.get_ref().sessions.len(), 1);

    let pause = pb::PauseSessionRequest { request_id: "p".into(), session_id: session_id.clone() };
    sessions.0.pause_session(pause.clone()).await.unwrap();
    assert_eq!(
        sessions.send(message(&session_id, "", "no")).await.unwrap_err().reason,
        "SESSION_PAUSED"
    );
    sessions
        .0
        .resume_session(pb::ResumeSessionRequest {
            session_id: session_id.clone(),
            ..Default::default()
        })
        .await
        .unwrap();
    sessions.0.pause_session(pause).await.unwrap();
    let first = sessions.send(message(&session_id, "m", "yes")).await.unwrap();
    assert_eq!(sessions.send(message(&session_id, "m", "yes")).await.unwrap(), first);
    assert_eq!(
        sessions.send(message(&session_id, "m", "other")).await.unwrap_err().reason,
        "REQUEST_ID_REUSED"
    );
    assert_eq!(
        rig.model.requests().iter().map(Seen::all_text).collect::<Vec<_>>(),
        ["Be brief.\nEarlier.\n\nyes"]
    );

    let fork = sessions.fork(&session_id, 1, "").await;
    sessions
        .0
        .close_session(pb::CloseSessionRequest {
            session_id: session_id.clone(),
            ..Default::default()
        })
        .await
        .unwrap();
    for id in [&session_id, &fork] {
        assert_eq!(
            sessions.send(message(id, "", "no")).await.unwrap_err().reason,
            "SESSION_CLOSED"
        );
    }
    assert_eq!(sessions.contents(&session_id).await.len(), 3);
    assert_eq!(sessions.say(&sessions.fork(&session_id, 2, "").await, "on").await.turn, 3);
}

#[tokio::test]
async fn a_session_closes_itself_when_its_time_is_up() {
    let rig = Rig::start("\n[session]\nttl = '1s'", echo);
    let sessions = rig.sessions();
    let lasting =
        pb::CreateSessionRequest { ttl: Some(Duration::ZERO.into()), ..Default::default() };
    let lasting = sessions.create_with(lasting).await;
    let watch = sessions.watch(&sessions.create("").await, 0).await;
    let kinds: Vec<_> =
        in_time("the end", watch.map(|it| it.unwrap().event.unwrap().kind.unwrap()).collect())
            .await;
    assert_eq!(kinds.last(), Some(&Event::State(pb::SessionState::Closed.into())));
    assert_eq!(sessions.get(&lasting.id).await.state(), pb::SessionState::Active);
}

#[tokio::test]
async fn a_cancel_through_another_replica_keeps_the_text_that_was_seen() {
    let rig = Rig::start("", held(&Gate::new()));
    let other = Server::start(&rig.home, Layout::Together);
    let (here, there) = (rig.sessions(), Sessions::at(other.endpoint()));
    let id = here.create("").await;
    let reply = here.send(message(&id, "", "go"));
    let cursor = until_text(&mut there.watch(&id, 0).await, "So far").await;
    for reconnected in [&here, &there] {
        assert_eq!(until_text(&mut reconnected.watch(&id, cursor).await, "So far").await, cursor);
    }
    assert!(there.get(&id).await.busy);
    there.cancel(&id).await;
    let reply = reply.await.unwrap();
    assert!(reply.interrupted && reply.messages[0].interrupted);
    there.say(&id, "next").await;
    assert_eq!(here.contents(&id).await, ["go", "So far", "next", "re next"]);
}

#[tokio::test]
async fn messages_that_come_mid_turn_wait_in_order_and_the_stream_shows_each_turn() {
    let gate = Gate::new();
    let rig = Rig::start("", held(&gate));
    let other = Server::start(&rig.home, Layout::Together);
    let (here, mut there) = (rig.sessions(), Sessions::at(other.endpoint()));
    let id = here.create("").await;
    let first = here.send(message(&id, "", "a"));
    until("the first turn", || rig.model.requests().len() == 1).await;
    let open = Up::Open(pb::WatchSessionRequest { session_id: id.clone(), cursor: 0 });
    let sent = [("b", "b"), ("c", "c"), ("blank", " ")]
        .map(|(id, text)| Up::Message(message("", id, text)));
    let requests = [open].into_iter().chain(sent).map(|kind| pb::ChatRequest { kind: Some(kind) });
    let mut stream = there.0.chat(futures::stream::iter(requests)).await.unwrap().into_inner();
    let mut text = String::new();
    while let Some(response) = in_time("the stream", stream.message()).await.unwrap() {
        match response.kind.unwrap() {
            Down::Failure(failure) => {
                assert_eq!(
                    (response.request_id.as_str(), Problem::from(failure).reason.as_str()),
                    ("blank", "INVALID_REQUEST")
                );
                assert_eq!(rig.model.requests().len(), 1);
                gate.open();
            }
            Down::Event(pb::SessionEvent { kind: Some(Event::Reply(reply)), .. }) => {
                text += &format!("[{}]", reply.turn)
            }
            Down::Event(pb::SessionEvent {
                kind:
                    Some(Event::Activity(pb::Activity { kind: Some(pb::activity::Kind::Text(more)) })),
                ..
            }) => text += &more,
            _ => {}
        }
    }
    first.await.unwrap();
    assert!(text.ends_with("[1]re b[2]re c[3]"), "{text}");
    assert_eq!(here.contents(&id).await, ["a", "So far and more", "b", "re b", "c", "re c"]);
}

#[tokio::test]
async fn a_message_can_interrupt_and_a_failure_leaves_the_session_usable() {
    let hold = held(&Gate::new());
    let rig =
        Rig::start(
            "",
            move |seen| if seen.number == 1 { Answer::error(401, "no key") } else { hold(seen) },
        );
    let sessions = rig.sessions();
    let id = sessions.create("").await;
    let first = sessions.send(message(&id, "", "a"));
    until_text(&mut sessions.watch(&id, 0).await, "So far").await;
    let failed = sessions
        .send(pb::SendMessageRequest { interrupt: true, ..message(&id, "", "b") })
        .await
        .unwrap_err();
    assert!(failed.reason == "TURN_FAILED" && failed.message.contains("no key"), "{failed}");
    assert!(first.await.unwrap().interrupted);
    assert_eq!(sessions.say(&id, "c").await.answer, "re b\n\nc");
}

#[tokio::test]
async fn commands_and_the_rehearsal_agent_chat_too() {
    let rig = Rig::start("\n[agents.cat]\nkind = 'command'\ncommand = ['cat']", echo);
    let sessions = rig.sessions();
    let id = sessions.create("cat").await;
    assert_eq!(sessions.say(&id, "first").await.answer.trim(), "first");
    sessions.btw(&id, "a fact", pb::BtwKind::Info).await.unwrap();
    let answer = sessions.say(&id, "second").await.answer;
    assert!(["first", "second", "a fact"].iter().all(|it| answer.contains(it)), "{answer}");
    assert!(
        sessions.say(&sessions.create("rehearsal").await, "hi").await.answer.contains("rehearsal")
    );
}
