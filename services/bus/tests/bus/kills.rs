//! Kills the bus, a consumer and Redis at random while messages flow.
//!
//! `THREADLE_TEST_MESSAGES=100000` makes it the long run.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::TryStreamExt;
use threadle_client::Client;

use crate::harness::*;
use crate::servers::{Process, REDIS_7, Redis, Server};

const HANDLED_FILE: &str = "THREADLE_TEST_HANDLED_FILE";
const BATCH: usize = 50;
/// Every consumer refuses one message in this many.
const POISON: usize = 500;

/// Writes down each message before it acknowledges it, until it is killed.
#[tokio::test]
#[ignore = "the tests beside it run it as a process of its own"]
async fn consumer() {
    let Some(path) = std::env::var_os(HANDLED_FILE) else { return };
    let mut handled = File::options().append(true).create(true).open(path).unwrap();
    let mut bob = subscribe(&Client::from_env().unwrap(), "bob", 64).await;
    while let Ok(delivery) = bob.next().await {
        let number: usize = delivery.message.unwrap().payload_json.parse().unwrap();
        if number.is_multiple_of(POISON) {
            bob.refuse(delivery.delivery_id, "poison".into());
        } else {
            handled.write_all(format!("{number}\n").as_bytes()).unwrap();
            bob.acknowledge(delivery.delivery_id);
        }
    }
}

fn start_consumer(server: &Server) -> Process {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "kills::consumer"]).stdout(Stdio::null());
    command.env("THREADLE_SERVER", &server.address).env("THREADLE_TOKEN", server.token());
    Process(command.env(HANDLED_FILE, server.path("handled")).spawn().unwrap())
}

async fn no_accepted_message_is_lost(mut redis: Option<Redis>) {
    let count =
        std::env::var("THREADLE_TEST_MESSAGES").map_or(5000, |count| count.parse().unwrap());
    let url = redis.as_ref().map(Redis::setting).unwrap_or_default();
    let config = format!(
        "[bus]\n{url}ack_wait = '500ms'\nretry.initial = '20ms'\nmailbox_messages = {count}"
    );
    let mut server = Server::start(&config, &[]).unwrap();
    let mut consumers = [start_consumer(&server), start_consumer(&server)];
    let (client, sent) = (server.client().with_patience(PATIENCE), Arc::new(AtomicUsize::new(0)));
    let producer = tokio::spawn({
        let (alice, sent) = (client.mailbox("alice"), Arc::clone(&sent));
        async move {
            for start in (0..count).step_by(BATCH) {
                let batch =
                    (start..count.min(start + BATCH)).map(|number| to("bob", number)).collect();
                assert!(
                    alice
                        .send_all(batch)
                        .await
                        .unwrap()
                        .iter()
                        .all(|receipt| receipt.failure.is_none())
                );
                sent.store(start, Ordering::Relaxed);
            }
        }
    });

    let (mut random, mut kills) = (fastrand::Rng::with_seed(4), [0; 3]);
    while !producer.is_finished() {
        let target = sent.load(Ordering::Relaxed) + random.usize(1..600);
        while sent.load(Ordering::Relaxed) < target && !producer.is_finished() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        // Each victim has a turn first, however short the run.
        let kinds = if redis.is_some() { 3 } else { 2 };
        let victim = kills[..kinds]
            .iter()
            .position(|&count| count == 0)
            .unwrap_or_else(|| random.usize(..kinds));
        kills[victim] += 1;
        match (victim, &mut redis) {
            (0, _) => consumers[random.usize(..2)] = start_consumer(&server),
            (2, Some(redis)) => redis.restart(),
            _ => until(async || server.restart().is_ok()).await,
        }
    }
    producer.await.unwrap();
    until(async || mailbox(&client, "bob").await.depth == 0).await;

    let lines = fs::read_to_string(server.path("handled")).unwrap();
    let handled: HashSet<usize> = lines.lines().map(|line| line.parse().unwrap()).collect();
    let letters: Vec<_> = client.dead_letters("bob").try_collect().await.unwrap();
    let dead: HashSet<usize> = letters
        .iter()
        .map(|it| it.message.as_ref().unwrap().payload_json.parse().unwrap())
        .collect();
    let lost: Vec<_> =
        (0..count).filter(|number| !handled.contains(number) && !dead.contains(number)).collect();
    println!(
        "{count} sent, {} handled, {} of them again, {} dead, {} lost; kills of a consumer, the bus and Redis: {kills:?}",
        handled.len(),
        lines.lines().count() - handled.len(),
        dead.len(),
        lost.len(),
    );
    assert_eq!(lost, [0; 0]);
    assert_eq!(letters.len(), dead.len(), "a message that was sent again was added twice");
    assert!(handled.len() > count * 9 / 10);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_accepted_message_is_lost_on_sqlite() {
    no_accepted_message_is_lost(None).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_accepted_message_is_lost_on_redis() {
    if let Some(redis) = Redis::start(REDIS_7, "") {
        no_accepted_message_is_lost(Some(redis)).await;
    }
}
