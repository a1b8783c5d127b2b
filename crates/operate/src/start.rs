//! Starts work, and returns its id at once.
//!
//! No tool takes a directory, so work runs where the turn that started it does.

use futures::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use threadle_client::pb::new_thread::Workflow;
use threadle_client::pb::start_plan_request::Plan;
use threadle_client::{Client, Problem, pb};
use threadle_tools::Context;
use tonic::Code;

use crate::operation::invalid;
use crate::{Operation, report};

const WORKFLOWS: usize = 100;

/// Lists the added workflows and the configured agents.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListWorkflows {}

impl Operation for ListWorkflows {
    const NAME: &str = "list_workflows";
    const READ_ONLY: bool = true;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let workflows = client.workflows().take(WORKFLOWS);
        let workflows =
            workflows.map_ok(|it| json!({ "name": it.name, "description": it.description }));
        let workflows: Vec<_> = workflows.try_collect().await?;
        Ok(json!({ "workflows": workflows, "agents": agent_names(client).await? }))
    }
}

/// Starts a thread, which is one run of a workflow, and returns its id at once. Follow it with wait.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartWorkflow {
    /// The name of an added workflow.
    workflow: Option<String>,
    /// In place of `workflow`: the text of a workflow file that includes no others.
    yaml: Option<String>,
    /// The task.
    prompt: String,
    /// The agent for every role. By default the config chooses.
    agent: Option<String>,
}

impl Operation for StartWorkflow {
    const NAME: &str = "start_workflow";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, context: Context<'_>) -> Result<Value, Problem> {
        let workflow = match (given(self.workflow), given(self.yaml)) {
            (Some(name), None) => Workflow::WorkflowName(name),
            (None, Some(text)) => Workflow::Source(source("workflow", text)),
            _ => return Err(invalid("give either `workflow` or `yaml`")),
        };
        let thread = pb::NewThread {
            workflow: Some(workflow),
            prompt: self.prompt,
            agent: configured(client, self.agent).await?,
            cwd: context.cwd.display().to_string(),
            ..Default::default()
        };
        Ok(report::thread_summary(&start_thread(client, thread).await?))
    }
}

/// Starts a plan, which is a graph of tasks, and returns its id at once. Follow it with wait.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartPlan {
    /// A plan file: `name`, and `tasks`, a map from a task's name to its `prompt` and optionally
    /// `needs`, `agent` or `workflow`. A prompt can use {{ input }} and {{ tasks.NAME }}. Without
    /// it, an agent splits `input` into tasks and combines their results.
    yaml: Option<String>,
    /// The plan's input, or the goal.
    input: Option<String>,
    /// The agent for tasks that name none. By default the config chooses.
    agent: Option<String>,
}

impl Operation for StartPlan {
    const NAME: &str = "start_plan";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, context: Context<'_>) -> Result<Value, Problem> {
        let request = pb::StartPlanRequest {
            plan: Some(match given(self.yaml) {
                Some(text) => Plan::Source(source("plan", text)),
                None => Plan::Solve(pb::SolveOptions::default()),
            }),
            input: self.input.unwrap_or_default(),
            agent: configured(client, self.agent).await?,
            cwd: context.cwd.display().to_string(),
            ..Default::default()
        };
        Ok(report::plan_summary(&client.start_plan(request).await?))
    }
}

/// A request may name any PROVIDER/MODEL, but a model may choose only among what the config has.
async fn configured(client: &Client, agent: Option<String>) -> Result<String, Problem> {
    let Some(name) = given(agent) else { return Ok(String::new()) };
    let names = agent_names(client).await?;
    if names.contains(&name) {
        return Ok(name);
    }
    let message = format!("the config has no agent {name:.80?}; it has {}", names.join(", "));
    Err(Problem::new(Code::FailedPrecondition, "AGENT_UNKNOWN", message))
}

async fn agent_names(client: &Client) -> Result<Vec<String>, Problem> {
    Ok(client.agents().await?.into_iter().map(|agent| agent.name).collect())
}

/// Models often write an empty text for an argument that they mean to leave out.
pub fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

pub fn source(path: &str, text: String) -> pb::WorkflowSource {
    pb::WorkflowSource { files: vec![pb::SourceFile { path: path.to_owned(), text }] }
}

/// The options of a run that is not waited for.
pub fn detached() -> Option<pb::RunOptions> {
    Some(pb::RunOptions { detach: true, ..Default::default() })
}

pub async fn start_thread(client: &Client, thread: pb::NewThread) -> Result<pb::Thread, Problem> {
    let request =
        pb::RunThreadRequest { thread: Some(thread), options: detached(), ..Default::default() };
    Ok(client.run(request).result().await?.thread.unwrap_or_default())
}
