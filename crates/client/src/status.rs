//! Status documents, takeovers, supervisors and project memory.

use futures::StreamExt;
use threadle_proto::{Problem, pb};

use crate::client::{Client, call, fill_request_id, required};
use crate::events::{Events, Place};
use crate::reads::{Pages, pages};

impl Client {
    /// Where a thread or a session stands, with its latest events.
    pub async fn status(&self, id: &str) -> Result<pb::StatusDocument, Problem> {
        required(
            call!(self.status_service().get_status(pb::GetStatusRequest { id: id.into() }))?.status,
        )
    }

    /// The documents that match, blocked first, without their events.
    pub fn statuses(&self, request: pb::ListStatusesRequest) -> Pages<'_, pb::StatusDocument> {
        pages!(self.status_service().list_statuses(request).statuses)
    }

    /// One page of [`Client::statuses`], which also says how many there are.
    pub async fn status_page(
        &self,
        request: pb::ListStatusesRequest,
    ) -> Result<pb::ListStatusesResponse, Problem> {
        call!(self.status_service().list_statuses(request))
    }

    /// Has a model rewrite a document.
    pub async fn refresh_status(
        &self,
        mut request: pb::RefreshStatusRequest,
    ) -> Result<pb::RefreshStatusResponse, Problem> {
        fill_request_id(&mut request.request_id);
        call!(self.status_service().refresh_status(request))
    }

    /// Has a fork of the work's own agent rewrite its document, and answer a question.
    pub async fn pull_status(
        &self,
        mut request: pb::PullStatusRequest,
    ) -> Result<pb::PullStatusResponse, Problem> {
        fill_request_id(&mut request.request_id);
        call!(self.status_service().pull_status(request))
    }

    /// Makes a handoff card, and a chat or a thread that starts from it.
    pub async fn take_over(
        &self,
        mut request: pb::TakeOverRequest,
    ) -> Result<pb::TakeOverResponse, Problem> {
        fill_request_id(&mut request.request_id);
        call!(self.status_service().take_over(request))
    }

    /// A project's supervisor, which is created if it has none.
    pub async fn open_supervisor(
        &self,
        request: pb::OpenSupervisorRequest,
    ) -> Result<pb::Session, Problem> {
        self.session(&call!(self.status_service().open_supervisor(request))?.session_id).await
    }

    /// Keeps a supervisor's documents fresh, and its reminders coming, for as long as this is polled.
    pub fn supervise(&self, session_id: &str) -> Events<pb::SuperviseResponse> {
        let request = pb::SuperviseRequest { session_id: session_id.into() };
        let open = move |client: Client, _| {
            let request = request.clone();
            async move { client.status_service().supervise(request).await }
        };
        self.reconnecting(open, |response| response, |_| Place::At(0))
    }

    /// What a supervisor's model is told along with a message.
    pub async fn briefing(&self, request: pb::GetBriefingRequest) -> Result<String, Problem> {
        Ok(call!(self.status_service().get_briefing(request))?.text)
    }

    /// A project's memory, oldest first.
    pub async fn memories(&self, project: &str) -> Result<Vec<pb::Memory>, Problem> {
        let request = pb::ListMemoriesRequest { project: project.into() };
        Ok(call!(self.status_service().list_memories(request))?.memories)
    }

    pub async fn add_memory(&self, project: &str, text: &str) -> Result<pb::Memory, Problem> {
        let (project, text) = (project.into(), text.into());
        let mut request = pb::AddMemoryRequest { project, text, ..Default::default() };
        fill_request_id(&mut request.request_id);
        required(call!(self.status_service().add_memory(request))?.memory)
    }

    pub async fn delete_memory(&self, project: &str, id: &str) -> Result<pb::Memory, Problem> {
        let (project, memory_id) = (project.into(), id.into());
        let mut request = pb::DeleteMemoryRequest { project, memory_id, ..Default::default() };
        fill_request_id(&mut request.request_id);
        required(call!(self.status_service().delete_memory(request))?.memory)
    }
}
