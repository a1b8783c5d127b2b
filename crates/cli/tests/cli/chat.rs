use std::io::{BufRead, BufReader, Read};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use threadle_scripted_model::{Answer, Gate, ScriptedModel, Seen};

use crate::home::Home;

pub fn home_with(
    script: impl Fn(&Seen) -> Answer + Send + Sync + 'static,
) -> (Home, ScriptedModel) {
    let (home, model) = (Home::new(), ScriptedModel::start(script));
    let config = format!(
        "default_agent = 'helper'\n[providers.test]\napi = 'openai'\nbase_url = '{}'\n\
         [agents.helper]\nkind = 'llm'\nmodel = 'test/m'\n\
         tools = ['read', 'write', 'ask_human']\napprove = ['write']",
        model.url()
    );
    home.write("config.toml", &config);
    home.write("work/notes.txt", "first\nsecond\n");
    (home, model)
}

/// Does what the last message says, and repeats a tool's result.
pub fn obedient(request: &Seen) -> Answer {
    let (role, text) = request.messages().pop().unwrap();
    match (role.as_str(), text.as_str()) {
        ("tool", _) => Answer::text(format!("It says {}", text.lines().next().unwrap())),
        (_, "read") => Answer::text("Looking.").and_tool_call("read", json!({"path": "notes.txt"})),
        (_, "write") => Answer::tool_call("write", json!({"path": "new.txt", "content": "x"})),
        (_, "fail") => Answer::error(400, "no such model"),
        _ => Answer::text(format!("\x1b[2JYou said {text}")),
    }
}

#[test]
fn a_session_is_continued_read_forked_paused_and_closed() {
    let (mut home, _model) = home_with(obedient);
    let reply = home.json("chat -p hello --metadata user=ada");
    assert_eq!(reply["answer"], "\x1b[2JYou said hello");
    let id = reply["sessionId"].as_str().unwrap();
    home.run(&format!("chat --session {} -p read", &id[..10]));
    home.run(&format!("session messages {id} -n 4"));
    let fork = home.run(&format!("session fork {id} --turn 1"));
    home.run(&format!("session messages {fork}"));
    home.run("session list --metadata user=ada --state active --limit 1");
    home.run(&format!("session pause {id}"));
    home.run(&format!("chat --session {id} -p again"));
    home.run(&format!("session resume {id}"));
    home.run(&format!("chat --session {id} -p fail"));
    home.run(&format!("session close {id}"));
    home.run(&format!("session show {fork}"));
    home.check("session");
}

#[test]
fn piped_lines_are_messages_answers_and_commands() {
    let (mut home, model) = home_with(obedient);
    home.feed("chat", "\u{feff}write\r\nmaybe\r\n1\r\n\r\n/note Use metres\r\n".as_bytes());
    home.check("piped");
    assert!(home.path("work/new.txt").exists());
    assert_eq!(model.requests().len(), 2);

    let id = home.field("session list", "/sessions/0/id");
    let replies = home.feed(&format!("chat --json --session {id}"), b"one\ntwo");
    let turns =
        replies.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["turn"].clone());
    assert_eq!(turns.collect::<Vec<_>>(), [2, 3]);
    assert!(model.requests()[2].all_text().contains("Use metres"));
}

#[test]
fn btw_reaches_a_busy_chat_and_ctrl_c_keeps_what_was_said() {
    let gate = Gate::new();
    let held = gate.clone();
    let (home, _model) = home_with(move |request| match request.number {
        0 => Answer::held("So far,", &held, " and more"),
        _ => Answer::text("It is a long story."),
    });
    let mut chat = home.spawn("chat -p hello");
    chat.stdout.as_mut().unwrap().read_exact(&mut [0; "So far,".len()]).unwrap();
    let id = home.field("session list", "/sessions/0/id");
    let btw = home.json(&format!("btw {id} why? --ask"));
    assert_eq!([&btw["answer"], &btw["kind"]], ["It is a long story.", "BTW_KIND_QUESTION"]);

    kill_process(Pid::from_child(&chat), Signal::INT).unwrap();
    assert_eq!(chat.wait().unwrap().code(), Some(130));
    let last = &home.json(&format!("session messages {id}"))["messages"][1];
    assert_eq!([&last["content"], &last["interrupted"]], [&json!("So far,"), &json!(true)]);
}

#[test]
fn a_runs_question_is_answered_by_another_command() {
    let (mut home, _model) = home_with(|request| match request.number {
        0 => Answer::tool_call("ask_human", json!({"question": "Which?", "options": ["a", "b"]})),
        _ => Answer::text("---\n$status: done\n---\nChosen."),
    });
    let mut run = home.spawn("run chore -p go");
    let mut errors = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(errors.any(|line| line == "doer asks: Which?"));
    let id = home.field("question list", "/questions/0/id");
    let thread = home.field(&format!("question show {id}"), "/threadId");
    home.run("question list");
    home.run(&format!("btw {thread} Hurry --note"));
    home.run("btw ZZZZ Hurry");
    assert_eq!(home.field(&format!("question answer {id} b"), "/answer"), "b");
    assert!(run.wait().unwrap().success());
    home.run(&format!("question answer {id} a"));
    home.run("question list");
    let step = home.field(&format!("thread show {thread}"), "/head");
    home.check("question");
    assert!(home.run(&format!("step turns {step}")).contains("[assistant calls ask_human"));
}
