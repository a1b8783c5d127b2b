//! A scripted model that plays the `review` workflow, and command agents that can be held up.

use threadle_scripted_model::{Answer, ScriptedModel, Seen};
use threadle_tests::{Home, wait_for};

use crate::common::home;

pub const APIS: [&str; 2] = ["openai", "anthropic"];
pub const DONE: &str = "---\n$status: done\n---\nFinished.";

/// Every reply holds the number of its request. The reviewer rejects at first and then approves,
/// unless its prompt ends by saying which.
pub fn reviewing(request: &Seen) -> Answer {
    let (number, prompt) = (request.number, request.last_user_text());
    let approves = prompt.ends_with("APPROVE")
        || (prompt.contains("spoken 1 time") && !prompt.ends_with("REJECT"));
    Answer::text(if prompt.starts_with("This is a question") {
        format!("answer-{number}.")
    } else if request.all_text().contains("You (writer)") {
        format!("---\n$status: drafted\ntitle: title-{number}\n---\ndraft-{number}.")
    } else if approves {
        format!("---\n$status: approved\n---\nreview-{number}.")
    } else {
        format!("---\n$status: rejected\ncomments: comments-{number}\n---\nreview-{number}.")
    })
}

/// The default agent `model`, with `more` settings or tables after its own, and `other`.
pub fn model_config(url: &str, api: &str, more: &str) -> String {
    format!(
        "default_agent = 'model'\n\
         [providers.test]\napi = '{api}'\nbase_url = '{url}'\n\
         [agents.other]\nkind = 'llm'\nmodel = 'test/other'\n\
         [agents.model]\nkind = 'llm'\nmodel = 'test/first'\n{more}"
    )
}

pub fn scripted(
    more: &str,
    script: impl Fn(&Seen) -> Answer + Send + Sync + 'static,
) -> (Home, ScriptedModel) {
    let model = ScriptedModel::start(script);
    (home(&model_config(&model.url(), "openai", more)), model)
}

pub fn last_request(model: &ScriptedModel) -> Seen {
    model.requests().pop().unwrap()
}

/// A command agent that runs a shell script.
pub fn shell_agent(name: &str, settings: &str, script: &str) -> String {
    format!(
        "[agents.{name}]\nkind = 'command'\n{settings}\ncommand = ['sh', '-c', '''\n{script}''']\n"
    )
}

/// Starts a grandchild, adds its process id to `work/runs`, and replies once there is a `work/go`.
/// It also gives up if the home is removed.
pub const GATED: &str = r#"
(while test -d "$PWD"; do sleep 0.2; done) &
echo $! >> runs
while test -d "$PWD" && ! test -e go; do sleep 0.02; done
printf -- '---\n$status: %s\ntitle: t\ncomments: c\n---\nThrough.\n' \
    "$(case $THREADLE_ROLE in writer) echo drafted;; reviewer) echo approved;; *) echo done;; esac)"
"#;

/// Waits for the `count`th run of [`GATED`], and returns its grandchild's process id.
pub fn gated_run(home: &Home, count: usize) -> u32 {
    wait_for("the command to start", || home.read("work/runs").lines().nth(count - 1)?.parse().ok())
}

pub fn gated_runs(home: &Home) -> usize {
    home.read("work/runs").lines().count()
}
