//! Against the real `mcp-server-git` and `mcp-server-everything`, and a stand-in for what they
//! do not show.

use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{Desk, is_gone, until};

fn installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).any(|folder| folder.join(program).exists());
    if !found {
        assert!(std::env::var_os("THREADLE_TEST_ALL").is_none(), "{program} is not on PATH");
        eprintln!("skipped: {program} is not on PATH");
    }
    found
}

/// Each start of the server adds its process id to the file `pids`.
fn everything(keys: &str) -> Desk {
    let command = "['sh', '-c', 'echo $$ >>../work/pids; exec mcp-server-everything']";
    Desk::new(&format!("tools = ['all']\n[mcp.all]\ncommand = {command}\n{keys}"))
}

async fn echoes(desk: &Desk) {
    assert_eq!(desk.call("all__echo", json!({"message": "hé"})).await.unwrap(), "Echo: hé");
}

#[tokio::test]
async fn the_git_server_works_and_its_hints_are_not_trusted() {
    if !installed("mcp-server-git") {
        return;
    }
    let mut desk = Desk::new(
        "tools = ['git']\napprove = ['git.git_commit']\nharmless = ['git.git_log']\n\
         [mcp.git]\ncommand = ['mcp-server-git']",
    );
    assert!(Command::new("git").args(["init", "-q"]).arg(&desk.cwd).status().unwrap().success());
    desk.put("new.txt", "x");
    let status = desk.call("git__git_status", json!({"repo_path": desk.cwd})).await.unwrap();
    assert!(status.contains("new.txt"), "{status}");
    desk.refuses("git__git_status", json!({}), "repo_path").await;

    let tools = desk.toolbox.tools(&desk.grants).await.unwrap();
    let names = |test: fn(&threadle_tools::Granted) -> bool| -> Vec<_> {
        tools.iter().filter(|it| test(it)).map(|it| it.tool.spec().name.clone()).collect()
    };
    assert!(names(|_| true).is_sorted());
    assert_eq!(names(|it| it.harmless), ["git__git_log"]);
    assert_eq!(names(|it| it.needs_approval), ["git__git_commit"]);

    desk.grants =
        Desk::new("tools = ['git']\napprove = ['git.commit']\n[mcp.git]\ncommand = ['x']").grants;
    let error = desk.toolbox.tools(&desk.grants).await.err().unwrap().to_string();
    assert!(error.contains("git.commit") && error.contains("git_commit"), "{error}");
}

