use std::time::Duration;

use threadle_client::pb;
use tonic::Code;

use crate::harness::*;

const MOMENT: Duration = Duration::from_millis(50);

on_every_store! {
    async fn each_request_gets_its_own_reply_through_any_replica(stage) {
        let (asking, reading, answering) = (stage.replica(""), stage.replica(""), stage.replica(""));
        let alice = asking.mailbox("alice");
        let requests = futures::future::try_join_all((0..50).map(|number| alice.request(to("bob", number), PATIENCE)));
        let answer = async {
            let (mut bob, mut held) = (subscribe(&reading, "bob", 50).await, Vec::new());
            for _ in 0..50 {
                held.push(next(&mut bob).await);
            }
            for (id, _, request) in held.into_iter().rev() {
                assert!(request.reply_by.is_some());
                answering.mailbox("bob").reply(&request, format!("[{}]", request.payload_json)).await.unwrap();
                bob.acknowledge(id);
            }
            bob.leave().await.unwrap();
        };
        let (replies, ()) = tokio::join!(requests, answer);
        for (number, reply) in replies.unwrap().into_iter().enumerate() {
            assert_eq!((&*reply.sender, reply.payload_json), ("bob", format!("[{number}]")));
        }
        assert_eq!(mailboxes(&asking).await, []);
    }

    async fn an_unanswered_request_times_out_and_its_retry_finds_the_first_late_reply(stage) {
        let (client, question) = (stage.replica(""), with_id(to("bob", 1)));
        let message = Some(pb::BusMessage { sender: "alice".into(), ..question.clone() });
        let request = pb::RequestRequest { message, timeout: Some(MOMENT.into()) };
        let late = problem(client.message_bus().request(request).await);
        assert_eq!((late.code, &*late.reason), (Code::DeadlineExceeded, "NO_REPLY"));

        let (mut subscription, bob) = (subscribe(&client, "bob", 1).await, client.mailbox("bob"));
        let (id, _, request) = next(&mut subscription).await;
        assert!(!bob.reply(&request, "2".into()).await.unwrap().duplicate);
        assert!(bob.reply(&request, "3".into()).await.unwrap().duplicate);
        subscription.acknowledge(id);
        subscription.leave().await.unwrap();

        let reply = stage.replica("").mailbox("alice").request(question, PATIENCE).await.unwrap();
        assert_eq!(reply.payload_json, "2");
        assert_eq!(mailboxes(&client).await, []);
    }

    async fn late_replies_do_not_pile_up(stage) {
        let client = stage.replica("dedup_window = '100ms'");
        problem(client.mailbox("alice").request(to("bob", 1), MOMENT).await);
        let mut bob = subscribe(&client, "bob", 2).await;
        let (_, _, request) = next(&mut bob).await;
        client.mailbox("bob").reply(&request, "2".into()).await.unwrap();
        assert_eq!(mailbox(&client, "alice").await.depth, 0);

        let kept = || match &stage.redis {
            Some(redis) => redis.run::<Vec<String>>("KEYS threadle:[rs]e*").len() as i64,
            None => {
                let db = rusqlite::Connection::open(stage.folder.path().join("data/bus.db")).unwrap();
                let sql = "SELECT (SELECT count(*) FROM replies) + (SELECT count(*) FROM seen)";
                db.query_row(sql, [], |row| row.get(0)).unwrap()
            }
        };
        until(async || kept() == 0).await;
    }

    async fn a_correlation_id_is_a_reply_only_to_the_one_who_asked(stage) {
        let client = stage.replica("");
        problem(client.mailbox("alice").request(to("alice", 1), MOMENT).await);
        let (_, _, request) = next(&mut subscribe(&client, "alice", 1).await).await;
        let passed_on = pb::BusMessage { correlation_id: request.correlation_id, ..to("carol", 2) };
        client.mailbox("bob").send(passed_on.clone()).await.unwrap();
        assert_eq!(empty(&client, "carol").await, ["2"]);

        assert_eq!(problem(client.mailbox("bob").request(passed_on, MOMENT).await).reason, "INVALID_REQUEST");
        assert_eq!(problem(client.mailbox("bob").request(to("carol", 1), Duration::ZERO).await).reason, "INVALID_REQUEST");
    }
}
