//! Lists and reads status documents, and asks for fresh ones.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use threadle_client::{Client, Problem, pb};
use threadle_tools::Context;

use crate::Operation;
use crate::read::{LIMIT, paged};
use crate::report::{clipped, without_empty, word};

const BRIEF_BYTES: usize = 120;
const EVENTS: usize = 5;

/// Lists where active threads, chats and imported sessions stand, blocked first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListStatuses {
    /// Words that must all occur in a status.
    search: Option<String>,
    project: Option<String>,
    /// List finished work too.
    all: Option<bool>,
    /// 20 by default and 100 at most.
    limit: Option<u32>,
    /// The `next_page_token` of the page before.
    page_token: Option<String>,
}

impl Operation for ListStatuses {
    const NAME: &str = "list_statuses";
    const READ_ONLY: bool = true;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let request = pb::ListStatusesRequest {
            search: self.search.unwrap_or_default(),
            project: self.project.unwrap_or_default(),
            all: self.all.unwrap_or_default(),
            page_size: LIMIT.check(self.limit)?,
            page_token: self.page_token.unwrap_or_default(),
            ..Default::default()
        };
        let page = client.status_page(request).await?;
        let statuses = page.statuses.iter().map(|status| {
            without_empty(json!({
                "id": status.id,
                "project": status.project,
                "state": word(status.state().as_str_name()),
                "goal": clipped(&status.goal, BRIEF_BYTES),
                "latest": clipped(status.blockers.first().unwrap_or(&status.progress), BRIEF_BYTES),
            }))
        });
        Ok(paged("statuses", statuses, page.next_page_token))
    }
}

/// Reads the status of a thread, a chat or an imported session. It costs no tokens.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadStatus {
    id: String,
}

impl Operation for ReadStatus {
    const NAME: &str = "read_status";
    const READ_ONLY: bool = true;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        Ok(document(client.status(&self.id).await?))
    }
}

/// Asks a fork of the work's own agent for a fresh status, and changes nothing. It costs tokens.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeepPull {
    id: String,
    /// Something to ask it besides.
    question: Option<String>,
}

impl Operation for DeepPull {
    const NAME: &str = "deep_pull";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, context: Context<'_>) -> Result<Value, Problem> {
        let question = self.question.unwrap_or_default();
        let request = pb::PullStatusRequest { id: self.id, question, ..Default::default() };
        let pulled = match client.pull_status(request.clone()).await {
            // Whatever has no agent to answer for it is read by the supervisor's own model.
            Err(problem) if problem.reason == "NO_ANSWERER" => {
                let agent = client.session(context.session_id).await?.agent;
                client.pull_status(pb::PullStatusRequest { agent, ..request }).await?
            }
            pulled => pulled?,
        };
        let usage = pulled.usage.unwrap_or_default();
        Ok(without_empty(json!({
            "answer": pulled.answer,
            "status": document(pulled.status.unwrap_or_default()),
            "tokens_used": usage.input_tokens + usage.output_tokens,
        })))
    }
}

fn document(status: pb::StatusDocument) -> Value {
    let events = &status.events[status.events.len().saturating_sub(EVENTS)..];
    without_empty(json!({
        "id": status.id,
        "name": status.display_name,
        "project": status.project,
        "state": word(status.state().as_str_name()),
        "goal": status.goal,
        "phase": status.phase,
        "progress": status.progress,
        "architecture": status.architecture,
        "blockers": status.blockers,
        "next_step": status.next_step,
        "key_files": status.key_files,
        "key_commands": status.key_commands,
        "budget": status.budget,
        "risks": status.risks,
        "updated_at": status.updated_at,
        "events": events.iter().map(|event| &event.summary).collect::<Vec<_>>(),
    }))
}
