//! Plans: graphs of tasks, each of which runs as a thread.

use futures::{StreamExt, TryStreamExt};
use threadle_proto::pb::plan_event::Kind;
use threadle_proto::{Problem, pb};

use crate::client::{Client, call, fill_request_id, required};
use crate::events::Place;
use crate::reads::pages;
use crate::{Events, Pages};

/// A plan's events. Dropping them does not stop the plan.
pub type PlanEvents = Events<pb::PlanEvent>;

impl PlanEvents {
    /// Skips to the plan as it is once it has stopped running.
    pub async fn result(mut self) -> Result<pb::Plan, Problem> {
        loop {
            if let Some(Kind::Result(plan)) = required(self.try_next().await?)?.kind {
                return Ok(plan);
            }
        }
    }
}

fn place(event: &pb::PlanEvent) -> Place {
    match event.kind {
        Some(Kind::Heartbeat(_)) | None => Place::Heartbeat,
        Some(Kind::Result(_)) => Place::Last,
        Some(_) => Place::At(event.cursor),
    }
}

impl Client {
    /// Creates a plan from a file or a goal and sets it running, without waiting.
    pub async fn start_plan(&self, mut request: pb::StartPlanRequest) -> Result<pb::Plan, Problem> {
        fill_request_id(&mut request.request_id);
        required(call!(self.plan_service().start_plan(request))?.plan)
    }

    /// Sets a failed or idle plan running, without waiting.
    pub async fn resume_plan(&self, plan_id: &str) -> Result<pb::Plan, Problem> {
        let mut request = pb::ResumePlanRequest { plan_id: plan_id.into(), ..Default::default() };
        fill_request_id(&mut request.request_id);
        required(call!(self.plan_service().resume_plan(request))?.plan)
    }

    /// Stops a plan and its tasks for good.
    pub async fn cancel_plan(&self, plan_id: &str) -> Result<pb::Plan, Problem> {
        let mut request = pb::CancelPlanRequest { plan_id: plan_id.into(), ..Default::default() };
        fill_request_id(&mut request.request_id);
        required(call!(self.plan_service().cancel_plan(request))?.plan)
    }

    pub async fn plan(&self, plan_id: &str) -> Result<pb::Plan, Problem> {
        let request = pb::GetPlanRequest { plan_id: plan_id.into() };
        required(call!(self.plan_service().get_plan(request))?.plan)
    }

    /// Every plan, newest first, without its tasks.
    pub fn plans(&self) -> Pages<'_, pb::Plan> {
        pages!(self.plan_service().list_plans(pb::ListPlansRequest::default()).plans)
    }

    /// Follows a plan from a cursor until it is not running.
    pub fn watch_plan(&self, request: pb::WatchPlanRequest) -> PlanEvents {
        let open = move |client: Client, seen: u64| {
            let cursor = request.cursor.max(seen);
            let request = pb::WatchPlanRequest { cursor, ..request.clone() };
            async move { client.plan_service().watch_plan(request).await }
        };
        self.reconnecting(open, |response| response.event.unwrap_or_default(), place)
    }

    /// Waits until a plan is not running.
    pub async fn join_plan(&self, plan_id: &str) -> Result<pb::Plan, Problem> {
        let request =
            pb::WatchPlanRequest { plan_id: plan_id.into(), cursor: 0, result_only: true };
        self.watch_plan(request).result().await
    }
}
