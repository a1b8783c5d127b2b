//! The operator's `notify` command and webhook.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::Value;
use threadle_tests::{Home, Layout, Part, Server, wait_for, wait_until};

use crate::common::{assert_holds, home, suspends};

const LISTENS: &str = r#"
default_agent = 'rehearsal'
[notify]
timeout = '5m'
command = ['sh', '-c', '''
touch began
while test -e hold; do sleep 0.02; done
cat >> heard
''']
"#;

fn heard(home: &Home) -> Vec<Value> {
    home.read("work/heard").lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// Answers one request with `status`, and returns its head and its body.
fn receive(listener: &TcpListener, status: u16) -> (String, Value) {
    let (stream, _) = wait_for("the webhook's request", || listener.accept().ok());
    stream.set_nonblocking(false).unwrap();
    let (mut reader, mut head) = (BufReader::new(&stream), String::new());
    while reader.read_line(&mut head).unwrap() > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    reader.read_exact(&mut body).unwrap();
    write!(&stream, "HTTP/1.1 {status} X\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
        .unwrap();
    (head, serde_json::from_slice(&body).unwrap())
}

#[test]
fn the_command_hears_of_an_end_and_a_suspension_and_of_nothing_else() {
    let home = home(LISTENS);
    let ended = home.field("run chore -p '$(touch injected)' --label team=docs", "/id");
    home.json(&format!("thread poke {ended} -p Again."));
    let (suspended, reason) = suspends(&home, "run endless -p x --max-steps 1");
    home.json("run review -p x --until reviewer");

    let [end, suspension] = &heard(&home)[..] else { panic!("{}", home.read("work/heard")) };
    assert_eq!((&end["event"], &end["threadId"]), (&"ended".into(), &ended.into()));
    assert_eq!(
        (&end["title"], &end["labels"]["team"]),
        (&"$(touch injected)".into(), &"docs".into())
    );
    assert_eq!(
        (&suspension["threadId"], &suspension["reason"]),
        (&suspended.into(), &reason.into())
    );
    assert!(!home.path("work/injected").exists());
}

#[test]
fn a_notification_that_a_crash_cut_short_is_delivered_afterwards() {
    let home = home(LISTENS);
    home.write("work/hold", "");
    let mut server = Server::start(&home, Layout::Together);
    let id = server.remote().field("run chore -p x", "/id");
    home.wait_for_file("work/began");
    server.restart(Part::Serve);
    std::fs::remove_file(home.path("work/hold")).unwrap();
    wait_until("the notification", || !heard(&home).is_empty());
    assert_eq!(heard(&home)[0]["threadId"], id);
}

#[test]
fn a_webhook_gets_its_token_and_the_same_notification_again_after_an_error() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let home = home(&format!(
        "[notify]\nwebhook = 'http://{}/hook'\ntoken_env = 'HOOK'\ntimeout = '5m'\n\
         retry = {{ initial = '1ms' }}",
        listener.local_addr().unwrap()
    ));
    let server = Server::start(&home.with("HOOK", "hook-token"), Layout::Apart);
    let id = server.remote().field("run chore -p x --agent rehearsal", "/id");
    let ((head, first), (_, second)) = (receive(&listener, 503), receive(&listener, 204));
    assert_holds(&head, &["POST /hook ", "authorization: Bearer hook-token"], &[]);
    assert_eq!((&first["threadId"], &first), (&id.into(), &second));
}
