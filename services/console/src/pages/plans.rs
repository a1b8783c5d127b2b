//! The list of plans, and a plan as a graph with its bids and reflections.

mod graph;

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query};
use axum::routing::{get, post};
use threadle_client::pb::{self, PlanState};

use self::graph::Graph;
use super::show::{self, Html};
use super::{PAGE_ROWS, Paging, Result, done, markdown, questions, render};
use crate::Console;
use crate::caller::Caller;

/// Of more tasks than this, those that failed or are running are listed first.
const TASK_ROWS: usize = 100;

#[derive(Template)]
#[template(path = "plans.html")]
struct PlansPage {
    plans: Vec<pb::Plan>,
    page: String,
    next_page: String,
}

#[derive(Template)]
#[template(path = "plan.html")]
struct PlanPage<'a> {
    plan: &'a pb::Plan,
    graph: Graph,
    rows: Vec<&'a pb::PlanTask>,
    unlisted: usize,
    negotiated: Vec<&'a pb::PlanTask>,
    /// The revision that waits for approval.
    question: Option<Html>,
}

impl PlanPage<'_> {
    fn is(&self, state: PlanState) -> bool {
        self.plan.state() == state
    }
}

pub fn routes() -> Router<Console> {
    Router::new()
        .route("/plans", get(list))
        .route("/plans/{id}", get(page))
        .route("/plans/{id}/resume", post(resume))
        .route("/plans/{id}/cancel", post(cancel))
}

async fn list(Caller { client }: Caller, Query(Paging { page }): Query<Paging>) -> Result {
    let request = pb::ListPlansRequest { page_size: PAGE_ROWS, page_token: page.clone() };
    let pb::ListPlansResponse { plans, next_page_token: next_page } =
        client.plan_service().list_plans(request).await?.into_inner();
    Ok(render(&PlansPage { plans, page, next_page }))
}

async fn page(Caller { client }: Caller, Path(id): Path<String>) -> Result {
    let plan = &client.plan(&id).await?;
    let question = match plan.reflections.last().filter(|it| !it.question_id.is_empty()) {
        Some(it) => Some(questions::card(&client.question(&it.question_id).await?, false)),
        None => None,
    };
    let mut rows: Vec<_> = plan.tasks.iter().chain(&plan.helpers).collect();
    let unlisted = rows.len().saturating_sub(TASK_ROWS);
    if unlisted > 0 {
        rows.sort_by_key(|task| graph::urgency(task.state()));
        rows.truncate(TASK_ROWS);
    }
    let negotiated = plan.tasks.iter().filter(|it| !it.bids.is_empty()).take(TASK_ROWS).collect();
    Ok(render(&PlanPage {
        plan,
        graph: Graph::of(&plan.tasks),
        rows,
        unlisted,
        negotiated,
        question,
    }))
}

async fn resume(Caller { client }: Caller, Path(id): Path<String>) -> Result {
    client.resume_plan(&id).await?;
    Ok(done())
}

async fn cancel(Caller { client }: Caller, Path(id): Path<String>) -> Result {
    client.cancel_plan(&id).await?;
    Ok(done())
}
