use std::time::Duration;

use serde_json::Value;
use threadle_tests::Part;

use super::rig::*;

fn to(recipient: &str, payload: Value) -> pb::BusMessage {
    pb::BusMessage {
        recipient: recipient.into(),
        payload_json: format!("{payload:#}"),
        ..Default::default()
    }
}

/// Every bus message in a request to the model.
fn heard(seen: &Seen) -> Vec<Value> {
    let text = seen.messages().into_iter().map(|(_, text)| text + "\n").collect::<String>();
    text.lines()
        .filter(|line| line.starts_with("{\"from\""))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[tokio::test]
async fn a_role_requests_hears_and_replies_under_its_own_address() {
    let rig = Rig::start("tools = ['bus']", |seen| {
        match (results(seen).len(), heard(seen).pop()) {
            (0, _) => Answer::tool_call(
                "bus_request",
                json!({ "to": "pricing", "payload": { "item": "lamp" } }),
            ),
            (1, Some(asked)) => {
                let reply = json!({ "to": asked["from"], "correlation_id": asked["correlation_id"], "payload": "blue" });
                Answer::tool_call("bus_reply", reply)
                    .and_tool_call("bus_send", json!({ "to": "log", "payload": 1 }))
            }
            _ => Answer::text(DONE),
        }
    });
    let (client, thread) = (rig.server.client(), rig.run(CHORE, "gpt").await);
    let (pricing, own) = (client.mailbox("pricing"), format!("{thread}/doer"));
    let mut subscription = pricing.subscribe(&[], 1).await.unwrap();
    let request = in_time("the request", subscription.next()).await.unwrap().message.unwrap();
    assert_eq!([&request.sender, &request.payload_json], [&own, r#"{"item":"lamp"}"#]);

    let answer_it = async {
        let has_mail =
            async || (client.mailbox(&own).counts().await.ok()?.depth == 1).then_some(());
        eventually("the message", has_mail).await;
        pricing.reply(&request, "30".into()).await.unwrap();
    };
    let asking = pricing.request(to(&own, json!({ "which": "colour" })), Duration::from_secs(120));
    assert_eq!(tokio::join!(asking, answer_it).0.unwrap().payload_json, r#""blue""#);

    assert_eq!(rig.join(&thread).await.state(), pb::ThreadState::Ended);
    let last = rig.model.requests().pop().unwrap();
    assert_eq!(results(&last), ["30", "Sent.", "Sent."]);
    let [message] = &heard(&last)[..] else { panic!("{last:?}") };
    assert_eq!(
        (&message["from"], &message["payload"]["which"]),
        (&json!("pricing"), &json!("colour"))
    );
    assert_eq!(client.mailbox(&own).counts().await.unwrap().depth, 0);
    assert_eq!(client.mailbox("log").counts().await.unwrap().depth, 1);
}

#[tokio::test]
async fn an_acknowledged_message_is_heard_once_after_a_crash() {
    let gate = Gate::new();
    let held = gate.clone();
    let mut rig = Rig::start("tools = ['bus']", move |seen| match seen.number {
        0 => Answer::held("", &held, "lost"),
        _ => Answer::text("Heard."),
    });
    rig.server.client().mailbox("ops").send(to("gpt", json!("deploy is done"))).await.unwrap();
    let session = rig.sessions().create("gpt").await;
    let first = rig.sessions().send(message(&session, "once", "News?"));
    until("the request", || !rig.model.requests().is_empty()).await;
    rig.server.restart(Part::Serve);
    assert!(first.await.is_err());

    assert_eq!(rig.server.client().mailbox("gpt").counts().await.unwrap().depth, 0);
    let reply = rig.server.client().send_message(message(&session, "once", "News?")).await.unwrap();
    assert_eq!(reply.answer, "Heard.");
    for request in rig.model.requests() {
        assert_eq!(
            heard(&request).iter().map(|it| &it["payload"]).collect::<Vec<_>>(),
            ["deploy is done"]
        );
    }
}

#[tokio::test]
async fn a_gateway_apart_reaches_the_bus_and_a_huge_message_becomes_a_dead_letter() {
    let settings = "tools = ['bus']\n[bus]\nretry = { attempts = 0 }";
    let mut rig = Rig::laid_out(Layout::Apart, settings, |_| Answer::text("Heard."));
    rig.server.launch(Part::Bus);
    let bus =
        threadle_client::Endpoint { url: rig.server.url_of(Part::Bus), ..rig.server.endpoint() };
    let client = threadle_client::Client::connect(bus).unwrap();
    let messages = vec![to("gpt", json!("x".repeat(100_000))), to("gpt", json!("small"))];
    client.mailbox("ops").send_all(messages).await.unwrap();
    rig.sessions().say(&rig.sessions().create("gpt").await, "News?").await;
    assert_eq!(
        heard(&rig.model.requests()[0]).iter().map(|it| &it["payload"]).collect::<Vec<_>>(),
        ["small"]
    );
    let counts = client.mailbox("gpt").counts().await.unwrap();
    assert_eq!((counts.depth, counts.dead_letters), (0, 1));
}
