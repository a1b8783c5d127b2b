//! What agents ask of people, shown and answered in place.

use askama::Template;
use axum::extract::Path;
use axum::routing::post;
use axum::{Form, Router};
use futures::{StreamExt, TryStreamExt};
use threadle_client::{Client, Problem, pb};

use super::show::{self, Html};
use super::timeline::{Entry, Moment};
use super::{Result, Said, done, markdown};
use crate::Console;
use crate::caller::Caller;

/// More open questions than this are shown as these are answered.
const SHOWN: u32 = 10;

#[derive(Template)]
#[template(path = "parts/question.html")]
struct QuestionCard<'a> {
    question: &'a pb::Question,
    /// It is shown away from its thread or chat.
    needs_link: bool,
}

pub fn routes() -> Router<Console> {
    Router::new().route("/questions/{id}/answer", post(answer))
}

pub fn card(question: &pb::Question, needs_link: bool) -> Html {
    Html::of(&QuestionCard { question, needs_link })
}

/// The open questions of a thread or a chat, or of all if `asked_in` is empty, oldest first.
pub async fn open(client: &Client, asked_in: &str) -> std::result::Result<Vec<Html>, Problem> {
    let request = pb::ListQuestionsRequest {
        asked_in: asked_in.to_owned(),
        page_size: SHOWN,
        ..Default::default()
    };
    let questions: Vec<_> = client.questions(request).take(SHOWN as usize).try_collect().await?;
    Ok(questions.iter().rev().map(|question| card(question, asked_in.is_empty())).collect())
}

/// A question joins the timeline once it is settled.
pub fn moment(question: &pb::Question) -> Moment {
    match question.state() {
        pb::QuestionState::Open => Moment::Other,
        _ => Moment::Aside(Entry { at: question.asked_at, html: card(question, false) }),
    }
}

async fn answer(
    Caller { client }: Caller,
    Path(id): Path<String>,
    Form(Said { text }): Form<Said>,
) -> Result {
    client.answer(&id, &text).await?;
    Ok(done())
}
