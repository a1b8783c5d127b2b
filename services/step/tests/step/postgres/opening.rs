use futures::future::join_all;
use tempfile::TempDir;
use threadle_proto::pb;
use threadle_record::canonical;
use threadle_service::Mode;
use threadle_step::StoreError;
use threadle_tests::{Postgres, Process, program};
use tokio_postgres::NoTls;

use super::{host, open};
use crate::contract::backups::save;
use crate::contract::{Backing, create, text, value, write, writing};

#[tokio::test(flavor = "multi_thread")]
async fn replicas_that_start_together_create_the_store_once_and_refuse_a_newer_one_untouched() {
    let Some(server) = Postgres::start() else { return };
    for store in join_all((0..8).map(|_| server.open())).await {
        assert!(store.verify().await.unwrap().ok);
    }
    assert_eq!(server.sql("SELECT format FROM store"), "1");

    // Renewals that were on their way have ended with their connections.
    let others = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'threadle'";
    threadle_tests::wait_until("the replicas to hang up", || server.sql(others) == "0");
    let row = server.sql("UPDATE store SET format = 2 RETURNING store");
    for mode in [Mode::Command, Mode::Server] {
        assert_eq!(open(&server.url(), mode).await.err().unwrap().reason, "STORE_TOO_NEW");
    }
    assert_eq!(server.sql("SELECT store FROM store"), row);
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_checks_the_authority_and_the_name_and_no_error_shows_the_password() {
    let (Some(openssl), Some(mut server)) = (program("openssl"), Postgres::start()) else { return };
    let folder = TempDir::new().unwrap();
    for name in ["ours", "theirs"] {
        let arguments = format!(
            "req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.pem -subj /CN=test \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        );
        let mut command = std::process::Command::new(&openssl);
        Process::spawn(command.current_dir(&folder).args(arguments.split(' '))).finish().exits(0);
    }
    let port = server.address.port();
    let attempt = async |login: &str, ca: &str| {
        let ca = folder.path().join(ca).display().to_string();
        let config = format!("[store]\nurl = 'postgres://{login}:{port}/postgres'\nca = '{ca}'");
        threadle_step::open(&host(&config, Mode::Server)).await
    };
    let refusal = async |login, ca, cause| {
        let problem = attempt(login, ca).await.err().unwrap();
        assert_eq!(problem.reason, "STORE_UNOPENABLE", "{problem}");
        assert!(
            problem.message.matches(cause).count() == 1 && !problem.message.contains("sesame"),
            "{problem}"
        );
    };
    refusal("threadle:sesame@127.0.0.1", "ours.pem", "does not support TLS").await;

    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    server.configure("server.crt", &read("ours.pem"));
    server.configure("server.key", &read("ours.key"));
    server.configure("pg_hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256\n");
    server.sql("ALTER ROLE threadle PASSWORD 'sesame'");
    server.sql("ALTER SYSTEM SET ssl = on");
    server.stop();
    server.launch();
    create(&*attempt("threadle:sesame@127.0.0.1", "ours.pem").await.unwrap(), "a").await;
    refusal("threadle:sesame@127.0.0.1", "theirs.pem", "certificate").await;
    refusal("threadle:sesame@localhost", "ours.pem", "not valid for name").await;
    refusal("threadle:sesame2@127.0.0.1", "ours.pem", "password authentication failed").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn verify_names_damage_and_a_name_too_long_to_index_is_refused() {
    let Some(server) = Postgres::start() else { return };
    let (store, (id, record)) = (server.open().await, text("The task."));
    let request = writing([write("a", 0, canonical::encode(&id))]);
    store.commit(pb::CommitRequest { objects: vec![record], ..request }).await.unwrap();
    let long = store.commit(writing([write(&"n".repeat(2001), 0, value(0))])).await;
    assert!(matches!(long, Err(StoreError::Invalid(_))));

    for (sql, fault) in [
        ("UPDATE objects SET is_step = true", "another kind"),
        ("UPDATE objects SET data = set_byte(data, length(data) - 1, 33)", "match its hash"),
        ("DELETE FROM objects", "a: it links to"),
    ] {
        server.sql(sql);
        let report = store.verify().await.unwrap();
        assert!(!report.ok && report.faults[0].contains(fault), "{sql}: {report:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_databases_own_timeouts_cancel_no_commit_and_no_backup() {
    let Some(server) = Postgres::start() else { return };
    drop(server.open().await);
    let (blocker, connection) = tokio_postgres::connect(&server.url(), NoTls).await.unwrap();
    tokio::spawn(connection);
    server.sql("ALTER ROLE threadle SET statement_timeout = '3s'");
    if server.sql("SELECT current_setting('transaction_timeout', true)") == "0" {
        server.sql("ALTER ROLE threadle SET transaction_timeout = '3s'");
    }
    let store = server.open().await;
    blocker.batch_execute("BEGIN; LOCK threadle.refs").await.unwrap();
    let release = blocker.batch_execute("SELECT pg_sleep(4); COMMIT");
    let (released, ..) = tokio::join!(release, create(&*store, "a"), save(&*store));
    released.unwrap();
}
