//! The `plans` tool: starts a plan, a goal or a workflow, and follows it.
//!
//! It takes no agent and no directory, so a model chooses only among what the config has, and its
//! work runs where its own turn does.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use threadle_client::pb::start_plan_request::Plan;
use threadle_client::{Client, Problem, pb};
use threadle_tools::Context;

use crate::start::{source, start_thread};
use crate::wait::{follow, follow_plan, follow_thread};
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

#[derive(Deserialize, JsonSchema)]
#[schemars(description = DESCRIPTION)]
pub struct Call {
    action: Action,
    plan: Option<String>,
    workflow: Option<String>,
    input: Option<String>,
    id: Option<String>,
    /// For solve: redo weak results
    adaptive: Option<bool>,
    /// How long to wait for the end: 300 by default, or 0 not to
    wait_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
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
    const NAME: &str = "plans";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, context: Context<'_>) -> Result<Value, Problem> {
        let wait = self.wait_seconds.unwrap_or(WAIT_SECONDS).min(MAX_WAIT_SECONDS);
        let (wait, id) = (Duration::from_secs(wait), self.id.unwrap_or_default());
        let (input, cwd) = (self.input.unwrap_or_default(), context.cwd.display().to_string());
        let plan = match self.action {
            Action::Run => Plan::Source(source("plan", self.plan.unwrap_or_default())),
            Action::Solve => {
                let adaptive = self.adaptive.unwrap_or_default();
                Plan::Solve(pb::SolveOptions { adaptive, ..Default::default() })
            }
            Action::Workflow => {
                let workflow = self.workflow.map(pb::new_thread::Workflow::WorkflowName);
                let thread = pb::NewThread { workflow, prompt: input, cwd, ..Default::default() };
                return follow_thread(client, &start_thread(client, thread).await?.id, wait).await;
            }
            Action::Show => return follow(client, &id, wait).await,
            Action::Resume => {
                return follow_plan(client, &client.resume_plan(&id).await?.id, wait).await;
            }
            Action::Cancel => return report::plan(client, client.cancel_plan(&id).await?).await,
            Action::List => return list(client).await,
        };
        let request = pb::StartPlanRequest { plan: Some(plan), input, cwd, ..Default::default() };
        follow_plan(client, &client.start_plan(request).await?.id, wait).await
    }
}

async fn list(client: &Client) -> Result<Value, Problem> {
    let plans = client.plans().take(LISTED).map_ok(|plan| report::plan_summary(&plan));
    let workflows = client.workflows().map_ok(|it| json!([it.name, it.description]));
    let (plans, workflows): (Vec<_>, Vec<_>) =
        (plans.try_collect().await?, workflows.take(100).try_collect().await?);
    Ok(json!({ "plans": plans, "workflows": workflows }))
}
