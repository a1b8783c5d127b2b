//! Where all the work stands, with what needs a human first.

use askama::Template;
use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;
use threadle_client::pb::{self, WorkKind, WorkState};

use super::show::{self, Html};
use super::{PAGE_ROWS, Result, markdown, questions, render, status};
use crate::Console;
use crate::caller::Caller;

/// How many added workflows the form for a new thread offers.
const WORKFLOWS: usize = 200;
/// The value of each choice in the filters, and its label.
const STATES: [(&str, &str); 5] = [
    ("", "All"),
    ("blocked", "Needs you"),
    ("running", "Running"),
    ("idle", "Idle"),
    ("finished", "Finished"),
];
const KINDS: [(&str, &str); 4] =
    [("", "Any kind"), ("thread", "Threads"), ("chat", "Chats"), ("imported", "Imported")];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    search: String,
    project: String,
    state: String,
    kind: String,
    page: String,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage {
    filter: Filter,
    list: pb::ListStatusesResponse,
    questions: Vec<Html>,
    workflows: Vec<pb::Workflow>,
    agents: Vec<pb::AgentInfo>,
}

impl Filter {
    fn request(&self) -> pb::ListStatusesRequest {
        let state = WorkState::from_str_name(&format!("WORK_STATE_{}", self.state.to_uppercase()));
        let kind = WorkKind::from_str_name(&format!("WORK_KIND_{}", self.kind.to_uppercase()));
        pb::ListStatusesRequest {
            project: self.project.trim().to_owned(),
            search: self.search.trim().to_owned(),
            state: state.unwrap_or_default().into(),
            kind: kind.unwrap_or_default().into(),
            all: true,
            page_size: PAGE_ROWS,
            page_token: self.page.clone(),
        }
    }

    fn is_set(&self) -> bool {
        [&self.search, &self.project, &self.state, &self.kind].iter().any(|it| !it.is_empty())
    }

    /// The address of another page under the same filter.
    fn at(&self, page: &str) -> String {
        let Self { search, project, state, kind, .. } = self;
        let pairs = [("search", search), ("project", project), ("state", state), ("kind", kind)];
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        format!("/?{}", query.extend_pairs(pairs).append_pair("page", page).finish())
    }
}

impl OverviewPage {
    /// The rows under each heading.
    fn groups(&self) -> Vec<(&'static str, &[pb::StatusDocument])> {
        let heading = |status: &pb::StatusDocument| match status.state() {
            WorkState::Blocked => "Needs you",
            WorkState::Finished => "Finished",
            _ => "In progress",
        };
        let groups = self.list.statuses.chunk_by(|one, next| heading(one) == heading(next));
        groups.map(|rows| (heading(&rows[0]), rows)).collect()
    }
}

pub fn routes() -> Router<Console> {
    Router::new().route("/", get(page))
}

async fn page(Caller { client }: Caller, Query(filter): Query<Filter>) -> Result {
    let (list, mut questions, workflows, agents) = tokio::try_join!(
        client.status_page(filter.request()),
        questions::open(&client, ""),
        client.workflows().take(WORKFLOWS).try_collect(),
        client.agents(),
    )?;
    if filter.is_set() || !filter.page.is_empty() {
        questions.clear();
    }
    Ok(render(&OverviewPage { filter, list, questions, workflows, agents }))
}
