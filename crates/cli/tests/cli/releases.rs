//! Stores that earlier releases wrote. Each folder in `stores/` has the databases, and what the
//! release itself printed for some commands. Never change one: add a folder for a new release.
//!
//! From 0.2.0 on, a folder also has a backup, and the secret of a token that opens only that store.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::home::Home;
use crate::server::Server;

fn releases() -> Vec<(PathBuf, Home)> {
    let stores = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/stores");
    let open = |release: PathBuf| {
        let home = Home::empty();
        home.write("config.toml", "default_agent = 'rehearsal'");
        fs::create_dir(home.path("data")).unwrap();
        for name in ["ledger.db", "bus.db"] {
            fs::copy(release.join(name), home.path("data").join(name)).unwrap();
        }
        (release, home)
    };
    let releases: Vec<_> =
        fs::read_dir(stores).unwrap().map(|it| open(it.unwrap().path())).collect();
    assert!(!releases.is_empty());
    releases
}

/// Later releases may print more fields.
fn is_within(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), _) => old.iter().all(|(key, old)| is_within(old, &new[key])),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_within(old, new))
        }
        _ => old == new,
    }
}

fn assert_reads_as_it_did(release: &Path, home: &Home) {
    assert_eq!(home.json("store verify")["ok"], true);
    for line in fs::read_to_string(release.join("reads.jsonl")).unwrap().lines() {
        let (command, then): (String, Value) = serde_json::from_str(line).unwrap();
        let now = home.json(&command);
        assert!(is_within(&then, &now), "{release:?}: {command}\nthen: {then}\nnow: {now}");
    }
}

#[test]
fn a_released_store_reads_as_it_did() {
    for (release, home) in releases() {
        assert_reads_as_it_did(&release, &home);
    }
}

#[test]
fn the_work_in_a_released_store_goes_on() {
    for (_, home) in releases() {
        let thread = home.field("thread list --state suspended", "/threads/0/id");
        assert_eq!(home.field(&format!("thread resume {thread}"), "/state"), "THREAD_STATE_ENDED");
        let chat = home.field("session list", "/sessions/0/id");
        assert!(home.field(&format!("chat --session {chat} -p More"), "/answer").contains("More"));
        assert_eq!(home.json("bus receive --as b -n 1")["payload"]["n"], 1);
        assert_eq!(home.json("store verify")["ok"], true);
    }
}

#[test]
fn a_released_store_can_be_collected_backed_up_and_restored() {
    for (release, home) in releases() {
        home.json("store gc");
        assert_reads_as_it_did(&release, &home);
        home.json("store backup file");
        fs::remove_file(home.path("data/ledger.db")).unwrap();
        home.json("store restore file");
        assert_reads_as_it_did(&release, &home);
    }
}

fn releases_with(file: &str) -> Vec<(PathBuf, Home)> {
    let found: Vec<_> = releases().into_iter().filter(|(it, _)| it.join(file).exists()).collect();
    assert!(!found.is_empty());
    found
}

#[test]
fn a_released_backup_restores_and_what_was_deleted_stays_so() {
    for (release, home) in releases_with("store.backup") {
        fs::remove_dir_all(home.path("data")).unwrap();
        fs::copy(release.join("store.backup"), home.path("work/file")).unwrap();
        home.json("store restore file");
        assert_reads_as_it_did(&release, &home);

        home.write("work/log", include_str!("../../../import/testdata/claude-code.jsonl"));
        let again = home.command("import log --device laptop").output().unwrap();
        assert!(String::from_utf8(again.stderr).unwrap().contains("was deleted"));
        home.write("work/log", include_str!("../../../import/testdata/codex.jsonl"));
        assert_eq!(home.json("import log --device laptop")["sessions"][0]["added"], 0);
    }
}

#[test]
fn a_released_stores_token_keeps_its_secret_and_its_scope() {
    for (release, home) in releases_with("reader.token") {
        let token = fs::read_to_string(release.join("reader.token")).unwrap();
        let server = Server::start(&home, "127.0.0.1:0");
        for (line, is_allowed) in [("thread list", true), ("thread start review -p x", false)] {
            let mut command = home.command(&format!("{line} --server {}", server.address));
            let output = command.env("THREADLE_TOKEN", token.trim()).output().unwrap();
            assert_eq!(output.status.success(), is_allowed, "{line}: {output:?}");
        }
    }
}
