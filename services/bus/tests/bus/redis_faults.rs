//! Redis misbehaves, or somebody changes it behind the bus's back.
//!
//! The contract covers two more faults: recovery past the first page of pending entries, and a
//! full mailbox that drops nothing.

use rustix::process::Signal;
use threadle_client::pb;
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::harness::*;
use crate::servers::{REDIS_7, REDIS_8, Redis, Server, VALKEY};

fn stages(settings: &str) -> impl Iterator<Item = Stage> {
    [REDIS_7, REDIS_8, VALKEY].into_iter().filter_map(|server| Stage::on_redis(server, settings))
}

#[tokio::test]
async fn a_consumer_goes_on_after_a_flush_or_the_loss_of_its_group() {
    for stage in stages("") {
        let (client, other) = (stage.replica(QUICK_RETRIES), stage.replica(QUICK_RETRIES));
        let mut bob = subscribe(&client, "bob", 5).await;
        send(&client, "bob", [1]).await;
        let (flushed, _, _) = next(&mut bob).await;
        stage.redis().run::<()>("FLUSHALL");
        stage.redis().run::<()>("SCRIPT FLUSH");
        bob.refuse(flushed, String::new());
        send(&other, "bob", [2]).await;
        assert_eq!(next(&mut bob).await.2.payload_json, "2");

        stage.redis().run::<()>("XGROUP DESTROY threadle:mailbox:bob agents");
        send(&client, "bob", [3]).await;
        assert_eq!(take(&mut bob, 2).await, ["2", "3"]);
    }
}

#[tokio::test]
async fn only_acknowledged_messages_leave_a_stream_and_an_empty_one_leaves_no_key() {
    let Some(stage) = Stage::on_redis(REDIS_7, "") else { return };
    let client = stage.replica("");
    send(&client, "T1/writer", [text_of(5000), "1".into(), "2".into()]).await;
    let mut reader = subscribe(&client, "T1/writer", 3).await;
    next(&mut reader).await;
    take(&mut reader, 2).await;
    reader.leave().await.unwrap();
    assert_eq!(stage.redis().run::<u32>("XLEN threadle:mailbox:T1/writer"), 1);
    assert_eq!(stage.redis().run::<i32>("TTL threadle:mailbox:T1/writer"), -1);

    assert_eq!(empty(&client, "T1/writer").await, [text_of(5000)]);
    send(&client, "T1/writer", [3]).await;
    assert_eq!(stage.redis().run::<i32>("TTL threadle:mailbox:T1/writer"), -1);
    empty(&client, "T1/writer").await;
    let keys = "EXISTS threadle:mailbox:T1/writer threadle:addresses threadle:largest";
    until(async || stage.redis().run::<u32>(keys) == 0).await;
}

#[tokio::test]
async fn a_pending_entry_whose_body_was_deleted_is_counted_logged_and_cleared() {
    for stage in stages("") {
        let server = Server::start(&format!("[bus]\n{}", stage.redis().setting()), &[]).unwrap();
        let client = server.client();
        send(&client, "bob", 0..3).await;
        let mut bob = subscribe(&client, "bob", 5).await;
        let (first, _, _) = next(&mut bob).await;
        stage.redis().run::<()>("XTRIM threadle:mailbox:bob MAXLEN 0");
        bob.refuse(first, String::new());

        let list =
            async || client.message_bus().list_mailboxes(pb::ListMailboxesRequest::default()).await;
        until(async || list().await.unwrap().get_ref().vanished == 3).await;
        until(async || server.log().contains("deleted from Redis by something else")).await;
        send(&client, "bob", [3]).await;
        assert_eq!(take(&mut bob, 3).await, numbers(1..4));
        until(async || mailboxes(&client).await.is_empty()).await;
    }
}

#[tokio::test]
async fn an_entry_that_the_bus_did_not_write_becomes_a_dead_letter() {
    let Some(stage) = Stage::on_redis(REDIS_7, "") else { return };
    let client = stage.replica("");
    stage.redis().run::<()>("XADD threadle:mailbox:bob * greeting hello");
    send(&client, "bob", [1]).await;
    assert_eq!(take(&mut subscribe(&client, "bob", 1).await, 1).await, ["1"]);
    assert_eq!(dead_letters(&client, 1).await[0].reason, "it is not a message of this bus");
}

