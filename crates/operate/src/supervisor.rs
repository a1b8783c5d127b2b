//! A supervisor's tools, in two sets: those that change no thread, and those that do.

use std::marker::PhantomData;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use threadle_client::{Client, Problem, pb};
use threadle_tools::{Context, Output, Spec, Tool, parse_arguments};

use crate::operation::{explained, spec, tool};
use crate::report::{thread_summary, without_empty};
use crate::status::{DeepPull, ListStatuses, ReadStatus};
use crate::{read, start, steer, talk};

/// The tools that change no thread, for the supervisor whose chat is `session_id`.
pub fn overseeing(client: &Client, session_id: &str) -> Vec<Arc<dyn Tool>> {
    vec![
        tool::<ListStatuses>(client),
        tool::<ReadStatus>(client),
        own::<DeepPull>(client, session_id),
        tool::<read::ListSteps>(client),
        tool::<talk::AskStep>(client),
        tool::<start::ListWorkflows>(client),
        own::<Remember>(client, session_id),
        own::<Forget>(client, session_id),
    ]
}

/// The tools that change or start work, which a person approves by default.
pub fn steering(client: &Client, session_id: &str) -> Vec<Arc<dyn Tool>> {
    vec![
        tool::<talk::BtwNote>(client),
        tool::<steer::Poke>(client),
        tool::<steer::Resume>(client),
        own::<StartWork>(client, session_id),
        own::<TakeOver>(client, session_id),
    ]
}

/// An operation that must know which supervisor it acts for.
trait Duty: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;

    fn carry_out(
        self,
        client: &Client,
        supervisor: pb::Session,
    ) -> impl Future<Output = Result<Value, Problem>> + Send;
}

struct Own<D> {
    spec: Spec,
    client: Client,
    session_id: String,
    duty: PhantomData<fn() -> D>,
}

fn own<D: Duty>(client: &Client, session_id: &str) -> Arc<dyn Tool> {
    let (client, session_id) = (client.clone(), session_id.to_owned());
    Arc::new(Own::<D> { spec: spec::<D>(D::NAME), client, session_id, duty: PhantomData })
}

#[async_trait::async_trait]
impl<D: Duty> Tool for Own<D> {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    async fn call(&self, arguments: &str, _: Context<'_>) -> Output {
        let result = async {
            let duty = parse_arguments::<D>(arguments)?;
            let supervisor = self.client.session(&self.session_id).await.map_err(explained)?;
            duty.carry_out(&self.client, supervisor).await.map_err(explained)
        };
        result.await.map(|value| value.to_string()).into()
    }
}

impl Duty for DeepPull {
    const NAME: &str = "deep_pull";

    async fn carry_out(self, client: &Client, supervisor: pb::Session) -> Result<Value, Problem> {
        self.run(client, &supervisor.agent).await
    }
}

/// Adds one short fact to the project's memory, which every later briefing holds.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Remember {
    text: String,
}

impl Duty for Remember {
    const NAME: &str = "remember";

    async fn carry_out(self, client: &Client, supervisor: pb::Session) -> Result<Value, Problem> {
        Ok(json!({ "id": client.add_memory(supervisor.supervises(), &self.text).await?.id }))
    }
}

/// Removes an entry from the project's memory.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Forget {
    id: String,
}

impl Duty for Forget {
    const NAME: &str = "forget";

    async fn carry_out(self, client: &Client, supervisor: pb::Session) -> Result<Value, Problem> {
        Ok(
            json!({ "forgotten": client.delete_memory(supervisor.supervises(), &self.id).await?.text }),
        )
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

impl Duty for StartWork {
    const NAME: &str = "start_work";

    async fn carry_out(self, client: &Client, supervisor: pb::Session) -> Result<Value, Problem> {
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

impl Duty for TakeOver {
    const NAME: &str = "take_over";

    async fn carry_out(self, client: &Client, supervisor: pb::Session) -> Result<Value, Problem> {
        let workflow = self.workflow.filter(|name| !name.trim().is_empty());
        let request = pb::TakeOverRequest {
            id: self.id,
            workflow: workflow.map(pb::take_over_request::Workflow::WorkflowName),
            prompt: self.prompt.unwrap_or_default(),
            supervisor_id: supervisor.id,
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
