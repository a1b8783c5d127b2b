use threadle_tests::{Layout, Part, Postgres, Server, wait_until};

use super::{counts, fill, home};
use crate::common::{assert_holds, state, step_ids};

#[test]
fn commands_keep_their_records_in_the_database_that_a_variable_names() {
    let Some(mut database) = Postgres::start() else { return };
    let unset = home("[store]\nurl_env = 'DATABASE'");
    assert_holds(&unset.run("thread list").exits(1).stderr, &["DATABASE", "is not set"], &[]);
    let home = unset.with("DATABASE", &(database.url().replace('@', ":sesame@") + "\n"));
    let [thread, session, plan] = fill(&home);
    home.json(&format!("thread poke {thread} -p Better."));
    home.json(&format!("step ask {} -p Why?", step_ids(&home, &thread)[0]));
    assert_eq!(counts(&home), [3, 1, 1]);
    assert!(!home.path("data/ledger.db").exists());

    for (kind, id) in [("thread", thread), ("session", session), ("plan", plan)] {
        home.json(&format!("{kind} delete {id}"));
    }
    assert_eq!(home.json("store gc")["keptObjects"], "0");
    assert_eq!(database.sql("SELECT count(*) FROM objects"), "0");

    database.stop();
    assert_holds(&home.run("thread list").exits(1).stderr, &["cannot reach"], &["sesame"]);
}

#[test]
fn a_run_survives_a_crash_of_the_database_and_then_the_death_of_its_replica() {
    let Some(mut database) = Postgres::start() else { return };
    let home = home(&database.config());
    let mut first = Server::start(&home, Layout::Together);
    let id = first.remote().field("run endless -p Go. --max-steps 1000000 --background", "/id");
    let second = Server::start(&home, Layout::Together);
    let count = || second.remote().json(&format!("thread show {id}"))["stepCount"].as_u64();
    let advance = |what| {
        let before = count();
        wait_until(what, || count() > before);
    };
    advance("a step");
    let acknowledged = count();
    database.crash();
    database.launch();
    assert!(count() >= acknowledged);
    advance("a step after the crash");
    first.kill(Part::Serve);
    advance("a step by the other replica");

    second.remote().json(&format!("thread pause {id}"));
    let paused = second.remote().json(&format!("thread join {id}"));
    assert_eq!(state(&paused), "idle");
    assert_eq!(Some(step_ids(&second.remote(), &id).len() as u64), paused["stepCount"].as_u64());
    assert_eq!(second.remote().json("store verify")["ok"], true);
}

#[test]
fn logs_are_imported_and_statuses_kept_in_the_database() {
    let Some(database) = Postgres::start() else { return };
    let home = home(&database.config());
    let log = include_str!("../../../../crates/import/testdata/claude-code.jsonl");
    // PostgreSQL's own text cannot hold a NUL.
    home.write("work/log", log.replace("Fix the cart", r"Fix\u0000the cart"));
    let server = Server::start(&home, Layout::Apart);
    let [thread, ..] = fill(&server.remote());
    let imported = home.json("import log --device laptop")["sessions"][0].take();
    assert_eq!(imported["added"], 9);
    assert_eq!(server.remote().json("import log --device laptop")["sessions"][0]["added"], 0);

    let session = imported["session"]["id"].as_str().unwrap();
    let first = home.field(&format!("session messages {session}"), "/messages/0/content");
    assert_holds(&first, &["Fix\0the cart"], &[]);
    for home in [&home, &server.remote()] {
        assert_eq!(home.field(&format!("status {thread}"), "/goal"), "Draft.");
        assert_eq!(home.field(&format!("status {session}"), "/device"), "laptop");
        assert_holds(&home.json("status --project shop").to_string(), &[session], &[&thread]);
    }
}
