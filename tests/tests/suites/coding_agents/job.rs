//! One job from start to end, as a person at a terminal does it: Claude Code fixes a bug.

use std::io::Write;
use std::path::Path;

use serde_json::json;
use threadle_scripted_model::Answer;
use threadle_tests::{Home, Process, binary, program, wait_until};

use super::rig::isolated;

const WORKFLOW: &str = "
name: fix
roles:
  fixer:
    frontmatter: { properties: { $status: { const: fixed } } }
  reviewer:
    frontmatter:
      oneOf:
        - properties: { $status: { const: rejected }, changes: { type: string } }
        - properties: { $status: { const: approved } }
graph:
  $START:
    new: { role: fixer, prompt: CUE_jobfix }
  fixer:
    fixed: { role: reviewer, prompt: CUE_jobtest }
  reviewer:
    rejected: { role: fixer, prompt: 'CUE_jobrefix {{ changes }}' }
    approved: { role: $END, prompt: Done. }
";

const TEST: &str = r#"for sum in '2 2 4' '2 3 5'; do
    set -- $sum
    [ "$(sh add.sh "$1" "$2")" = "$3" ] || { echo "wrong: $1 + $2"; exit 1; }
done
echo all-pass
"#;

/// The model. `since` is the conversation from its cue on, and has this many `results` of calls.
pub fn answer(cue: &str, since: &str, results: usize, work: &Path) -> Answer {
    let file = work.join("add.sh");
    let edit = |old: &str, new: &str| {
        Answer::tool_call(
            "Edit",
            json!({ "file_path": file, "old_string": old, "new_string": new }),
        )
    };
    let reply =
        |fields: &str, body: &str| Answer::text(format!("---\n$status: {fields}\n---\n{body}"));
    match (cue, results) {
        ("fix", 0) => Answer::tool_call("Read", json!({ "file_path": file })),
        ("fix", 1) => edit("$1 - $2", "$1 * $2"),
        ("refix", 0) if since.contains("use a plus") && since.contains("keep the order") => {
            edit("$1 * $2", "$1 + $2")
        }
        ("fix" | "refix", _) => reply("fixed", "I changed the operator."),
        ("test", 0) => Answer::tool_call(
            "Bash",
            json!({ "command": "sh test.sh", "description": "Run the test" }),
        ),
        ("test", _) if since.contains("all-pass") => reply("approved", "The test passes."),
        ("test", _) => reply("rejected\nchanges: it is wrong", "The test fails."),
        ("poke", _) => reply("rejected\nchanges: use a plus", "It multiplies."),
        _ => Answer::text("Because 2 + 3 came out wrong."),
    }
}

fn sh(home: &Home, script: &str) -> Process {
    Process::spawn(home.program("sh").args(["-ec", script]))
}

/// Runs a command on a terminal, and types each answer once the text before it is on the screen.
fn on_terminal(home: &Home, line: &str, answers: &[(&str, &str)]) -> String {
    let (keys, mut keyboard) = std::io::pipe().unwrap();
    let line = format!("stty cols 100 rows 40; exec '{}' {line}", binary("threadle").display());
    let mut script = home.with("TERM", "xterm").program("script");
    let terminal = Process::spawn(script.args(["-qec", &line, "/dev/null"]).stdin(keys));
    for (question, answer) in answers {
        wait_until(question, || {
            terminal
                .stdout()
                .split_once(question)
                .is_some_and(|(_, rest)| rest.contains("answer> "))
        });
        write!(keyboard, "{answer}\r").unwrap();
    }
    terminal.finish().exits(0).stdout
}

#[test]
fn a_bug_is_fixed_after_a_rejection_a_question_a_poke_and_a_note() {
    let Some(_) = program("script") else { return };
    isolated("claude-code", "default_agent = 'claude-code'", |rig| {
        let home = &rig.home;
        home.write("work/.workflows/fix.yaml", WORKFLOW);
        home.write("work/add.sh", "echo $(($1 - $2))\n");
        home.write("work/test.sh", TEST);
        let commit = "git -c user.name=t -c user.email=t@example.com commit -qm Start";
        sh(home, &format!("git init -q; git add .; {commit}")).finish().exits(0);
        sh(home, "sh test.sh").finish().exits(1);

        let thread = home.field("thread start fix -p 'add.sh does not add'", "/id");
        let answers =
            [("Allow claude-code to do this? Edit", "yes"), ("this? sh test.sh", "yes to all")];
        let screen = on_terminal(home, &format!("thread exec {thread} -c 2"), &answers);
        assert!(screen.contains("new_string: $1 * $2") && screen.contains("rejected"), "{screen}");

        let review = home.field(&format!("thread show {thread}"), "/head");
        let why = home.run(&format!("step ask {review} -p 'Why? CUE_jobwhy'")).exits(0);
        assert!(why.stdout.contains("Because") && rig.saw("jobwhy").contains("wrong: 2 + 3"));

        home.json(&format!("thread poke {thread} -p 'Say what to change. CUE_jobpoke'"));
        home.json(&format!("btw {thread} --note 'keep the order'"));
        assert_eq!(home.json(&format!("thread resume {thread}"))["state"], "THREAD_STATE_ENDED");

        sh(home, "sh test.sh").finish().exits(0);
        assert_eq!(sh(home, "git status --porcelain").finish().stdout, " M add.sh\n");
        assert!(!rig.saw("jobtest").contains("CUE_jobwhy"), "the reviewer heard the question");
    });
}
