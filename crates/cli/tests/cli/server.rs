//! The command as a client of `threadle serve`, with a worker written on the Rust SDK.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Child;

use threadle_client::{Client, Endpoint, Reply, Turn, Worker};

use crate::home::Home;

pub struct Server {
    child: Child,
    pub address: String,
}

impl Server {
    pub fn start(home: &Home, address: &str) -> Self {
        let mut child = home.spawn(&format!("serve --listen {address}"));
        let ready = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, address: ready.rsplit(' ').next().unwrap().to_owned() }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[test]
fn a_worker_serves_a_run_a_poke_and_a_question_through_a_server() {
    let mut home = Home::new();
    let server = Server::start(&home, "127.0.0.1:0");
    let flag = format!("--server {}", server.address);
    let id = home.run(&format!("run chore -p x --agent remote --background {flag}"));

    let worker = Worker::new("remote", |turn: Turn| async move {
        let earlier = turn.history().await?.len();
        Ok(Reply::status("done").field("poked", turn.is_poke()).field("earlier", earlier))
    });
    let worker = worker.on_question(|turn: Turn| async move {
        turn.text(if turn.prompt.contains("Sure?") { "Let me see" } else { "Because " }).await;
        Ok("Because I was asked.")
    });
    let endpoint = Endpoint {
        url: server.address.clone(),
        token: Some(std::fs::read_to_string(home.path("data/token")).unwrap()),
        ca: None,
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.spawn(async move { worker.run(&Client::connect(endpoint)?).await });

    home.run(&format!("thread join {id} {flag}"));
    home.run(&format!("thread poke {id} -p Again {flag}"));
    let head = home.field(&format!("thread show {id} {flag}"), "/head");
    home.run(&format!("step ask {head} -p Why? {flag}"));
    let revised = home.command(&format!("step ask {head} -p Sure? {flag}")).output().unwrap();
    assert!(revised.stdout.ends_with(b"Because I was asked.\n"), "{revised:?}");
    let line = format!("thread list {flag}");
    let refused = home.command(&line).env("THREADLE_TOKEN", "wrong").output().unwrap();
    home.record(&line, refused);
    home.check("server");
}

#[test]
fn a_run_is_followed_across_a_crash_of_its_server_and_fails_when_cancelled() {
    let home = Home::new();
    let server = Server::start(&home, "127.0.0.1:0");
    let address = server.address.clone();
    let mut run = home.spawn(&format!("run chore -p x --agent remote --server {address}"));
    let mut progress = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(progress.any(|line| line.contains("waiting for worker remote")));
    drop(server);
    let _server = Server::start(&home, &address);
    let id = home.field("thread list", "/threads/0/id");
    home.json(&format!("thread cancel {id} --server {address}"));
    let output = run.wait_with_output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("was cancelled"));
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(home.json("thread list")["threads"].as_array().unwrap().len(), 1);
}

#[test]
fn a_server_that_does_not_answer_is_reported() {
    let home = Home::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("thread list --json --server {}", silent.local_addr().unwrap());
    let output = home.command(&line).output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    let report: serde_json::Value = serde_json::from_slice(&output.stderr).unwrap();
    assert_eq!(report["error"]["reason"], "SERVER_UNREACHABLE");
}
