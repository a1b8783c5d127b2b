//! Which servers the bus accepts, and how it signs in.

use std::process::Command;

use threadle_client::Client;

use crate::harness::*;
use crate::servers::{REDIS_7, REDIS_8, Redis, Server, VALKEY};

async fn try_send(client: &Client) -> Result<(), threadle_client::Problem> {
    client.mailbox("alice").send(to("bob", 1)).await.map(drop)
}

#[tokio::test]
async fn a_redis_that_could_lose_messages_is_refused_with_the_fix() {
    let cases = [
        ("appendonly no", "`appendonly yes`"),
        ("appendfsync everysec", "`appendfsync always`"),
        ("no-appendfsync-on-rewrite yes", "`no-appendfsync-on-rewrite no`"),
        ("maxmemory-policy allkeys-lru", "`maxmemory-policy noeviction`"),
        ("maxmemory-policy volatile-lru", "`maxmemory-policy noeviction`"),
        ("rename-command CONFIG \"\"", "`+config|get`"),
        ("user default on nopass ~* +@all -config", "`+config|get`"),
    ];
    for server in [REDIS_7, REDIS_8, VALKEY] {
        for (setting, fix) in cases {
            let Some(stage) = Stage::on_redis(server, setting) else { break };
            let refusal = problem(try_send(&stage.replica("")).await);
            assert_eq!(refusal.reason, "REDIS_NOT_DURABLE", "{setting}");
            assert!(
                refusal.hint.contains(fix) && refusal.hint.contains("best_effort"),
                "{refusal:?}"
            );
            assert_eq!(stage.redis().run::<u32>("DBSIZE"), 0);
            try_send(&stage.replica("best_effort = true")).await.unwrap();
        }
    }
}

#[tokio::test]
async fn the_program_does_not_start_on_such_a_redis_and_stops_serving_if_it_becomes_one() {
    let Some(redis) = Redis::start(REDIS_7, "appendfsync no") else {
        return;
    };
    let config = format!("[bus]\n{}", redis.setting());
    let log = Server::start(&config, &[]).err().unwrap();
    assert!(log.contains("`appendfsync` is no\nhint: set `appendfsync always` in"), "{log}");

    redis.run::<()>("CONFIG SET appendfsync always");
    let server = Server::start(&config, &[]).unwrap();
    let client = server.client();
    try_send(&client).await.unwrap();
    redis.run::<()>("CONFIG SET appendfsync everysec");
    until(async || try_send(&client).await.is_err_and(|it| it.reason == "REDIS_NOT_DURABLE")).await;
}

#[tokio::test]
async fn a_redis_that_refuses_the_scripts_is_named_as_the_cause() {
    let cases = [
        ("user default on nopass ~other:* +@all", "BUS_MISCONFIGURED", "threadle:*"),
        ("user default on nopass ~* +@all -xadd", "BUS_MISCONFIGURED", "+@all"),
        ("min-replicas-to-write 1", "BUS_UNAVAILABLE", ""),
    ];
    for server in [REDIS_7, REDIS_8, VALKEY] {
        for (setting, reason, fix) in cases {
            let Some(stage) = Stage::on_redis(server, setting) else { break };
            let refusal = problem(try_send(&stage.replica("")).await);
            assert!(
                refusal.reason == reason && refusal.hint.contains(fix),
                "{setting}: {refusal:?}"
            );
        }
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let cluster = format!("cluster-enabled yes\ncluster-port {port}");
        let Some(redis) = Redis::start(server, &cluster) else { continue };
        let log = Server::start(&format!("[bus]\n{}", redis.setting()), &[]).err().unwrap();
        assert!(log.contains("no cluster"), "{log}");
    }
}

#[tokio::test]
async fn a_redis_that_has_become_a_replica_is_unavailable_even_to_reads() {
    let Some(stage) = Stage::on_redis(REDIS_7, "") else { return };
    let primary = Redis::start(REDIS_7, "").unwrap();
    stage.redis().run::<()>(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
    let client = stage.replica("");
    // The check that a read begins with is the one that the server's health follows.
    assert_eq!(problem(client.mailbox("bob").counts().await).reason, "BUS_UNAVAILABLE");
    stage.redis().run::<()>("REPLICAOF NO ONE");
    until(async || try_send(&client).await.is_ok()).await;
}

#[tokio::test]
async fn a_password_comes_from_a_variable_or_the_url_and_is_never_shown() {
    let users = "requirepass p@ss/word\nuser bus on >s3cret ~threadle:* +@all -@admin +config|get";
    for server in [REDIS_7, REDIS_8, VALKEY] {
        let Some(redis) = Redis::start(server, users) else { continue };
        let start = |user: &str, password: Option<&str>| {
            let variable = if password.is_some() { "password_env = 'PASSWORD'" } else { "" };
            let config =
                format!("[bus]\nurl = 'redis://{user}127.0.0.1:{}/2'\n{variable}", redis.port);
            Server::start(&config, &[("PASSWORD", password.unwrap_or_default())])
        };
        for (user, password) in
            [("", Some("p@ss/word")), ("bus@", Some("s3cret\n")), (":p%40ss%2Fword@", None)]
        {
            let server = start(user, password).unwrap();
            try_send(&server.client()).await.unwrap();
            assert_eq!(empty(&server.client(), "bob").await, ["1"]);
        }
        for (user, password) in
            [("", None), ("", Some("")), ("", Some("wr0ng")), ("bus:wr0ng@", None)]
        {
            let log = start(user, password).err().unwrap();
            assert!(log.contains("password_env") && !log.contains("wr0ng"), "{log}");
        }
    }
}

#[tokio::test]
async fn tls_works_with_the_right_authority_and_no_other() {
    let Some(_) = Redis::start(REDIS_7, "") else { return };
    let stage = Stage::sqlite();
    let folder = stage.folder.path();
    for name in ["right", "wrong"] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key \
             -out {name}.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        );
        let made =
            Command::new("openssl").args(arguments.split_whitespace()).current_dir(folder).output();
        assert!(made.unwrap().status.success());
    }
    let files =
        format!("tls-cert-file {0}/right.pem\ntls-key-file {0}/right.key", folder.display());
    for server in [REDIS_7, REDIS_8, VALKEY] {
        let settings =
            format!("port 0\ntls-port PORT\ntls-auth-clients no\nrequirepass s3cret\n{files}");
        let Some(redis) = Redis::start(server, &settings) else { continue };
        let replica = |scheme, ca| {
            stage.replica(&format!("url = '{scheme}://:s3cret@127.0.0.1:{}'\n{ca}", redis.port))
        };
        let client = replica("rediss", "ca = 'right.pem'");
        try_send(&client).await.unwrap();
        assert_eq!(empty(&client, "bob").await, ["1"]);

        for ca in ["ca = 'wrong.pem'", ""] {
            let refusal = problem(try_send(&replica("rediss", ca)).await);
            assert!(
                refusal.message.matches("certificate").count() == 1
                    && !refusal.message.contains("s3cret"),
                "{refusal}"
            );
        }
        assert_eq!(problem(try_send(&replica("redis", "")).await).reason, "BUS_UNAVAILABLE");
        assert_eq!(
            problem(try_send(&replica("rediss", "ca = 'absent.pem'")).await).reason,
            "BUS_MISCONFIGURED"
        );
    }
}
