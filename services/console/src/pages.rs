//! The pages. Each is rendered whole on the server, from what the services say now; a page in a
//! browser stays live by fetching itself again.
//!
//! A form's POST is answered with nothing ([`done`]), with the page to go to ([`created`]), or with
//! a stream of [`updates`].

mod agents;
mod btw;
mod bus;
mod chat;
mod chats;
mod diff;
mod markdown;
mod overview;
mod plans;
mod questions;
mod show;
mod status;
mod step;
mod supervisor;
mod thread;
mod timeline;
mod transcript;
mod updates;

use askama::Template;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde::Deserialize;
use threadle_client::Problem;

use self::show::Html;
use crate::Console;
use crate::error::{HttpError, status_of};

type Result<T = Response> = std::result::Result<T, HttpError>;

/// The rows of a list on one page.
const PAGE_ROWS: u32 = 50;

/// Which page of a list is wanted. Empty stands for the first.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Paging {
    page: String,
}

/// A form with one field of free text.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Said {
    text: String,
}

pub fn routes() -> Router<Console> {
    Router::new()
        .merge(overview::routes())
        .merge(thread::routes())
        .merge(step::routes())
        .merge(chats::routes())
        .merge(chat::routes())
        .merge(supervisor::routes())
        .merge(status::routes())
        .merge(btw::routes())
        .merge(questions::routes())
        .merge(plans::routes())
        .merge(bus::routes())
        .merge(agents::routes())
}

pub fn render(page: &impl Template) -> Response {
    axum::response::Html(Html::of(page).0).into_response()
}

fn done() -> Response {
    StatusCode::NO_CONTENT.into_response()
}

/// `notices` are shown on the page at `path`.
fn created(path: String, notices: Vec<String>) -> Response {
    (StatusCode::CREATED, [(LOCATION, path)], Json(notices)).into_response()
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage<'a> {
    status: StatusCode,
    problem: &'a Problem,
}

/// What a browser is shown in place of an error's JSON.
pub fn problem(problem: &Problem) -> Response {
    let status = status_of(problem.code);
    (status, render(&ProblemPage { status, problem })).into_response()
}
