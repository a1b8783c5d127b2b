//! Waits for a thread or a plan. Running out of time is no error: the report says how it stands.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use threadle_client::{Client, Problem};
use threadle_tools::Context;
use tonic::Code;

use crate::operation::Bound;
use crate::{Operation, report};

/// Many MCP clients give up on a call after a minute.
pub const TIMEOUT: Bound = Bound { name: "timeout_seconds", default: 30, least: 0, most: 3600 };

/// Waits until a thread or a plan stops running, or a thread needs a human, and reports its state,
/// its result and its open questions. If time runs out it is still "running": wait again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// A thread or a plan.
    id: String,
    /// 30 by default and 3600 at most. With 0 it only looks.
    timeout_seconds: Option<u32>,
}

impl Operation for Wait {
    const NAME: &str = "wait";
    const READ_ONLY: bool = true;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let seconds = TIMEOUT.check(self.timeout_seconds)?;
        follow(client, &self.id, Duration::from_secs(seconds.into())).await
    }
}

/// The whole id of something that runs.
pub enum Work {
    Thread(String),
    Plan(String),
}

impl Work {
    pub async fn find(client: &Client, id: &str) -> Result<Self, Problem> {
        let is_missing = |problem: &Problem| problem.code == Code::NotFound;
        match tokio::join!(client.thread(id), client.plan(id)) {
            (Ok(thread), Ok(plan)) => {
                let message = format!("{id} could be thread {} or plan {}", thread.id, plan.id);
                Err(Problem::new(Code::InvalidArgument, "ID_AMBIGUOUS", message))
            }
            (Err(problem), _) | (_, Err(problem)) if !is_missing(&problem) => Err(problem),
            (Ok(thread), _) => Ok(Self::Thread(thread.id)),
            (_, Ok(plan)) => Ok(Self::Plan(plan.id)),
            _ => {
                let message = format!("there is no plan or thread {id:.80}");
                Err(Problem::new(Code::NotFound, "THREAD_NOT_FOUND", message))
            }
        }
    }
}

pub async fn follow(client: &Client, id: &str, wait: Duration) -> Result<Value, Problem> {
    match Work::find(client, id).await? {
        Work::Thread(id) => follow_thread(client, &id, wait).await,
        Work::Plan(id) => follow_plan(client, &id, wait).await,
    }
}

pub async fn follow_plan(client: &Client, id: &str, wait: Duration) -> Result<Value, Problem> {
    let plan = match tokio::time::timeout(wait, client.join_plan(id)).await {
        Ok(joined) => joined?,
        Err(_) => client.plan(id).await?,
    };
    report::plan(client, plan).await
}

pub async fn follow_thread(client: &Client, id: &str, wait: Duration) -> Result<Value, Problem> {
    let thread = match tokio::time::timeout(wait, client.join(id, None)).await {
        Ok(joined) => joined?,
        Err(_) => client.thread(id).await?,
    };
    report::thread(client, thread).await
}
