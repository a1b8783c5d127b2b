use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use threadle_tests::Part;

use super::rig::*;

const SHELL: &str = "tools = ['shell']";

/// Calls a quick tool and a held one at once, and is then done.
fn pay_and_wait(seen: &Seen) -> Answer {
    match results(seen).len() {
        0 => {
            shell("echo paid | tee -a payments").and_tool_call("shell", json!({ "command": HELD }))
        }
        _ => Answer::text(DONE),
    }
}

/// A result is shown only once it is checkpointed.
async fn until_paid(rig: &Rig, thread: &str) {
    let mut events = rig
        .server
        .client()
        .watch(pb::WatchThreadRequest { thread_id: thread.into(), ..Default::default() });
    while !format!("{:?}", in_time("the result", events.next()).await.unwrap())
        .contains("ToolResult")
    {}
    rig.home.wait_for_file("work/started");
}

fn assert_paid_once(rig: &Rig) {
    assert_eq!(
        (rig.home.read("work/payments"), rig.home.read("work/started")),
        ("paid\n".into(), "x\n".into())
    );
    let requests = rig.model.requests();
    let told = results(&requests[1]);
    assert!(
        requests.len() == 2 && told[0].contains("paid") && told[1].contains("interrupted"),
        "{told:?}"
    );
}

#[tokio::test]
async fn a_crash_repeats_no_finished_call_and_reports_the_one_in_flight() {
    for (layout, victim) in [(Layout::Together, Part::Serve), (Layout::Apart, Part::Gateway)] {
        let mut rig = Rig::laid_out(layout, SHELL, pay_and_wait);
        let thread = rig.run(CHORE, "gpt").await;
        until_paid(&rig, &thread).await;
        rig.server.restart(victim);
        let ended = rig.join(&thread).await;
        assert_eq!(
            (ended.state(), ended.usage.unwrap().output_tokens),
            (pb::ThreadState::Ended, 10)
        );
        assert_paid_once(&rig);
        assert_eq!(rig.home.json("store verify")["ok"], true);
    }
}

#[tokio::test]
async fn a_turn_outlives_the_thread_service_that_asked_for_it() {
    let mut rig = Rig::laid_out(Layout::Apart, SHELL, pay_and_wait);
    let thread = rig.run(CHORE, "gpt").await;
    until_paid(&rig, &thread).await;
    rig.server.restart(Part::Thread);
    rig.home.write("work/go", "");
    assert_eq!(rig.join(&thread).await.state(), pb::ThreadState::Ended);
    assert!(results(&rig.model.requests()[1])[1].contains("released"));
    assert_eq!((rig.model.requests().len(), rig.home.read("work/started")), (2, "x\n".into()));
}

#[tokio::test]
async fn a_stop_and_a_resume_with_more_to_say_repeat_no_call() {
    let rig = Rig::start(SHELL, pay_and_wait);
    let thread = rig.run(CHORE, "gpt").await;
    until_paid(&rig, &thread).await;
    rig.home.json(&format!("thread stop {thread}"));
    rig.home.json(&format!("thread resume {thread} -p Hurry"));
    assert_paid_once(&rig);
    assert!(rig.model.requests()[1].all_text().contains("Hurry"));
}

#[tokio::test]
async fn another_server_goes_on_with_a_crashed_turn_and_a_repeated_message_gets_its_reply() {
    let mut rig = Rig::start(SHELL, pay_and_wait);
    let id = rig.sessions().create("").await;
    let lost = rig.sessions().send(message(&id, "m", "Pay."));
    let mut watch = rig.sessions().watch(&id, 0).await;
    while !format!("{:?}", in_time("the result", watch.message()).await.unwrap())
        .contains("ToolResult")
    {}
    rig.home.wait_for_file("work/started");
    rig.server = Server::start(&rig.home, Layout::Together);
    lost.await.unwrap_err();
    eventually("the turn", async || rig.sessions().get(&id).await.turn_count.checked_sub(1)).await;
    let reply = rig.sessions().send(message(&id, "m", "Pay.")).await.unwrap();
    assert_eq!((reply.turn, reply.messages[0].tool_calls.len(), reply.messages.len()), (1, 2, 4));
    assert_paid_once(&rig);
}

