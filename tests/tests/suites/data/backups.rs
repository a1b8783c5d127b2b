use std::os::unix::fs::PermissionsExt;

use threadle_tests::{Layout, Postgres, Server};

use super::{fill, home, noise};
use crate::common::{WORKER, assert_holds, state, step_ids, wait_until_parked};

#[test]
fn a_laptops_store_moves_to_a_cluster_and_back_while_both_run() {
    let Some(database) = Postgres::start() else { return };
    let (laptop, cluster, copy) = (home(WORKER), home(&database.config()), home(""));
    let [thread, session, plan] = fill(&laptop);
    laptop.feed("run chore -p -", noise(6 << 20)).exits(0);
    let serving = Server::start(&laptop, Layout::Together);
    let running = serving.remote().field("run review -p Wait. --agent remote --background", "/id");
    wait_until_parked(&laptop, &running, "worker remote");
    let file = laptop.path("work/all.backup");
    assert_eq!(laptop.json("store backup all.backup")["threads"], "5");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let server = Server::start(&cluster, Layout::Apart);
    let remote = server.remote();
    remote.json(&format!("store restore {}", file.display()));
    remote.json("store backup back.backup");
    copy.json(&format!("store restore {}", cluster.path("work/back.backup").display()));
    for home in [&remote, &copy] {
        for line in [
            format!("step list {thread}"),
            format!("thread show {thread}"),
            format!("session messages {session}"),
            format!("plan show {plan}"),
        ] {
            assert_eq!(home.json(&line), laptop.json(&line), "{line}");
        }
        assert_eq!(state(&home.json(&format!("thread show {running}"))), "idle");
        home.json(&format!("thread resume {running} --agent rehearsal"));
        assert_eq!(step_ids(home, &running).len(), 4);
        assert_eq!(home.json("store verify")["ok"], true);
    }
    let again = remote.error(&format!("store restore {}", file.display()));
    assert_eq!(again["reason"], "RESTORE_CONFLICT");
}

#[test]
fn a_deleted_thread_comes_back_from_a_backup_and_can_be_deleted_again() {
    let home = home("");
    let [thread, ..] = fill(&home);
    home.json("store backup file");
    for _ in 0..2 {
        home.json(&format!("thread delete {thread}"));
        home.json("store gc");
        assert_eq!(home.json("store restore file")["totals"]["threads"], "3");
        assert_eq!(step_ids(&home, &thread).len(), 4);
    }
}

#[test]
fn a_bad_file_is_refused_before_anything_is_written_and_a_backup_replaces_only_a_backup() {
    let (empty, home) = (home(""), home(""));
    fill(&home);
    home.json("store backup file");
    home.json("store backup file");
    let refused = home.run("store backup plan.yaml").exits(1);
    assert_holds(&refused.stderr, &["plan.yaml exists and is not a backup"], &[]);
    assert_holds(&home.run("store backup no/file").exits(1).stderr, &["cannot write no/file"], &[]);

    let whole = std::fs::read(home.path("work/file")).unwrap();
    empty.write("work/cut", &whole[..whole.len() - 1]);
    empty.write("work/whole", &whole);
    for (name, fault) in
        [("cut", "cut short"), ("plan.yaml", "did not write it"), (".", "cannot read .")]
    {
        assert_holds(&empty.run(&format!("store restore {name}")).exits(1).stderr, &[fault], &[]);
    }
    empty.json("store restore whole --check");
    assert_eq!(empty.json("store verify")["objects"], "0");
}

#[test]
fn a_token_that_can_only_operate_may_collect_but_not_back_up_or_restore() {
    let home = home("[tokens.ci]\ntoken_env = 'CI'\nscopes = ['read', 'operate']").with("CI", "ci");
    let server = Server::start(&home, Layout::Together);
    home.json("store backup file");
    let limited = server.remote().with("THREADLE_TOKEN", "ci");
    limited.json("store gc");
    for line in ["store backup other", "store restore file"] {
        assert_eq!(limited.error(line)["reason"], "SCOPE_MISSING");
    }
    assert!(!home.path("work/other").exists());
}
