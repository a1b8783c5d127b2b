use serde_json::json;

use crate::{Desk, is_gone, until};

#[tokio::test]
async fn a_command_reports_both_streams_and_its_status() {
    let desk = Desk::new("tools = ['shell']");
    desk.put("a", "one\n");
    let result =
        desk.call("shell", json!({"command": "cat a -; echo two >&2; printf 3; exit 4"})).await;
    assert_eq!(result.unwrap_err(), "one\ntwo\n3\n[exit status 4]");
}

#[tokio::test]
async fn a_command_sees_only_the_variables_that_were_passed() {
    // Cargo gives both to every test.
    let desk = Desk::new("tools = ['shell']\npass_env = ['CARGO_PKG_NAME']");
    let command = json!({"command": "echo $CARGO_PKG_NAME/$CARGO_PKG_VERSION"});
    assert_eq!(desk.call("shell", command).await.unwrap(), "threadle-tools/\n");
}

#[tokio::test]
async fn a_flood_of_output_keeps_its_start_and_its_end() {
    let desk = Desk::new("tools = ['shell']");
    let command = json!({"command": "echo first; yes | head -c 5000000; echo last"});
    let text = desk.call("shell", command).await.unwrap();
    assert!(text.starts_with("first\n") && text.ends_with("last\n") && text.len() < 1_100_000);
    assert!(text.contains("[3951435 bytes left out]"));
}

#[tokio::test]
async fn a_command_is_killed_at_its_timeout() {
    let desk = Desk::new("tools = ['shell']\nshell_timeout = '100ms'");
    desk.refuses("shell", json!({"command": "sleep 600"}), "[killed after 100ms]").await;
}

#[tokio::test]
async fn nothing_outlives_a_call_that_ends_or_is_dropped() {
    let desk = Desk::new("tools = ['shell']");
    let pid = desk.call("shell", json!({"command": "sleep 600 & echo $!"})).await.unwrap();
    until(|| is_gone(&pid)).await;

    tokio::select! {
        result = desk.call("shell", json!({"command": "sleep 600 & echo $! >pid; wait"})) => panic!("{result:?}"),
        () = until(|| desk.get("pid").ends_with('\n')) => {}
    }
    until(|| is_gone(&desk.get("pid"))).await;
}