#[tokio::test]
async fn a_retry_a_suspension_and_a_resume_repeat_no_call() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = Arc::clone(&is_mended);
    let rig = Rig::start(SHELL, move |seen| match results(seen).len() {
        0 => shell("echo paid >> payments"),
        _ if seen.number == 1 => Answer::error(503, "busy"),
        _ if mended.load(Ordering::SeqCst) => Answer::text(DONE),
        _ => Answer::error(401, "no key"),
    });
    let thread = rig.run(CHORE, "gpt").await;
    assert_eq!(rig.join(&thread).await.state(), pb::ThreadState::Suspended);
    is_mended.store(true, Ordering::SeqCst);
    assert_eq!(rig.home.json(&format!("thread resume {thread}"))["usage"]["outputTokens"], "10");
    assert_eq!((rig.model.requests().len(), rig.home.read("work/payments")), (4, "paid\n".into()));
}

#[tokio::test]
async fn calls_run_at_once_and_a_large_result_is_cut_only_for_the_model() {
    let rig = Rig::start(SHELL, |seen| match seen.number {
        0 => shell(HELD)
            .and_tool_call("shell", json!({ "command": "touch go; seq 100000" }))
            .and_tool_call("nonesuch", json!({})),
        _ => Answer::text("ok"),
    });
    let reply = rig.sessions().say(&rig.sessions().create("").await, "Go.").await;
    let told = results(&rig.model.requests()[1]);
    assert!(told[0].contains("released") && told[2].contains("no tool"));
    assert!(
        told[1].len() < 70_000 && told[1].contains("bytes left out") && told[1].contains("100000")
    );
    let whole = reply
        .messages
        .iter()
        .find(|it| it.tool_call_id == reply.messages[0].tool_calls[1].id)
        .unwrap();
    assert_eq!(whole.content.lines().count(), 100_000);
}

#[tokio::test]
async fn a_turn_ends_at_its_limit_of_model_calls() {
    let rig = Rig::start("tools = ['read']", |_| Answer::tool_call("list", json!({})));
    let thread = rig.join(&rig.run(CHORE, "gpt").await).await;
    assert!(thread.reason.contains("limit of 100 model calls"), "{}", thread.reason);
    assert_eq!(rig.model.requests().len(), 100);
}

#[tokio::test]
async fn a_question_about_a_step_gets_only_the_tools_that_read() {
    let rig =
        Rig::start("tools = ['read', 'write', 'shell', 'ask_human']", |seen| match seen.number {
            0 => Answer::text(DONE),
            1 => shell("touch changed").and_tool_call("list", json!({})),
            _ => Answer::text("Because."),
        });
    let step = rig.join(&rig.run(CHORE, "gpt").await).await.head;
    assert_eq!(rig.home.json(&format!("step ask {step} -p Why?"))["answer"], "Because.");
    let requests = rig.model.requests();
    assert_eq!(tool_names(&requests[1]), ["read", "list", "search"]);
    assert!(
        results(&requests[2])[1].contains(".workflows") && !rig.home.path("work/changed").exists()
    );
}

#[tokio::test]
async fn a_call_that_the_token_limit_cut_off_is_not_made() {
    let rig = Rig::start("tools = ['shell', 'read']", |seen| match seen.number {
        0 => shell("echo whole").and_tool_call("list", json!({})).truncated(),
        _ => Answer::text("ok"),
    });
    rig.sessions().say(&rig.sessions().create("").await, "Go.").await;
    let told = results(&rig.model.requests()[1]);
    assert!(told[0] == "whole\n" && told[1].contains("was not made"), "{told:?}");
}

#[test]
fn a_key_in_an_mcp_servers_address_is_neither_logged_nor_stored() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let settings = format!("tools = ['web']\n[mcp.web]\nurl = '{url}/mcp?key=made-up'");
    let home = crate::common::home(&config(&url, &settings));
    let run = home.run("--json run chore -p task").exits(3);
    assert!(run.stdout.contains("cannot use the MCP server web"), "{run:?}");
    assert!(!run.stdout.contains("made-up") && !run.stderr.contains("made-up"), "{run:?}");
}
