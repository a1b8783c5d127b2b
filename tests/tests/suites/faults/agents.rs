//! The agents under load: a scripted model that calls a real tool, and workers.
//!
//! No two replies are the same, so a step that was made twice has two ids. A tool call is named
//! for its turn and its place in it, and adds that name to a file, so one made twice is there twice.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use threadle_client::{Reply, Worker};
use threadle_scripted_model::{Answer, ScriptedModel, Seen};
use threadle_tests::Home;

const CALLS_IN_A_TURN: usize = 2;
/// Long enough that faults find turns in flight.
const THINKING: Duration = Duration::from_millis(80);

pub struct Agents {
    model: ScriptedModel,
    home: Home,
    results: Arc<Mutex<Results>>,
}

/// The calls whose results the model was shown.
#[derive(Default)]
struct Results {
    finished: BTreeSet<String>,
    interrupted: BTreeSet<String>,
}

fn answer(request: &Seen, results: &Mutex<Results>) -> Answer {
    std::thread::sleep(THINKING);
    let (prompt, mut turn) = (request.last_user_text(), DefaultHasher::new());
    if prompt.starts_with("This is a question") {
        return Answer::text(format!("answer-{}", request.number));
    }
    prompt.hash(&mut turn);
    let (messages, call) = (request.messages(), |place| format!("{:x}/{place}", turn.finish()));
    let this_turn = messages.rsplit(|(role, _)| role == "user").next().unwrap();
    let shown: Vec<_> = this_turn.iter().filter(|(role, _)| role == "tool").collect();
    for (place, (_, result)) in shown.iter().enumerate() {
        let Results { finished, interrupted } = &mut *results.lock().unwrap();
        if result.contains("paid") { finished } else { interrupted }.insert(call(place));
    }
    if shown.len() < CALLS_IN_A_TURN {
        let command = format!("echo {} >> calls && echo paid", call(shown.len()));
        return Answer::tool_call("shell", json!({ "command": command }));
    }
    Answer::text(format!("---\n$status: done\n---\nreply-{}", request.number))
}

pub fn worker() -> Worker {
    let reply = |_| async {
        tokio::time::sleep(THINKING).await;
        Ok(Reply::status("done").body(format!("reply-{}", fastrand::u64(..))))
    };
    let answer = |_| async { Ok(format!("answer-{}", fastrand::u64(..))) };
    Worker::new("remote", reply).on_question(answer).concurrency(8)
}

impl Agents {
    pub fn start(home: &Home) -> Self {
        let results = Arc::<Mutex<Results>>::default();
        let noted = Arc::clone(&results);
        let model = ScriptedModel::start(move |request| answer(request, &noted));
        Self { model, home: home.clone(), results }
    }

    pub fn config(&self) -> String {
        format!(
            "[providers.test]\napi = 'openai'\nbase_url = '{}'\n\
             [agents.model]\nkind = 'llm'\nmodel = 'test/m'\ntools = ['shell']\n\
             [agents.remote]\nkind = 'worker'\n",
            self.model.url()
        )
    }

    /// The name of each call that was made, as often as it was.
    pub fn calls(&self) -> Vec<String> {
        self.home.read("work/calls").lines().map(str::to_owned).collect()
    }

    pub fn finished(&self) -> BTreeSet<String> {
        self.results.lock().unwrap().finished.clone()
    }

    pub fn interrupted(&self) -> usize {
        self.results.lock().unwrap().interrupted.len()
    }
}

impl Display for Agents {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (made, interrupted) = (self.calls().len(), self.interrupted());
        write!(formatter, "{made} tool calls were made, and {interrupted} reported as interrupted")
    }
}