#[tokio::test]
async fn the_blocking_read_has_its_own_connection_and_outlasts_a_quiet_spell() {
    let Some(stage) = Stage::on_redis(REDIS_7, "") else { return };
    let (client, redis) = (stage.replica(""), stage.redis());
    let mut bob = subscribe(&client, "bob", 5).await;
    let reader = || {
        let clients = redis.run::<String>("CLIENT LIST");
        let blocked =
            clients.lines().find(|line| line.contains("flags=b") && line.contains("cmd=xread"));
        blocked.map(|line| line.split(' ').next().unwrap().to_owned())
    };
    until(async || reader().is_some()).await;
    let first = reader();
    let reads = || {
        let stats = redis.run::<String>("INFO commandstats");
        let (_, count) = stats.split_once("cmdstat_xread:calls=").unwrap();
        count.split(',').next().unwrap().parse::<u32>().unwrap()
    };
    // On the reader's connection, a command would always have to wait for a read to end.
    until(async || {
        let before = reads();
        send(&client, "bob", [1]).await;
        take(&mut bob, 1).await == ["1"] && reads() == before
    })
    .await;

    let before = reads();
    until(async || reads() >= before + 2 && reader().is_some()).await;
    assert_eq!(reader(), first);
}

#[tokio::test]
async fn while_redis_is_down_calls_fail_and_health_says_so() {
    let Some(mut redis) = Redis::start(REDIS_7, "") else { return };
    redis.process = None;
    let server = Server::start(&format!("[bus]\n{}", redis.setting()), &[]).unwrap();
    let client = server.client();
    let health_is = async |expected: ServingStatus| {
        for service in ["", "threadle.v1.MessageBus"] {
            let mut health = HealthClient::new(server.transport("none"));
            let request = HealthCheckRequest { service: service.into() };
            until(async || {
                health.check(request.clone()).await.unwrap().get_ref().status() == expected
            })
            .await;
        }
    };
    for number in 0..2 {
        health_is(ServingStatus::NotServing).await;
        let refusal = problem(client.mailbox("alice").send(to("bob", "null")).await);
        assert_eq!((refusal.code, &*refusal.reason), (Code::Unavailable, "BUS_UNAVAILABLE"));
        assert_eq!(problem(client.mailbox("bob").subscribe(&[], 1).await).code, Code::Unavailable);

        redis.restart();
        health_is(ServingStatus::Serving).await;
        send(&client, "bob", [number]).await;
        let mut carol = subscribe(&client, "carol", 1).await;
        redis.process = None;
        assert_eq!(problem(carol.next().await).reason, "BUS_UNAVAILABLE");
    }
    redis.restart();
    assert_eq!(empty(&client.with_patience(PATIENCE), "bob").await, ["0", "1"]);
    assert!(!server.path("data/bus.db").exists());
}

#[tokio::test]
async fn a_redis_that_hangs_fails_the_call_and_the_retry_adds_nothing() {
    let Some(stage) = Stage::on_redis(REDIS_7, "") else { return };
    let (client, message) = (stage.replica(""), with_id(to("bob", 1)));
    send(&client, "bob", [0]).await;
    let process = stage.redis().process.as_ref().unwrap();
    process.signal(Signal::STOP);
    assert_eq!(
        problem(client.mailbox("alice").send(message.clone()).await).code,
        Code::Unavailable
    );
    process.signal(Signal::CONT);
    client.mailbox("alice").send(message).await.unwrap();
    assert_eq!(empty(&client, "bob").await, ["0", "1"]);
}

#[tokio::test]
async fn a_redis_that_is_out_of_memory_refuses_senders_and_lets_consumers_make_room() {
    for stage in stages("maxmemory 8mb") {
        let client = stage.replica("");
        let (alice, mut accepted) = (client.mailbox("alice"), 0);
        let refusal = loop {
            match alice.send(to("bob", text_of(100_000))).await {
                Ok(_) => accepted += 1,
                Err(refusal) => break refusal,
            }
        };
        assert_eq!((refusal.code, &*refusal.reason), (Code::ResourceExhausted, "BUS_FULL"));
        assert_eq!(empty(&client, "bob").await.len(), accepted);
        until(async || alice.send(to("bob", 1)).await.is_ok()).await;
    }
}
