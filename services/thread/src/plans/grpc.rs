//! `PlanService`: each handler reads its request, makes one call and converts the answer.

use std::sync::Arc;

use futures::TryStreamExt;
use threadle_proto::pb;
use threadle_service::{Replies, lookup, replies};
use tonic::{Request, Response, Status};

use super::Plans;

pub(super) struct Service(pub Arc<Plans>);

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl pb::plan_service_server::PlanService for Service {
    type WatchPlanStream = Replies<pb::WatchPlanResponse>;

    async fn start_plan(
        &self,
        request: Request<pb::StartPlanRequest>,
    ) -> Answer<pb::StartPlanResponse> {
        let request = request.into_inner();
        let asked = lookup::request(&request.request_id, "StartPlan", &request)?;
        Ok(Response::new(pb::StartPlanResponse { plan: Some(self.0.start(asked, request).await?) }))
    }

    async fn resume_plan(
        &self,
        request: Request<pb::ResumePlanRequest>,
    ) -> Answer<pb::ResumePlanResponse> {
        let request = request.into_inner();
        let asked = lookup::request(&request.request_id, "ResumePlan", &request)?;
        let plan = self.0.resume(&asked, &request.plan_id).await?;
        Ok(Response::new(pb::ResumePlanResponse { plan: Some(plan) }))
    }

    async fn cancel_plan(
        &self,
        request: Request<pb::CancelPlanRequest>,
    ) -> Answer<pb::CancelPlanResponse> {
        let plan = self.0.cancel(&request.get_ref().plan_id).await?;
        Ok(Response::new(pb::CancelPlanResponse { plan: Some(plan) }))
    }

    async fn delete_plan(
        &self,
        request: Request<pb::DeletePlanRequest>,
    ) -> Answer<pb::DeletePlanResponse> {
        let request = request.into_inner();
        let asked = lookup::request(&request.request_id, "DeletePlan", &request)?;
        let id = self.0.delete(&asked, &request.plan_id).await?;
        Ok(Response::new(pb::DeletePlanResponse { id }))
    }

    async fn get_plan(&self, request: Request<pb::GetPlanRequest>) -> Answer<pb::GetPlanResponse> {
        let plan = self.0.get(&request.get_ref().plan_id).await?;
        Ok(Response::new(pb::GetPlanResponse { plan: Some(plan) }))
    }

    async fn list_plans(
        &self,
        request: Request<pb::ListPlansRequest>,
    ) -> Answer<pb::ListPlansResponse> {
        Ok(Response::new(self.0.list(request.into_inner()).await?))
    }

    async fn watch_plan(
        &self,
        request: Request<pb::WatchPlanRequest>,
    ) -> Answer<Self::WatchPlanStream> {
        let events = Arc::clone(&self.0).watch(request.into_inner()).await?;
        Ok(replies(events.map_ok(|event| pb::WatchPlanResponse { event: Some(event) })))
    }
}
