use futures::{StreamExt, stream};
use threadle_client::{Client, pb};
use tonic::Streaming;

use crate::harness::*;

/// Grants credits once, and never answers.
async fn stall(client: &Client, agent: &str, credits: u32) -> Streaming<pb::SubscribeResponse> {
    let hello = pb::SubscribeRequest { agent: agent.into(), credits, ..Default::default() };
    client
        .message_bus()
        .subscribe(stream::iter([hello]).chain(stream::pending()))
        .await
        .unwrap()
        .into_inner()
}

on_every_store! {
    async fn messages_from_one_sender_arrive_in_order(stage) {
        let client = stage.replica("");
        let mut bob = subscribe(&stage.replica(""), "bob", 100).await;
        let sending = async {
            for start in (0..3000).step_by(150) {
                send(&client, "bob", start..start + 150).await;
            }
        };
        let (got, ()) = tokio::join!(take(&mut bob, 3000), sending);
        assert_eq!(got, numbers(0..3000));
    }

    async fn a_consumer_gets_no_more_than_its_credits(stage) {
        let client = stage.replica("");
        send(&client, "bob", 0..10).await;
        let mut bob = subscribe(&client, "bob", 3).await;
        let (first, _, _) = next(&mut bob).await;
        send(&client, "bob", [10]).await;
        assert_eq!(mailbox(&client, "bob").await.pending, 3);

        bob.acknowledge(first);
        until(async || mailbox(&client, "bob").await.depth == 10).await;
        assert_eq!(mailbox(&client, "bob").await.pending, 3);
    }

    async fn consumers_under_one_name_share_its_messages_across_replicas(stage) {
        let (one, other) = (stage.replica(""), stage.replica(""));
        let mut all = [subscribe(&one, "bob", 5).await, subscribe(&one, "bob", 5).await, subscribe(&other, "bob", 5).await];
        send(&one, "bob", 0..15).await;
        let mut got = Vec::new();
        for subscription in &mut all {
            subscription.wind_down();
            let share: Vec<u32> = take(subscription, 5).await.iter().map(|it| it.parse().unwrap()).collect();
            assert!(share.is_sorted());
            got.extend(share);
        }
        got.sort();
        assert!(got.into_iter().eq(0..15));
        until(async || mailboxes(&one).await.is_empty()).await;
    }

    async fn leaving_gives_messages_back_in_order_and_costs_no_attempt(stage) {
        let client = stage.replica("retry.attempts = 0");
        send(&client, "bob", 0..5).await;
        for _ in 0..3 {
            let mut bob = subscribe(&client, "bob", 3).await;
            assert!(matches!(next(&mut bob).await, (_, 1, message) if message.payload_json == "0"));
            bob.leave().await.unwrap();
        }
        assert_eq!(empty(&client, "bob").await, numbers(0..5));
    }

    async fn a_stopping_replica_hands_its_deliveries_to_another(stage) {
        let (stopping, other) = (stage.replica(QUICK_RETRIES), stage.replica(QUICK_RETRIES));
        send(&stopping, "bob", [1]).await;
        let mut bob = subscribe(&stopping, "bob", 1).await;
        next(&mut bob).await;
        let host = stage.hosts.lock().unwrap()[0].clone();
        host.shut_down().await;

        assert_eq!(problem(bob.next().await).reason, "SERVER_STOPPING");
        assert_eq!(next(&mut subscribe(&other, "bob", 1).await).await.1, 1);
    }

    async fn a_consumer_that_stops_reading_holds_a_bounded_number_of_bytes(stage) {
        let client = stage.replica("");
        send(&client, "bob", vec![text_of(1 << 20); 40]).await;
        let mut stalled = stall(&client, "bob", u32::MAX).await;
        until(async || mailbox(&client, "bob").await.pending >= 16).await;
        // Each of these is a round in which it could have been given more.
        for number in 0..10 {
            send(&client, "carol", [number]).await;
        }
        assert_eq!(empty(&client, "carol").await, numbers(0..10));
        assert!(mailbox(&client, "bob").await.pending <= 20);

        let mut got = 0;
        while got < 40 {
            got += stalled.message().await.unwrap().unwrap().deliveries.len();
        }
    }

    async fn a_consumer_that_never_answers_holds_a_bounded_number_of_messages(stage) {
        let client = stage.replica("");
        send(&client, "bob", 0..5000).await;
        let mut silent = stall(&client, "bob", u32::MAX).await;
        let mut got = 0;
        while got < 4096 {
            got += silent.message().await.unwrap().unwrap().deliveries.len();
        }
        assert_eq!(take(&mut subscribe(&client, "bob", 100).await, 904).await, numbers(4096..5000));
    }

    async fn a_stalled_consumer_does_not_keep_messages_from_its_siblings(stage) {
        let client = stage.replica("ack_wait = '500ms'\nretry.initial = '20ms'");
        let _stalled = stall(&client, "bob", 1000).await;
        send(&client, "bob", [0]).await;
        until(async || mailbox(&client, "bob").await.pending == 1).await;
        let mut healthy = subscribe(&client, "bob", 10).await;
        assert_eq!(take(&mut healthy, 1).await, ["0"]);
        for number in 1..20 {
            until(async || mailboxes(&client).await.is_empty()).await;
            send(&client, "bob", [number]).await;
            let (id, attempt, _) = next(&mut healthy).await;
            assert_eq!(attempt, 1);
            healthy.acknowledge(id);
        }
    }
}
