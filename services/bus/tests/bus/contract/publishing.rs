use threadle_client::pb;
use tonic::Code;

use crate::harness::*;

on_every_store! {
    async fn a_mailbox_keeps_every_field_for_an_agent_that_has_never_connected(stage) {
        let payload = "{ \"n\": 123456789012345678901234567890,\r\n \"x\": 1.10, \"x\": \"\\ud800\\u0000 語🧵\", \"e\": 1e999 }";
        let sent = pb::BusMessage {
            topic: "task.新".into(),
            correlation_id: "order 7".into(),
            traceparent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01".into(),
            ..with_id(to("bob's {box}*", payload))
        };
        let before = threadle_service::now() as i64 / 1000;
        stage.replica("").mailbox("alice").send(sent.clone()).await.unwrap();

        let mut bob = subscribe(&stage.replica(""), &sent.recipient, 1).await;
        let (_, attempt, got) = next(&mut bob).await;
        assert!(got.sent_at.unwrap().seconds >= before);
        let (sender, sent_by) = ("alice".into(), threadle_service::changes::local_user());
        let expected = pb::BusMessage { sender, sent_by, sent_at: got.sent_at, ..sent };
        assert_eq!((attempt, got), (1, expected));
    }

    async fn a_plain_call_gets_an_id_and_passes_on_its_trace(stage) {
        let (client, trace) = (stage.replica(""), "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01");
        let message = Some(pb::BusMessage { sender: "alice".into(), ..to("bob", 1) });
        let mut request = tonic::Request::new(pb::PublishRequest { message });
        request.metadata_mut().insert("traceparent", trace.parse().unwrap());
        let receipt = client.message_bus().publish(request).await.unwrap().into_inner().receipt.unwrap();

        let (_, _, got) = next(&mut subscribe(&client, "bob", 1).await).await;
        assert!(got.message_id.parse::<uuid::Uuid>().is_ok());
        assert_eq!((got.message_id, &*got.traceparent), (receipt.message_id, trace));
    }

    async fn an_id_that_is_sent_again_adds_nothing(stage) {
        let (one, other, message) = (stage.replica(""), stage.replica(""), with_id(to("bob", 1)));
        let receipts = one.mailbox("alice").send_all(vec![message.clone(), message.clone()]).await.unwrap();
        assert_eq!((receipts[0].duplicate, receipts[1].duplicate), (false, true));
        assert_eq!(empty(&one, "bob").await, ["1"]);

        let shouted = pb::BusMessage { message_id: message.message_id.to_uppercase(), ..message };
        assert!(other.mailbox("alice").send(shouted).await.unwrap().duplicate);
        assert_eq!(mailboxes(&one).await, []);
    }

    async fn an_id_is_remembered_for_the_whole_window_and_then_forgotten(stage) {
        let (alice, message) = (stage.replica("dedup_window = '300ms'").mailbox("alice"), with_id(to("bob", 1)));
        let start = std::time::Instant::now();
        alice.send(message.clone()).await.unwrap();
        until(async || !alice.send(message.clone()).await.unwrap().duplicate).await;
        assert!(start.elapsed().as_millis() >= 299);
    }

    async fn a_full_mailbox_refuses_the_sender_and_drops_nothing(stage) {
        let client = stage.replica("mailbox_messages = 3");
        let (alice, late) = (client.mailbox("alice"), with_id(to("bob", 3)));
        send(&client, "bob", 0..3).await;
        let mut bob = subscribe(&client, "bob", 1).await;
        next(&mut bob).await;

        let refusal = problem(alice.send(late.clone()).await);
        assert_eq!((refusal.code, &*refusal.reason), (Code::ResourceExhausted, "MAILBOX_FULL"));
        send(&client, "carol", [0]).await;
        bob.leave().await.unwrap();
        assert_eq!(empty(&client, "bob").await, numbers(0..3));
        assert!(!alice.send(late).await.unwrap().duplicate);
        assert_eq!(empty(&client, "bob").await, ["3"]);
    }

    async fn a_bad_message_is_refused_by_name_and_spares_its_batch(stage) {
        let client = stage.replica("");
        let cases = [
            (to("bob", "hello"), "not JSON"),
            (to("bob", ""), "not JSON"),
            (to("bob", "1 2"), "not JSON"),
            (to("bob", text_of((1 << 20) + 1)), "1048576 bytes (`[bus] message_bytes`)"),
            (to("", 1), "recipient must not be empty"),
            (to("bob\n", 1), "recipient must not hold a line break"),
            (to(&"b".repeat(257), 1), "256 bytes"),
            (pb::BusMessage { message_id: "7".into(), ..to("bob", 1) }, "UUID"),
        ];
        let batch = cases.iter().flat_map(|(bad, _)| [bad.clone(), to("bob", 0)]).collect();
        let receipts = client.mailbox("alice").send_all(batch).await.unwrap();
        for (pair, (_, words)) in receipts.chunks(2).zip(&cases) {
            let failure = pair[0].failure.clone().unwrap();
            assert!(failure.message.contains(words), "{failure:?}");
            assert_eq!((failure.code, pair[1].recipients), (Code::InvalidArgument as i32, 1));
        }
        assert_eq!(empty(&client, "bob").await, vec!["0"; cases.len()]);
    }

    async fn the_largest_and_deepest_payloads_come_back(stage) {
        let client = stage.replica("");
        let mut payloads = vec![text_of(1 << 20); 12];
        payloads.push("[".repeat(100_000) + &"]".repeat(100_000));
        send(&client, "bob", &payloads).await;
        assert!(empty(&client, "bob").await == payloads);
    }

    async fn parallel_threads_have_mailboxes_of_their_own_which_vanish_once_read(stage) {
        let client = stage.replica("");
        let address = |thread: usize| format!("T{thread:04}/reviewer");
        let messages = (0..1100).map(|thread| to(&address(thread), thread)).collect();
        client.mailbox("alice").send_all(messages).await.unwrap();
        let listed = mailboxes(&client).await.into_iter().map(|mailbox| (mailbox.agent, mailbox.depth));
        assert!(listed.eq((0..1100).map(|thread| (address(thread), 1))));

        assert_eq!(empty(&client, &address(7)).await, ["7"]);
        assert_eq!(mailboxes(&client).await.len(), 1099);
    }
}
