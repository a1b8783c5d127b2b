//! The pages. Each is rendered whole on the server, from what the services say now.

mod agents;

use askama::Template;
use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use threadle_client::Problem;
use threadle_service::problems;
use tonic::Code;

use crate::Console;
use crate::error::{HttpError, status_of};
use crate::sign_in::SignInPage;

type Result<T = Response> = std::result::Result<T, HttpError>;

pub fn routes() -> Router<Console> {
    Router::new().route("/", get(agents::page))
}

pub fn render(page: &impl Template) -> Response {
    match page.render() {
        Ok(html) => Html(html).into_response(),
        Err(error) => HttpError(problems::internal(error)).into_response(),
    }
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage<'a> {
    status: StatusCode,
    problem: &'a Problem,
}

/// What a browser that asked for `uri` is shown in place of an error's JSON.
pub fn problem(problem: &Problem, uri: &Uri) -> Response {
    let status = status_of(problem.code);
    let page = match problem.code {
        Code::Unauthenticated => render(&SignInPage { next: &uri.to_string(), error: "" }),
        _ => render(&ProblemPage { status, problem }),
    };
    (status, page).into_response()
}
