use futures::TryStreamExt;
use threadle_client::pb::session_event::Kind;
use threadle_client::pb::{self, activity, chat_request, chat_response};

use crate::server::{Call, Server, connect, soon, unavailable};

type Chat = Call<pb::ChatRequest, pb::ChatResponse>;

/// The stream, the cursor that it was opened at, and its message's request id.
async fn accept(server: &mut Server) -> (Chat, u64, String) {
    let mut chat: Chat = server.accept("Chat").await;
    match (chat.receive().await.unwrap().kind, chat.receive().await.unwrap().kind) {
        (Some(chat_request::Kind::Open(open)), Some(chat_request::Kind::Message(message))) => {
            (chat, open.cursor, message.request_id)
        }
        other => panic!("{other:?}"),
    }
}

fn send(chat: &Chat, cursor: u64, kind: &Kind) {
    let event = pb::SessionEvent { cursor, kind: Some(kind.clone()), ..Default::default() };
    chat.send(pb::ChatResponse {
        kind: Some(chat_response::Kind::Event(event)),
        ..Default::default()
    });
}

fn text(text: &str) -> Kind {
    Kind::Activity(pb::Activity { kind: Some(activity::Kind::Text(text.into())) })
}

fn reply(request_id: &str) -> Kind {
    Kind::Reply(pb::ChatReply { request_id: request_id.into(), ..Default::default() })
}

#[tokio::test]
async fn a_turn_skips_the_one_ahead_of_it_and_survives_a_lost_stream() {
    let (client, mut server) = connect();
    let mut events = client.chat(pb::SendMessageRequest::default()).map_ok(|it| it.kind.unwrap());
    let (heard, mut hearing) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(event) = events.try_next().await.unwrap() {
            heard.send(event).unwrap();
        }
    });
    let session = Some(pb::Session { cursor: 4, ..Default::default() });
    server
        .accept::<pb::GetSessionRequest, _>("GetSession")
        .await
        .send(pb::GetSessionResponse { session });

    let (chat, cursor, id) = accept(&mut server).await;
    assert_eq!(cursor, 4);
    let prompt = Kind::Prompt(pb::ChatPrompt { request_id: id.clone(), message: None });
    send(&chat, 4, &text("theirs"));
    send(&chat, 5, &reply("ahead"));
    send(&chat, 6, &prompt);
    assert_eq!(soon(hearing.recv()).await, Some(prompt));
    chat.fail(unavailable());

    let (chat, cursor, again) = accept(&mut server).await;
    assert_eq!((cursor, &again), (6, &id));
    send(&chat, 6, &text("ours"));
    send(&chat, 7, &reply(&id));
    for expected in [Some(text("ours")), Some(reply(&id)), None] {
        assert_eq!(soon(hearing.recv()).await, expected);
    }
}
