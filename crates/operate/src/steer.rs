//! Changes the course of threads and plans. No tool here waits for an agent to work.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use threadle_client::{Client, Problem, pb};
use threadle_tools::Context;

use crate::operation::invalid;
use crate::start::detached;
use crate::wait::Work;
use crate::{Operation, report};

/// Has the latest step of a thread that is not running revise itself, and returns at once. Follow
/// it with wait: the thread has a new `head` if the revision was made.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Poke {
    thread: String,
    /// What to change.
    prompt: String,
    /// Poke only if this step is still the latest.
    if_head: Option<String>,
}

impl Operation for Poke {
    const NAME: &str = "poke";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let request = pb::PokeThreadRequest {
            thread_id: self.thread,
            prompt: self.prompt,
            if_head: self.if_head.unwrap_or_default(),
            options: detached(),
            ..Default::default()
        };
        let result = client.poke(request).result().await?;
        Ok(with_notices(result.thread, result.notices))
    }
}

/// Makes a new, idle thread that shares the history up to a step. Files are not rewound. Run it
/// with resume.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForkStep {
    step: String,
}

impl Operation for ForkStep {
    const NAME: &str = "fork_step";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let request = pb::ForkStepRequest { step_id: self.step, ..Default::default() };
        let fork = client.fork(request).await?;
        Ok(with_notices(fork.thread, fork.notices))
    }
}

/// Has a running thread go idle after its current step, and returns at once.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pause {
    thread: String,
}

impl Operation for Pause {
    const NAME: &str = "pause";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        Ok(report::thread_summary(&client.pause(&self.thread).await?))
    }
}

/// Runs an idle, suspended or ended thread, or an idle or failed plan, and returns at once.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    /// A thread or a plan.
    id: String,
    /// For a thread: extra text for the role that runs next.
    prompt: Option<String>,
}

impl Operation for Resume {
    const NAME: &str = "resume";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let prompt = self.prompt.unwrap_or_default();
        match Work::find(client, &self.id).await? {
            Work::Thread(thread_id) => {
                let options = detached();
                let request =
                    pb::ResumeThreadRequest { thread_id, prompt, options, ..Default::default() };
                let result = client.resume(request).result().await?;
                Ok(with_notices(result.thread, result.notices))
            }
            Work::Plan(_) if !prompt.is_empty() => Err(invalid("a plan takes no `prompt`")),
            Work::Plan(id) => Ok(report::plan_summary(&client.resume_plan(&id).await?)),
        }
    }
}

/// Stops a thread or a plan for good. Its steps can still be read, asked and forked.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    /// A thread or a plan.
    id: String,
}

impl Operation for Cancel {
    const NAME: &str = "cancel";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        Ok(match Work::find(client, &self.id).await? {
            Work::Thread(id) => report::thread_summary(&client.cancel(&id).await?),
            Work::Plan(id) => report::plan_summary(&client.cancel_plan(&id).await?),
        })
    }
}

fn with_notices(thread: Option<pb::Thread>, notices: Vec<String>) -> Value {
    let mut summary = report::thread_summary(&thread.unwrap_or_default());
    summary["notices"] = notices.into();
    report::without_empty(summary)
}
