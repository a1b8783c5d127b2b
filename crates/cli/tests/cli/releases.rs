//! Stores that earlier releases wrote. Each folder in `stores/` has the databases, and what the
//! release itself printed for some commands. Never change one: add a folder for a new release.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::home::Home;

fn releases() -> Vec<(PathBuf, Home)> {
    let stores = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/stores");
    let open = |release: PathBuf| {
        let home = Home::new();
        home.write("config.toml", "default_agent = 'rehearsal'");
        fs::remove_dir_all(home.path("work/.workflows")).unwrap();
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
