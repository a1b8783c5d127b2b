//! The calls that only read. Lists follow their pages to the end.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use threadle_proto::{Problem, pb};

use crate::client::{Client, call, required};

/// The items of a list. Each page is fetched when its first item is wanted.
pub type Pages<'a, T> = BoxStream<'a, Result<T, Problem>>;

/// Streams one field of a list call's pages.
macro_rules! pages {
    ($client:ident.$service:ident().$method:ident($request:expr).$items:ident) => {{
        let mut request = $request;
        async_stream::try_stream! {
            loop {
                let page = call!($client.$service().$method(request.clone()))?;
                for item in page.$items {
                    yield item;
                }
                if page.next_page_token.is_empty() {
                    break;
                }
                request.page_token = page.next_page_token;
            }
        }
        .boxed()
    }};
}
pub(crate) use pages;

const LARGEST_PAGE: u32 = 1000;

impl Client {
    pub async fn thread(&self, thread_id: &str) -> Result<pb::Thread, Problem> {
        let request = pb::GetThreadRequest { thread_id: thread_id.into() };
        required(call!(self.thread_service().get_thread(request))?.thread)
    }

    /// The threads that match, newest first, without their outputs.
    pub fn threads(&self, filter: pb::ThreadFilter) -> Pages<'_, pb::Thread> {
        let request = pb::ListThreadsRequest { filter: Some(filter), ..Default::default() };
        pages!(self.thread_service().list_threads(request).threads)
    }

    /// A thread's task and latest steps as Markdown.
    pub async fn read_thread(
        &self,
        request: pb::ReadThreadRequest,
    ) -> Result<pb::ReadThreadResponse, Problem> {
        call!(self.step_service().read_thread(request))
    }

    pub async fn step(&self, step_id: &str) -> Result<pb::Step, Problem> {
        let request = pb::GetStepRequest { step_id: step_id.into() };
        required(call!(self.step_service().get_step(request))?.step)
    }

    /// Every step of a thread, oldest first.
    pub async fn steps(&self, thread_id: &str) -> Result<Vec<pb::Step>, Problem> {
        self.steps_with(pb::ListStepsRequest { thread_id: thread_id.into(), ..Default::default() })
            .await
    }

    /// Like [`Client::steps`], with the request's options.
    pub async fn steps_with(
        &self,
        request: pb::ListStepsRequest,
    ) -> Result<Vec<pb::Step>, Problem> {
        let request = pb::ListStepsRequest { page_size: LARGEST_PAGE, ..request };
        oldest_first(pages!(self.step_service().list_steps(request).steps)).await
    }

    /// One step as Markdown.
    pub async fn read_step(
        &self,
        request: pb::ReadStepRequest,
    ) -> Result<pb::ReadStepResponse, Problem> {
        call!(self.step_service().read_step(request))
    }

    /// The turn that made a step, or an unfinished turn.
    pub async fn turn(&self, id: &str) -> Result<pb::Turn, Problem> {
        let request = pb::ListTurnsRequest { tip: id.into(), page_size: 1, ..Default::default() };
        required(call!(self.step_service().list_turns(request))?.turns.pop())
    }

    /// Every turn of a session up to a step or a turn, oldest first.
    pub async fn turns(&self, tip: &str) -> Result<Vec<pb::Turn>, Problem> {
        let request =
            pb::ListTurnsRequest { tip: tip.into(), page_size: LARGEST_PAGE, ..Default::default() };
        oldest_first(pages!(self.step_service().list_turns(request).turns)).await
    }

    /// An added workflow, by its name or whole id.
    pub async fn workflow(&self, name: &str) -> Result<pb::Workflow, Problem> {
        let request = pb::GetWorkflowRequest { name: name.into() };
        required(call!(self.thread_service().get_workflow(request))?.workflow)
    }

    /// The added workflows, by name.
    pub fn workflows(&self) -> Pages<'_, pb::Workflow> {
        pages!(self.thread_service().list_workflows(pb::ListWorkflowsRequest::default()).workflows)
    }

    /// Checks a workflow and stores nothing. Faults are in the response.
    pub async fn validate_workflow(
        &self,
        source: pb::WorkflowSource,
    ) -> Result<pb::ValidateWorkflowResponse, Problem> {
        let request = pb::ValidateWorkflowRequest { source: Some(source) };
        call!(self.thread_service().validate_workflow(request))
    }

    /// The configured agents, and how many workers serve each.
    pub async fn agents(&self) -> Result<Vec<pb::AgentInfo>, Problem> {
        Ok(call!(self.gateway().list_agents(pb::ListAgentsRequest {}))?.agents)
    }

    /// Starts a coding agent, without prompting it, to see what it can do.
    pub async fn check_agent(&self, name: &str) -> Result<pb::CheckAgentResponse, Problem> {
        call!(self.gateway().check_agent(pb::CheckAgentRequest { agent: name.to_owned() }))
    }

    /// The mailboxes that hold messages or dead letters, by address.
    pub fn mailboxes(&self) -> Pages<'_, pb::Mailbox> {
        let request = pb::ListMailboxesRequest { page_size: LARGEST_PAGE, ..Default::default() };
        pages!(self.message_bus().list_mailboxes(request).mailboxes)
    }

    /// The dead letters of one address, or of all if it is empty.
    pub fn dead_letters(&self, agent: &str) -> Pages<'_, pb::DeadLetter> {
        let (agent, page_token) = (agent.into(), String::new());
        let request = pb::ListDeadLettersRequest { agent, page_size: LARGEST_PAGE, page_token };
        pages!(self.message_bus().list_dead_letters(request).dead_letters)
    }

    /// Checks every hash and link in the store. Damage is in the response.
    pub async fn verify_store(&self) -> Result<pb::VerifyStoreResponse, Problem> {
        call!(self.step_service().verify_store(pb::VerifyStoreRequest {}))
    }
}

async fn oldest_first<T>(newest_first: Pages<'_, T>) -> Result<Vec<T>, Problem> {
    let mut items: Vec<T> = newest_first.try_collect().await?;
    items.reverse();
    Ok(items)
}