#[tokio::test]
async fn a_server_is_started_once_restarted_after_its_death_and_reaped() {
    if !installed("mcp-server-everything") {
        return;
    }
    let desk = everything("pass_env = ['CARGO_PKG_NAME']");
    assert_eq!(desk.get("pids"), "");
    tokio::join!(echoes(&desk), echoes(&desk));
    let env = desk.call("all__get-env", json!({})).await.unwrap();
    assert!(env.contains("CARGO_PKG_NAME") && !env.contains("CARGO_PKG_VERSION"));
    let image = desk.call("all__get-tiny-image", json!({})).await.unwrap();
    assert!(image.contains("[image/png left out"), "{image}");

    let first = desk.get("pids");
    let pid = rustix::process::Pid::from_raw(first.trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
    until(|| is_gone(&first)).await;
    // This one may be sent before the death is noticed.
    let _ = desk.call("all__echo", json!({"message": ""})).await;
    echoes(&desk).await;

    let second = desk.get("pids").replacen(&first, "", 1);
    assert!(!is_gone(&second));
    drop(desk);
    until(|| is_gone(&second)).await;
}

#[tokio::test]
async fn an_idle_server_stops_until_the_next_call_and_a_busy_one_does_not() {
    if !installed("mcp-server-everything") {
        return;
    }
    let desk = everything("idle_timeout = '100ms'");
    desk.tool("all__echo").await;
    until(|| is_gone(&desk.get("pids"))).await;
    desk.tool("all__echo").await;
    assert_eq!(desk.get("pids").lines().count(), 1);
    let slow = json!({"duration": 1, "steps": 1});
    desk.call("all__trigger-long-running-operation", slow).await.unwrap();
}

#[tokio::test]
async fn a_server_is_reached_over_http_and_a_slow_call_times_out() {
    if !installed("mcp-server-everything") {
        return;
    }
    let mut server = tokio::process::Command::new("mcp-server-everything");
    server.arg("streamableHttp").env("NODE_OPTIONS", "--require ./tests/tools/loopback.cjs");
    let mut server = server.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let address = loop {
        if let Some(port) = lines.next_line().await.unwrap().unwrap().strip_prefix("port ") {
            break format!("127.0.0.1:{port}");
        }
    };

    let keys = format!("tools = ['all']\n[mcp.all]\nurl = 'http://{address}/mcp'\n");
    echoes(&Desk::new(&keys)).await;
    let desk = Desk::new(&format!("{keys}timeout = '100ms'"));
    let slow = json!({"duration": 600, "steps": 1});
    desk.refuses("all__trigger-long-running-operation", slow, "no answer in 100ms").await;
}

#[tokio::test]
async fn a_token_comes_from_its_variable() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let keys = format!("tools = ['all']\n[mcp.all]\nurl = 'http://{address}/mcp'\ntoken_env = ");
    let desk = Desk::new(&format!("{keys}'THREADLE_NO_SUCH_VARIABLE'"));
    let error = desk.toolbox.tools(&desk.grants).await.err().unwrap().to_string();
    assert!(error.contains("THREADLE_NO_SUCH_VARIABLE is not set"), "{error}");

    let desk = Desk::new(&format!("{keys}'CARGO_PKG_NAME'"));
    let header = async {
        let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
        loop {
            let line = lines.next_line().await.unwrap().unwrap();
            if line.is_empty() || line.starts_with("authorization") {
                return line;
            }
        }
    };
    tokio::select! {
        biased;
        header = header => assert_eq!(header, "authorization: Bearer threadle-tools"),
        _ = desk.toolbox.tools(&desk.grants) => panic!("nothing was sent"),
    }
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    for (command, why) in
        [("'./missing'", "cannot run"), ("'sh', '-c', 'echo no licence >&2'", "no licence")]
    {
        let desk = Desk::new(&format!("tools = ['a']\n[mcp.a]\ncommand = [{command}]"));
        let error = desk.toolbox.tools(&desk.grants).await.err().unwrap().to_string();
        assert!(error.contains(why), "{error}");
    }
}

fn stand_in(argument: &str, keys: &str) -> Desk {
    let command = format!("['sh', '../work/server', '{argument}']");
    let desk = Desk::new(&format!("tools = ['s']\n[mcp.s]\ncommand = {command}\n{keys}"));
    desk.put("server", include_str!("stand_in.sh"));
    desk
}

async fn names(desk: &Desk) -> Vec<String> {
    let tools = desk.toolbox.tools(&desk.grants).await.unwrap();
    tools.iter().map(|it| it.tool.spec().name.clone()).collect()
}

#[tokio::test]
async fn every_page_of_tools_is_listed_under_either_handshake() {
    for version in ["old", "new"] {
        assert_eq!(names(&stand_in(version, "")).await, ["s__find", "s__grow", "s__hang"]);
    }
}

#[tokio::test]
async fn tools_are_listed_again_only_once_the_server_says_that_they_changed() {
    let desk = stand_in("old", "");
    names(&desk).await;
    desk.call("s__grow", json!({})).await.unwrap();
    assert_eq!(desk.get("log").matches("tools/list").count(), 2);
    let grown = async {
        while !names(&desk).await.contains(&"s__grown".to_owned()) {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), grown).await.unwrap();
}

#[tokio::test]
async fn a_call_that_times_out_is_cancelled_at_the_server() {
    let desk = stand_in("old", "timeout = '100ms'");
    desk.refuses("s__hang", json!({}), "no answer in 100ms").await;
    until(|| desk.get("log").contains("notifications/cancelled")).await;
}

#[tokio::test]
async fn a_union_at_the_root_of_a_tools_schema_becomes_one_object() {
    let spec = stand_in("old", "").tool("s__find").await.tool.spec().clone();
    let id = json!({ "anyOf": [{ "type": "integer" }, { "type": "string" }] });
    assert_eq!(spec.parameters, json!({ "type": "object", "properties": { "id": id, "url": {} } }));
    assert!(spec.description.contains("oneOf"), "{}", spec.description);
}
