use threadle_client::Client;

use crate::harness::*;

/// Subscribes and hangs up.
async fn follow(client: &Client, agent: &str, patterns: &[&str]) {
    let patterns: Vec<_> = patterns.iter().map(ToString::to_string).collect();
    client.mailbox(agent).subscribe(&patterns, 0).await.unwrap();
}

async fn broadcast(client: &Client, topic: &str, payload: u32) -> u32 {
    client.mailbox("alice").broadcast(about(topic, payload)).await.unwrap().recipients
}

on_every_store! {
    async fn a_broadcast_reaches_each_matching_subscriber_once_even_while_it_is_away(stage) {
        let (one, other) = (stage.replica(""), stage.replica(""));
        assert_eq!(broadcast(&one, "task.new", 0).await, 0);
        follow(&other, "bob", &["task.*", "*.new"]).await;
        follow(&other, "carol", &["task.done", "a[b]%"]).await;
        follow(&other, "dave", &[]).await;

        let topics = ["task.new", "task.done", "tasks", "a[b]%", "ab", "task.a.b"];
        for ((topic, payload), expected) in topics.into_iter().zip(1..).zip([1, 2, 0, 1, 0, 1]) {
            assert_eq!(broadcast(&one, topic, payload).await, expected, "{topic}");
        }
        assert_eq!(empty(&one, "bob").await, ["1", "2", "6"]);
        let (_, _, got) = next(&mut subscribe(&one, "carol", 1).await).await;
        assert_eq!((&*got.sender, &*got.recipient, &*got.topic), ("alice", "", "task.done"));
    }

    async fn unsubscribing_ends_broadcasts_and_keeps_the_mailbox(stage) {
        let (one, other) = (stage.replica(""), stage.replica(""));
        follow(&other, "bob", &["a", "b"]).await;
        follow(&other, "bob", &["c"]).await;
        assert_eq!(broadcast(&one, "a", 1).await, 1);
        other.mailbox("bob").unsubscribe(&["a".into(), "unknown".into()]).await.unwrap();
        assert_eq!((broadcast(&one, "a", 2).await, broadcast(&one, "b", 3).await), (0, 1));
        other.mailbox("bob").unsubscribe(&[]).await.unwrap();
        assert_eq!((broadcast(&one, "b", 4).await, broadcast(&one, "c", 5).await), (0, 0));
        send(&one, "bob", [6]).await;
        assert_eq!(empty(&one, "bob").await, ["1", "3", "6"]);
    }

    async fn a_full_subscriber_is_skipped_and_named_and_a_repeat_adds_nothing(stage) {
        let client = stage.replica("mailbox_messages = 1");
        follow(&client, "bob", &["*"]).await;
        follow(&client, "carol", &["*"]).await;
        send(&client, "bob", [0]).await;
        let (alice, news) = (client.mailbox("alice"), with_id(about("news", 1)));
        let receipt = alice.broadcast(news.clone()).await.unwrap();
        assert_eq!((receipt.recipients, receipt.skipped), (1, vec!["bob".to_owned()]));
        assert_eq!(empty(&client, "carol").await, ["1"]);
        assert!(alice.broadcast(news).await.unwrap().duplicate);
        assert_eq!(problem(alice.broadcast(to("bob", 1)).await).reason, "INVALID_REQUEST");
    }

    async fn a_thousand_subscribers_hear_a_broadcast_over_a_few_connections(stage) {
        let (client, other) = (stage.replica(""), stage.replica(""));
        let join = async |number| client.mailbox(&format!("agent-{number}")).subscribe(&["*".into()], 1).await;
        let all = futures::future::try_join_all((0..1000).map(join)).await.unwrap();
        assert_eq!(broadcast(&other, "hello", 7).await, 1000);
        let mut kept = Vec::new();
        for mut subscription in all {
            assert_eq!(take(&mut subscription, 1).await, ["7"]);
            kept.push(subscription);
        }
        if let Some(redis) = &stage.redis {
            // Two for the replica that listens, one for the other, and this one.
            assert_eq!(redis.run::<String>("CLIENT LIST").lines().count(), 4);
        }
    }
}
