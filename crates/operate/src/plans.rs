//! The `plans` tool: starts a plan, a goal or a workflow, and follows it.
//!
//! It takes no agent and no directory, so a model chooses only among what the config has, and its
//! work runs where its own turn does.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use threadle_client::pb::start_plan_request::Plan;
use threadle_client::{Client, Problem, pb};
use threadle_tools::{Context, Spec, spec};

use crate::{Operation, report};

const WAIT_SECONDS: u64 = 300;
const MAX_WAIT_SECONDS: u64 = 3600;
const LISTED: usize = 20;

const DESCRIPTION: &str = "\
Runs work in the background and reports on it. It goes on even if you stop waiting.
- run: start a pipeline. `plan` is YAML with `name` and `tasks`, a map from a task's name to its \
`prompt` and optionally `needs`, `agent` or `workflow`, `for_each`, `output` (a JSON Schema), \
`retries` and `timeout`. A prompt can use {{ input }} and {{ tasks.NAME }}. With \
`adaptive: { enabled: true }` the plan revises itself when a task fails.
- solve: have the goal in `input` split into tasks, and their results combined.
- workflow: run the added workflow named `workflow` on `input`.
- show, resume, cancel: act on the plan `id`. `show` also takes a thread's id.
- list: the latest plans, and the added workflows.";

#[derive(Deserialize)]
pub struct Call {
    action: Action,
    plan: Option<String>,
    workflow: Option<String>,
    input: Option<String>,
    id: Option<String>,
    adaptive: Option<bool>,
    wait_seconds: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Run,
    Solve,
    Workflow,
    Show,
    Resume,
    Cancel,
    List,
}

impl Operation for Call {
    fn spec() -> Spec {
        let actions = ["run", "solve", "workflow", "show", "resume", "cancel", "list"];
        let wait = format!("How long to wait for the end: {WAIT_SECONDS} by default, or 0 not to");
        let properties = json!({
            "action": { "type": "string", "enum": actions },
            "plan": { "type": "string" },
            "workflow": { "type": "string" },
            "input": { "type": "string" },
            "id": { "type": "string" },
            "adaptive": { "type": "boolean", "description": "For solve: redo weak results" },
            "wait_seconds": { "type": "integer", "description": wait },
        });
        spec("plans", DESCRIPTION, properties, &["action"])
    }

    async fn run(self, client: &Client, context: Context<'_>) -> Result<Value, Problem> {
        let wait = self.wait_seconds.unwrap_or(WAIT_SECONDS).min(MAX_WAIT_SECONDS);
        let (wait, id) = (Duration::from_secs(wait), self.id.unwrap_or_default());
        let (input, cwd) = (self.input.unwrap_or_default(), context.cwd.display().to_string());
        let plan = match self.action {
            Action::Run => {
                let file =
                    pb::SourceFile { path: "plan".into(), text: self.plan.unwrap_or_default() };
                Plan::Source(pb::WorkflowSource { files: vec![file] })
            }
            Action::Solve => {
                let adaptive = self.adaptive.unwrap_or_default();
                Plan::Solve(pb::SolveOptions { adaptive, ..Default::default() })
            }
            Action::Workflow => {
                let workflow = self.workflow.map(pb::new_thread::Workflow::WorkflowName);
                let thread = pb::NewThread { workflow, prompt: input, cwd, ..Default::default() };
                return follow_thread(client, &start_thread(client, thread).await?, wait).await;
            }
            Action::Show => return show(client, &id, wait).await,
            Action::Resume => {
                return follow(client, &client.resume_plan(&id).await?.id, wait).await;
            }
            Action::Cancel => return report::plan(client, client.cancel_plan(&id).await?).await,
            Action::List => return list(client).await,
        };
        let request = pb::StartPlanRequest { plan: Some(plan), input, cwd, ..Default::default() };
        follow(client, &client.start_plan(request).await?.id, wait).await
    }
}

async fn start_thread(client: &Client, thread: pb::NewThread) -> Result<String, Problem> {
    let options = Some(pb::RunOptions { detach: true, ..Default::default() });
    let request = pb::RunThreadRequest { thread: Some(thread), options, ..Default::default() };
    Ok(client.run(request).result().await?.thread.unwrap_or_default().id)
}

async fn follow(client: &Client, id: &str, wait: Duration) -> Result<Value, Problem> {
    let plan = match tokio::time::timeout(wait, client.join_plan(id)).await {
        Ok(joined) => joined?,
        Err(_) => client.plan(id).await?,
    };
    report::plan(client, plan).await
}

async fn follow_thread(client: &Client, id: &str, wait: Duration) -> Result<Value, Problem> {
    let thread = match tokio::time::timeout(wait, client.join(id, None)).await {
        Ok(joined) => joined?,
        Err(_) => client.thread(id).await?,
    };
    report::thread(client, thread).await
}

async fn show(client: &Client, id: &str, wait: Duration) -> Result<Value, Problem> {
    match follow(client, id, wait).await {
        Err(no_plan) if no_plan.reason == "PLAN_NOT_FOUND" => {
            let shown = follow_thread(client, id, wait).await;
            shown.map_err(|it| if it.reason == "THREAD_NOT_FOUND" { no_plan } else { it })
        }
        shown => shown,
    }
}

async fn list(client: &Client) -> Result<Value, Problem> {
    let plans = client.plans().take(LISTED).map_ok(|plan| report::plan_summary(&plan));
    let workflows = client.workflows().map_ok(|it| json!([it.name, it.description]));
    let (plans, workflows): (Vec<_>, Vec<_>) =
        (plans.try_collect().await?, workflows.take(100).try_collect().await?);
    Ok(json!({ "plans": plans, "workflows": workflows }))
}
