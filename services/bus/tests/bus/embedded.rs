//! What is special to SQLite.

use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

#[tokio::test]
async fn nothing_is_opened_until_the_bus_is_used_and_then_it_is_private() {
    let stage = Stage::sqlite();
    let (client, data) = (stage.replica(""), stage.folder.path().join("data"));
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    assert!(!data.exists());
    send(&client, "bob", [1]).await;
    for (file, mode) in [("", 0o700), ("bus.db", 0o600), ("bus.db-wal", 0o600)] {
        assert_eq!(
            data.join(file).metadata().unwrap().permissions().mode() & 0o777,
            mode,
            "{file}"
        );
    }
}

#[tokio::test]
async fn a_file_from_a_later_version_or_another_program_is_refused_and_left_alone() {
    let stage = Stage::sqlite();
    let path = stage.folder.path().join("data/bus.db");
    std::fs::create_dir(path.parent().unwrap()).unwrap();
    let alice = stage.replica("").mailbox("alice");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert_eq!(problem(alice.send(to("bob", 1)).await).reason, "STORE_TOO_NEW");

    std::fs::write(&path, "These are my notes. ".repeat(100)).unwrap();
    assert_eq!(problem(alice.send(to("bob", 1)).await).reason, "STORE_UNOPENABLE");
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "These are my notes. ".repeat(100));
}
