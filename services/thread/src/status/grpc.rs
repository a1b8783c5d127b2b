//! `StatusService`: each handler reads its request, makes one call and converts the answer.

use std::sync::Arc;

use threadle_config::Scope;
use threadle_proto::pb;
use threadle_service::auth::Caller;
use threadle_service::{Replies, lookup, replies};
use tonic::{Request, Response, Status};

use crate::Threads;

pub struct Service(pub(crate) Arc<Threads>);

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl pb::status_service_server::StatusService for Service {
    type SuperviseStream = Replies<pb::SuperviseResponse>;

    async fn get_status(
        &self,
        request: Request<pb::GetStatusRequest>,
    ) -> Answer<pb::GetStatusResponse> {
        let status = self.0.status(&request.get_ref().id).await?;
        Ok(Response::new(pb::GetStatusResponse { status: Some(status) }))
    }

    async fn list_statuses(
        &self,
        request: Request<pb::ListStatusesRequest>,
    ) -> Answer<pb::ListStatusesResponse> {
        Ok(Response::new(self.0.list_statuses(request.into_inner()).await?))
    }

    async fn refresh_status(
        &self,
        request: Request<pb::RefreshStatusRequest>,
    ) -> Answer<pb::RefreshStatusResponse> {
        let asked = request.into_inner();
        let request = lookup::request(&asked.request_id, "RefreshStatus", &asked)?;
        Ok(Response::new(self.0.refresh_status(&request, asked).await?))
    }

    async fn pull_status(
        &self,
        request: Request<pb::PullStatusRequest>,
    ) -> Answer<pb::PullStatusResponse> {
        let asked = request.into_inner();
        let request = lookup::request(&asked.request_id, "PullStatus", &asked)?;
        Ok(Response::new(self.0.pull_status(&request, asked).await?))
    }

    async fn take_over(
        &self,
        request: Request<pb::TakeOverRequest>,
    ) -> Answer<pb::TakeOverResponse> {
        let (maker, asked) = (Caller::of(&request).map(|it| it.rights()), request.into_inner());
        let request = lookup::request(&asked.request_id, "TakeOver", &asked)?;
        Ok(Response::new(self.0.take_over(&request, asked, maker).await?))
    }

    async fn open_supervisor(
        &self,
        request: Request<pb::OpenSupervisorRequest>,
    ) -> Answer<pb::OpenSupervisorResponse> {
        let caller = Caller::of(&request);
        // Its briefings are read with its maker's rights.
        caller.iter().try_for_each(|caller| caller.needs(&[Scope::Read], "OpenSupervisor"))?;
        let maker = caller.map(|caller| caller.rights());
        let session_id = self.0.open_supervisor(request.into_inner(), maker).await?;
        Ok(Response::new(pb::OpenSupervisorResponse { session_id }))
    }

    async fn supervise(
        &self,
        request: Request<pb::SuperviseRequest>,
    ) -> Answer<Self::SuperviseStream> {
        Ok(replies(Arc::clone(&self.0).supervise(&request.get_ref().session_id).await?))
    }

    async fn get_briefing(
        &self,
        request: Request<pb::GetBriefingRequest>,
    ) -> Answer<pb::GetBriefingResponse> {
        Ok(Response::new(pb::GetBriefingResponse {
            text: self.0.briefing(request.into_inner()).await?,
        }))
    }

    async fn list_memories(
        &self,
        request: Request<pb::ListMemoriesRequest>,
    ) -> Answer<pb::ListMemoriesResponse> {
        let memories = self.0.memories(&request.get_ref().project).await?;
        Ok(Response::new(pb::ListMemoriesResponse { memories }))
    }

    async fn add_memory(
        &self,
        request: Request<pb::AddMemoryRequest>,
    ) -> Answer<pb::AddMemoryResponse> {
        let asked = request.into_inner();
        let request = lookup::request(&asked.request_id, "AddMemory", &asked)?;
        Ok(Response::new(pb::AddMemoryResponse {
            memory: Some(self.0.add_memory(&request, asked).await?),
        }))
    }

    async fn delete_memory(
        &self,
        request: Request<pb::DeleteMemoryRequest>,
    ) -> Answer<pb::DeleteMemoryResponse> {
        let asked = request.into_inner();
        let request = lookup::request(&asked.request_id, "DeleteMemory", &asked)?;
        Ok(Response::new(pb::DeleteMemoryResponse {
            memory: Some(self.0.delete_memory(&request, asked).await?),
        }))
    }
}
