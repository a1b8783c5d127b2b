use std::time::{Duration, Instant};

use threadle_client::{Client, pb};

use crate::harness::*;

/// Refuses everything in a mailbox, on a bus with no retries.
async fn bury(client: &Client, agent: &str, count: usize) {
    send(client, agent, 0..count).await;
    let mut subscription = subscribe(client, agent, 256).await;
    for _ in 0..count {
        let (id, _, _) = next(&mut subscription).await;
        subscription.refuse(id, "語".repeat(1000));
    }
    subscription.leave().await.unwrap();
}

on_every_store! {
    async fn a_deleted_threads_mailboxes_go_with_their_dead_letters_and_subscriptions(stage) {
        let client = stage.replica("ack_wait = '1h'\nretry.attempts = 0");
        let [gone, kept] = ["A", "B"].map(|symbol| symbol.repeat(24));
        let [writer, reviewer, other] = [(&gone, "writer"), (&gone, "語"), (&kept, "writer")].map(|(id, role)| format!("{id}/{role}"));
        bury(&client, &writer, 1).await;
        for address in [&reviewer, &other] {
            let request = pb::SubscribeRequest { agent: address.clone(), topics: vec!["news".into()], ..Default::default() };
            client.message_bus().subscribe(futures::stream::iter([request])).await.unwrap();
        }
        assert_eq!(client.mailbox("alice").broadcast(about("news", 1)).await.unwrap().recipients, 2);
        let mut reading = subscribe(&client, &reviewer, 1).await;
        let (taken, _, _) = next(&mut reading).await;

        client.message_bus().delete_mailboxes(pb::DeleteMailboxesRequest { thread_id: gone }).await.unwrap();
        reading.refuse(taken, "too late".into());
        reading.leave().await.unwrap();
        assert_eq!(client.mailbox("alice").broadcast(about("news", 2)).await.unwrap().recipients, 1);
        assert_eq!(mailboxes(&client).await, [pb::Mailbox { agent: other, depth: 2, pending: 0, dead_letters: 0 }]);
    }

    async fn a_refused_message_is_retried_three_times_with_backoff_and_then_dies(stage) {
        let client = stage.replica("ack_wait = '1h'\nretry.initial = '60ms'");
        send(&client, "bob", [1]).await;
        let (mut bob, mut refused_at) = (subscribe(&client, "bob", 1).await, Instant::now());
        for (expected, wait) in [(1, 0), (2, 60), (3, 120), (4, 240)] {
            let (id, attempt, _) = next(&mut bob).await;
            assert_eq!(attempt, expected);
            assert!(refused_at.elapsed().as_millis() + 2 >= wait);
            refused_at = Instant::now();
            bob.refuse(id, format!("failure {attempt}"));
        }
        let [letter] = &dead_letters(&client, 1).await[..] else { panic!() };
        assert_eq!((&*letter.agent, &*letter.reason, letter.attempts), ("bob", "failure 4", 4));
        assert_eq!(letter.message.as_ref().unwrap().payload_json, "1");
        assert_eq!(mailboxes(&client).await, [pb::Mailbox { agent: "bob".into(), depth: 0, pending: 0, dead_letters: 1 }]);
    }

    async fn an_unanswered_message_is_retried_after_its_wait_and_backoff_and_then_dies(stage) {
        let client = stage.replica("ack_wait = '100ms'\nretry.initial = '40ms'");
        let (mut bob, start) = (subscribe(&client, "bob", 10).await, Instant::now());
        send(&client, "bob", [1]).await;
        for (expected, earliest) in [(1, 0), (2, 140), (3, 320), (4, 520)] {
            assert_eq!(next(&mut bob).await.1, expected);
            assert!(start.elapsed().as_millis() + 6 >= earliest);
        }
        assert_eq!(dead_letters(&client, 1).await[0].reason, "it was not acknowledged within 100ms");
    }

    async fn a_message_that_crashes_its_consumers_dies_too(stage) {
        let client = stage.replica(QUICK_RETRIES);
        send(&client, "bob", [1]).await;
        for expected in 1..=4 {
            assert_eq!(next(&mut subscribe(&client, "bob", 1).await).await.1, expected);
        }
        assert_eq!(dead_letters(&client, 1).await[0].reason, "its consumer disconnected");
    }

    async fn asking_for_more_time_keeps_a_message_while_its_neighbour_lapses(stage) {
        let client = stage.replica("ack_wait = '1s'\nretry.attempts = 0");
        send(&client, "bob", [1, 2]).await;
        let mut bob = subscribe(&client, "bob", 10).await;
        let (kept, _, _) = next(&mut bob).await;
        until(async || {
            bob.extend(kept);
            mailbox(&client, "bob").await.dead_letters > 0
        })
        .await;
        bob.acknowledge(kept);
        bob.leave().await.unwrap();
        assert_eq!(dead_letters(&client, 1).await[0].message.as_ref().unwrap().payload_json, "2");
    }

    async fn a_late_refusal_is_ignored_and_a_late_acknowledgement_counts(stage) {
        let client = stage.replica("ack_wait = '100ms'\nretry = { attempts = 1, initial = '20ms' }");
        send(&client, "bob", [1, 2]).await;
        let mut slow = subscribe(&client, "bob", 2).await;
        let ((first, ..), (second, ..)) = (next(&mut slow).await, next(&mut slow).await);
        slow.wind_down();
        let mut other = subscribe(&client, "bob", 2).await;
        other.wind_down();
        let ((again, attempt, _), _) = (next(&mut other).await, next(&mut other).await);
        assert_eq!(attempt, 2);

        slow.refuse(first, "late".into());
        slow.acknowledge(second);
        slow.leave().await.unwrap();
        other.refuse(again, "current".into());
        assert_eq!(dead_letters(&client, 1).await[0].reason, "current");
        assert_eq!(mailbox(&client, "bob").await.depth, 0);
    }

    async fn recovery_reaches_pending_messages_past_any_page(stage) {
        let client = stage.replica(QUICK_RETRIES);
        send(&client, "bob", 0..2500).await;
        let mut holder = subscribe(&client, "bob", 2500).await;
        holder.wind_down();
        for _ in 0..2499 {
            next(&mut holder).await;
        }
        let (last, _, _) = next(&mut holder).await;
        holder.refuse(last, String::new());

        // One credit makes the page of pending entries as short as it can be.
        assert_eq!(take(&mut subscribe(&client, "bob", 1).await, 1).await, ["2499"]);
    }

    async fn dead_letters_are_listed_in_pages_and_replayed_or_purged(stage) {
        let client = stage.replica("retry.attempts = 0");
        bury(&client, "bob", 1200).await;
        bury(&client, "carol", 2).await;
        let letters = dead_letters(&client, 1202).await;
        assert_eq!(letters[0].reason, "語".repeat(333));
        let ids: Vec<_> = letters.iter().map(|letter| letter.id.clone()).collect();

        assert_eq!(client.mailbox("dave").purge(&ids).await, Ok(0));
        assert_eq!(client.mailbox("carol").purge(&ids[1200..]).await, Ok(2));
        assert_eq!(client.mailbox("bob").replay(&ids[..1200]).await, Ok(1200));
        assert_eq!(client.mailbox("bob").replay(&ids[..1200]).await, Ok(0));
        assert_eq!(empty(&client, "bob").await, numbers(0..1200));
        assert_eq!(mailboxes(&client).await, []);
    }

    async fn a_repeated_replay_returns_its_first_result(stage) {
        let client = stage.replica("retry.attempts = 0");
        bury(&client, "bob", 2).await;
        let ids: Vec<_> = dead_letters(&client, 2).await.into_iter().map(|letter| letter.id).collect();
        let replay = async |ids: &[String]| {
            let request = pb::ReplayDeadLettersRequest { request_id: "once".into(), agent: "bob".into(), ids: ids.to_vec() };
            client.message_bus().replay_dead_letters(request).await.map(|it| it.into_inner().replayed)
        };
        assert_eq!((replay(&ids[..1]).await.unwrap(), replay(&ids[..1]).await.unwrap()), (1, 1));
        assert_eq!(problem(replay(&ids).await).reason, "REQUEST_ID_REUSED");
        assert_eq!(problem(replay(&["+".into()]).await).reason, "INVALID_REQUEST");

        let mut bob = subscribe(&client, "bob", 5).await;
        assert_eq!(next(&mut bob).await.1, 1);
        assert!(tokio::time::timeout(Duration::from_millis(50), bob.next()).await.is_err());
    }
}
