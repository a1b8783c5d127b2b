//! Lists and reads threads, plans, steps and sessions, always within a bound.

use futures::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use threadle_client::{Client, Problem, pb};
use threadle_tools::Context;

use crate::Operation;
use crate::operation::Bound;
use crate::report::{self, clipped, without_empty};

pub const LIMIT: Bound = Bound { name: "limit", default: 20, least: 1, most: 100 };
const QUOTA: Bound = Bound { name: "quota", default: 16_000, least: 1, most: 1_000_000 };
const OUTPUT_BYTES: usize = 300;

/// Lists threads, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListThreads {
    state: Option<State>,
    /// 20 by default and 100 at most.
    limit: Option<u32>,
    /// The `next_page_token` of the page before.
    page_token: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    Idle = pb::ThreadState::Idle as isize,
    Running = pb::ThreadState::Running as isize,
    Suspended = pb::ThreadState::Suspended as isize,
    Ended = pb::ThreadState::Ended as isize,
    Cancelled = pb::ThreadState::Cancelled as isize,
}

impl Operation for ListThreads {
    const NAME: &str = "list_threads";
    const READ_ONLY: bool = true;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let state = self.state.map_or(0, |state| state as i32);
        let request = pb::ListThreadsRequest {
            filter: Some(pb::ThreadFilter { state, ..Default::default() }),
            page_size: LIMIT.check(self.limit)?,
            page_token: self.page_token.unwrap_or_default(),
        };
        let page = client.thread_service().list_threads(request).await?.into_inner();
        let threads = page.threads.iter().map(report::thread_summary);
        Ok(paged("threads", threads, page.next_page_token))
    }
}

/// Lists the newest plans.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListPlans {
    /// 20 by default and 100 at most.
    limit: Option<u32>,
}

impl Operation for ListPlans {
    const NAME: &str = "list_plans";
    const READ_ONLY: bool = true;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let plans = client.plans().take(LIMIT.check(self.limit)? as usize);
        let plans: Vec<_> = plans.map_ok(|plan| report::plan_summary(&plan)).try_collect().await?;
        Ok(json!({ "plans": plans }))
    }
}

/// Lists a thread's steps, newest first, without their text. A step is one role's contribution.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSteps {
    thread: String,
    /// 20 by default and 100 at most.
    limit: Option<u32>,
    /// The `next_page_token` of the page before.
    page_token: Option<String>,
}

impl Operation for ListSteps {
    const NAME: &str = "list_steps";
    const READ_ONLY: bool = true;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let request = pb::ListStepsRequest {
            thread_id: self.thread,
            page_size: LIMIT.check(self.limit)?,
            page_token: self.page_token.unwrap_or_default(),
            omit_bodies: true,
        };
        let page = client.step_service().list_steps(request).await?.into_inner();
        let steps = page.steps.iter().map(|step| {
            without_empty(json!({
                "id": step.id,
                "number": step.number,
                "role": step.role,
                "agent": step.agent,
                "status": step.status,
                "output": clipped(&step.output_json, OUTPUT_BYTES),
                "revises": step.revises,
            }))
        });
        Ok(paged("steps", steps, page.next_page_token))
    }
}

/// Reads one step as Markdown.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadStep {
    step: String,
    /// The most characters to return: 16000 by default.
    quota: Option<u32>,
}

impl Operation for ReadStep {
    const NAME: &str = "read_step";
    const READ_ONLY: bool = true;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let request = pb::ReadStepRequest { step_id: self.step, quota: QUOTA.check(self.quota)? };
        Ok(json!({ "markdown": client.read_step(request).await?.markdown }))
    }
}

/// Reads a thread's task and as many of its latest steps as fit, as Markdown.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadThread {
    thread: String,
    /// The most characters to return: 16000 by default.
    quota: Option<u32>,
    /// The `next_before` of an earlier call, to read the steps that it left out.
    before: Option<String>,
}

impl Operation for ReadThread {
    const NAME: &str = "read_thread";
    const READ_ONLY: bool = true;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let (quota, before) = (QUOTA.check(self.quota)?, self.before.unwrap_or_default());
        let request = pb::ReadThreadRequest { thread_id: self.thread, quota, before };
        let read = client.read_thread(request).await?;
        Ok(without_empty(json!({ "markdown": read.markdown, "next_before": read.next_before })))
    }
}

/// Reads the messages of a chat or an imported session, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadSession {
    session: String,
    /// How many messages: 20 by default and 100 at most.
    limit: Option<u32>,
    /// The most bytes of text to return, shared among them: 16000 by default.
    quota: Option<u32>,
    /// The `next_page_token` of the page before.
    page_token: Option<String>,
}

impl Operation for ReadSession {
    const NAME: &str = "read_session";
    const READ_ONLY: bool = true;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let quota = QUOTA.check(self.quota)? as usize;
        let request = pb::ListMessagesRequest {
            session_id: self.session,
            newest_first: true,
            page_size: LIMIT.check(self.limit)?,
            page_token: self.page_token.unwrap_or_default(),
        };
        let page = client.session_service().list_messages(request).await?.into_inner();
        let share = quota / page.messages.len().max(1);
        let messages = page.messages.iter().map(|message| {
            let calls = message.tool_calls.iter();
            let calls =
                calls.map(|call| format!("\n[calls {} {}]", call.name, call.arguments_json));
            let text = message.content.clone() + &calls.collect::<String>();
            let role = message.role().as_str_name().trim_start_matches("MESSAGE_ROLE_");
            json!({ "role": role.to_lowercase(), "text": clipped(text.trim(), share) })
        });
        Ok(paged("messages", messages, page.next_page_token))
    }
}

pub fn paged(name: &str, items: impl Iterator<Item = Value>, next_page_token: String) -> Value {
    let mut page = json!({ name: items.collect::<Value>() });
    if !next_page_token.is_empty() {
        page["next_page_token"] = next_page_token.into();
    }
    page
}
