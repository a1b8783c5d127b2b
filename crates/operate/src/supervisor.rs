//! A supervisor's tools, in two sets: those that change no thread, and those that do.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use threadle_client::{Client, Problem, pb};
use threadle_tools::{Context, Tool, parse_arguments};

use crate::operation::{Operation, tool};
use crate::report::{thread_summary, without_empty};
use crate::status::{DeepPull, ListStatuses, ReadStatus};
use crate::steer::{Poke, Resume};
use crate::{read, start, talk};

/// The tools that change no thread.
pub fn overseeing(client: &Client) -> Vec<Arc<dyn Tool>> {
    vec![
        tool::<ListStatuses>(client),
        tool::<ReadStatus>(client),
        tool::<DeepPull>(client),
        tool::<read::ListSteps>(client),
        tool::<talk::AskStep>(client),
        tool::<start::ListWorkflows>(client),
        tool::<Remember>(client),
        tool::<Forget>(client),
    ]
}

/// The tools that change or start work, which a person approves by default.
pub fn steering(client: &Client) -> Vec<Arc<dyn Tool>> {
    vec![
        tool::<talk::BtwNote>(client),
        tool::<Poke>(client),
        tool::<Resume>(client),
        tool::<StartWork>(client),
        tool::<TakeOver>(client),
    ]
}

/// A call's name and its arguments.
type Call<'a> = (&'a str, &'a str);

/// Why a call must wait: it would set some work going, and none of the turn's `earlier` calls was a
/// deep pull of that work. A pull that failed counts, or work whose agent is down could never go on.
pub fn lacks_pull<'a>(call: Call<'_>, earlier: impl Iterator<Item = Call<'a>>) -> Option<String> {
    let id = |arguments, field: &str| {
        Some(parse_arguments::<Value>(arguments).ok()?[field].as_str()?.trim().to_uppercase())
    };
    let work = match call {
        (Poke::NAME, arguments) => id(arguments, "thread")?,
        (Resume::NAME, arguments) => id(arguments, "id")?,
        _ => return None,
    };
    let pulls = earlier.filter(|(name, _)| *name == DeepPull::NAME);
    let mut pulled = pulls.filter_map(|(_, arguments)| id(arguments, "id"));
    let is_pulled =
        pulled.any(|it| !it.is_empty() && (it.starts_with(&work) || work.starts_with(&it)));
    (!is_pulled).then(|| format!("Nothing was done. Call deep_pull on {work:.80} first, and then this again if it is still right."))
}

/// Adds one short fact to the project's memory, which every later briefing holds.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Remember {
    text: String,
}

impl Operation for Remember {
    const NAME: &str = "remember";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, context: Context<'_>) -> Result<Value, Problem> {
        let supervisor = client.session(context.session_id).await?;
        Ok(json!({ "id": client.add_memory(supervisor.supervises(), &self.text).await?.id }))
    }
}

/// Removes an entry from the project's memory.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Forget {
    id: String,
}

impl Operation for Forget {
    const NAME: &str = "forget";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, context: Context<'_>) -> Result<Value, Problem> {
        let supervisor = client.session(context.session_id).await?;
        let forgotten = client.delete_memory(supervisor.supervises(), &self.id).await?;
        Ok(json!({ "forgotten": forgotten.text }))
    }
}

/// Starts a thread in this project, and returns its id at once.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StartWork {
    /// The name of an added workflow.
    workflow: String,
    /// The task.
    prompt: String,
}

impl Operation for StartWork {
    const NAME: &str = "start_work";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, context: Context<'_>) -> Result<Value, Problem> {
        let supervisor = client.session(context.session_id).await?;
        let thread = pb::NewThread {
            workflow: Some(pb::new_thread::Workflow::WorkflowName(self.workflow)),
            prompt: self.prompt,
            project: supervisor.supervises.unwrap_or_default(),
            cwd: supervisor.cwd,
            ..Default::default()
        };
        Ok(thread_summary(&start::start_thread(client, thread).await?))
    }
}

/// Makes a handoff card of some work, and a new chat that starts from it. The original is untouched.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TakeOver {
    id: String,
    /// An added workflow, to make an idle thread in place of a chat. Run that with resume.
    workflow: Option<String>,
    /// Instructions to add to the card.
    prompt: Option<String>,
}

impl Operation for TakeOver {
    const NAME: &str = "take_over";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, context: Context<'_>) -> Result<Value, Problem> {
        let workflow = start::given(self.workflow);
        let request = pb::TakeOverRequest {
            id: self.id,
            workflow: workflow.map(pb::take_over_request::Workflow::WorkflowName),
            prompt: self.prompt.unwrap_or_default(),
            supervisor_id: context.session_id.to_owned(),
            ..Default::default()
        };
        let pb::TakeOverResponse { card, notices, .. } = client.take_over(request).await?;
        let pb::HandoffCard { text, session_id, thread_id, .. } = card.unwrap_or_default();
        Ok(without_empty(json!({
            "new_session": session_id,
            "new_thread": thread_id,
            "notices": notices,
            "card": text,
        })))
    }
}
