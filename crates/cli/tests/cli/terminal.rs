//! Commands on a pseudo-terminal, which util-linux's `script` provides.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::json;
use threadle_scripted_model::{Answer, Gate};

use crate::chat::{home_with, obedient};
use crate::home::{BINARY, Home};

struct Terminal {
    script: Child,
    bytes: Receiver<u8>,
}

impl Terminal {
    fn run(home: &Home, line: &str) -> Option<Self> {
        let mut script = Command::new("script");
        script.args(["-qec", &format!("exec \"$THREADLE\" {line}"), "/dev/null"]).env_clear();
        script.envs(home.command(line).get_envs().filter_map(|(name, it)| Some((name, it?))));
        script.envs([("THREADLE", BINARY), ("TERM", "xterm"), ("NO_COLOR", "1")]);
        script.current_dir(home.path("work")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let Ok(mut script) = script.spawn() else {
            assert!(std::env::var_os("THREADLE_TEST_ALL").is_none(), "script is not on PATH");
            eprintln!("skipped: script is not on PATH");
            return None;
        };
        let screen = std::io::BufReader::new(script.stdout.take().unwrap());
        let (sender, bytes) = mpsc::channel();
        std::thread::spawn(move || {
            screen.bytes().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        Some(Self { script, bytes })
    }

    fn sees(&mut self, text: &str) -> &mut Self {
        let mut shown = Vec::new();
        while !shown.ends_with(text.as_bytes()) {
            let byte = self.bytes.recv_timeout(Duration::from_secs(60));
            shown.push(byte.unwrap_or_else(|_| {
                panic!("no {text:?} in {:?}", String::from_utf8_lossy(&shown))
            }));
        }
        self
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.script.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    fn ends_well(&mut self) {
        assert!(self.script.wait().unwrap().success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.script.kill().ok();
        self.script.wait().ok();
    }
}

#[test]
fn a_person_edits_approves_asks_aside_and_cancels() {
    let gate = Gate::new();
    let (home, _model) = home_with(move |request| match request.last_user_text() {
        text if text.contains("so slow") => Answer::text("It is a long story."),
        text if text == "one\ntwo" => Answer::held("So far,", &gate, " and more"),
        _ => obedient(request),
    });
    let Some(mut terminal) = Terminal::run(&home, "chat") else { return };
    terminal.sees("> ").types("rite\x01w\r").sees("needs approval").sees("answer> ");
    terminal.types("1\r").sees("It says wrote 1 bytes").sees("> ");
    terminal.types("\x1b[200~one\ntwo\x1b[201~\r").sees("So far,");
    terminal.types("/btw why so slow?\r").sees("It is a long story.").sees(" working");
    terminal.types("\x03").sees("Interrupted.").sees("> ").types("\x04").ends_well();
}

#[test]
fn a_runs_question_is_answered_in_place_even_after_an_interruption() {
    let (home, model) = home_with(|request| match request.number {
        0 => Answer::tool_call(
            "ask_human",
            json!({"question": "Which?", "options": ["red", "blue"]}),
        ),
        _ => Answer::text("---\n$status: done\n---\nChosen."),
    });
    let Some(mut terminal) = Terminal::run(&home, "run chore -p go") else { return };
    terminal.sees("2. blue").sees("answer> ").types("\x03").sees("is idle");
    let thread = home.field("thread list", "/threads/0/id");
    let mut terminal = Terminal::run(&home, &format!("thread resume {thread}")).unwrap();
    terminal.sees("2. blue").sees("answer> ").types("2\r").sees("Chosen.").ends_well();
    assert_eq!(model.requests()[1].messages().pop().unwrap().1, "blue");
}
