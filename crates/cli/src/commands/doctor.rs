//! `threadle doctor`: tries everything that a run would need, and reports all of it at once.

use std::collections::BTreeSet;
use std::time::Duration;

use console::style;
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;
use threadle_client::{Client, Problem, pb};
use threadle_config::{AgentKind, REHEARSAL};

use super::first;
use crate::context::Context;
use crate::exit::{self, Exit};
use crate::output::{Spinner, text};

/// A coding agent takes hundreds of megabytes to start.
const AGENTS_AT_ONCE: usize = 4;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    /// Worth knowing, but nothing that the user set up is broken.
    Note,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: String,
    verdict: Verdict,
    detail: String,
}

impl Check {
    fn new(name: &str, verdict: Verdict, detail: impl Into<String>) -> Self {
        Self { name: name.to_owned(), verdict, detail: detail.into() }
    }

    fn of(name: &str, outcome: Result<String, Problem>) -> Self {
        match outcome {
            Ok(detail) => Self::new(name, Verdict::Ok, detail),
            Err(Problem { message, hint, .. }) => {
                Self::new(name, Verdict::Failed, text::joined(&[&message, &hint], "; "))
            }
        }
    }

    fn line(&self) -> String {
        let verdict = match self.verdict {
            Verdict::Ok => style("ok    ").green(),
            Verdict::Note => style("note  ").yellow(),
            Verdict::Failed => style("failed").red().bold(),
        };
        format!("{verdict}  {}: {}\n", text::line(&self.name), text::line(&self.detail))
    }
}

pub async fn run(context: &Context) -> anyhow::Result<Exit> {
    let spinner = Spinner::new(context.out);
    spinner.status("checking");
    let mut checks = Vec::from_iter(context.server().is_none().then(|| config(context)));
    match context.client().await {
        Ok(client) => {
            let client = client.clone().with_patience(Duration::ZERO);
            checks.extend(stores(&client).await);
            match client.agents().await {
                Ok(listed) => checks.extend(agents(context, &client, &listed).await),
                Err(problem) => checks.push(Check::of("agents", Err(problem))),
            }
        }
        Err(error) => checks.push(Check::of("store", Err(exit::problem(&error)))),
    }
    drop(spinner);
    let ok = checks.iter().all(|check| check.verdict != Verdict::Failed);
    let report = json!({ "ok": ok, "checks": checks });
    let printed = context.out.result(&report, || checks.iter().map(Check::line).collect());
    if ok { printed.map(|()| Exit::Done) } else { Ok(Exit::Failed) }
}

fn config(context: &Context) -> Check {
    let (config, file) = (&context.config, context.config.file.display());
    match &config.default_agent {
        Some(_) => Check::new("config", Verdict::Ok, file.to_string()),
        None if config.file.exists() => {
            Check::new("config", Verdict::Note, format!("{file} sets no default_agent"))
        }
        None => Check::new("config", Verdict::Note, format!("`threadle init` writes {file}")),
    }
}

async fn stores(client: &Client) -> [Check; 2] {
    let answers = "it answers".to_owned();
    let threads = first(client.threads(pb::ThreadFilter::default()), 1).await;
    let mailboxes = first(client.mailboxes(), 1).await;
    [
        Check::of("store", threads.map(|_| answers.clone())),
        Check::of("bus", mailboxes.map(|_| answers)),
    ]
}

async fn agents(context: &Context, client: &Client, listed: &[pb::AgentInfo]) -> Vec<Check> {
    // A server has its own config, of which only the list of agents is known here.
    let in_use: BTreeSet<&str> = match context.server() {
        Some(_) => BTreeSet::new(),
        None => context.config.agents_in_use().collect(),
    };
    let (workers, others): (Vec<_>, Vec<_>) = listed.iter().partition(|it| it.kind == "worker");
    let installed = others.iter().filter(|it| it.missing.is_empty()).map(|it| it.name.as_str());
    let mut names: BTreeSet<&str> = installed.chain(in_use.iter().copied()).collect();
    let is_worker = |name| context.config.agent(name).is_ok_and(|it| it.kind == AgentKind::Worker);
    names.retain(|&name| name != REHEARSAL && !(in_use.contains(name) && is_worker(name)));
    let check = async |name: &str| {
        let outcome = client
            .check_agent(name)
            .await
            .map(|found| text::joined(&["ready", &found.program, &found.version], ", "));
        let mut check = Check::of(&format!("agent {name}"), outcome);
        // A coding agent that is merely installed may never have been meant for Threadle.
        let is_coding = listed.iter().any(|it| it.name == name && it.kind == "acp");
        if check.verdict == Verdict::Failed && is_coding && !in_use.contains(name) {
            check.verdict = Verdict::Note;
        }
        check
    };
    let mut checks: Vec<_> =
        stream::iter(names).map(check).buffered(AGENTS_AT_ONCE).collect().await;
    checks.extend(workers.iter().map(|worker| {
        let verdict = if worker.workers > 0 { Verdict::Ok } else { Verdict::Note };
        let connected = format!("{} connected", text::counted(worker.workers, "worker"));
        Check::new(&format!("agent {}", worker.name), verdict, connected)
    }));
    checks
}
