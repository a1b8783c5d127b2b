//! The page that a browser gets without a token, and the one-time link that hands it one.
//!
//! There is no cookie, since a browser sends a host's cookies to all of its ports. The page's script
//! keeps the token in the origin's own storage, and asks again with it for the page that was wanted.

use std::time::{Duration, Instant};

use askama::Template;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::Response;
use axum::routing::get;
use axum::{Form, Router};
use parking_lot::Mutex;
use serde::Deserialize;
use threadle_client::Problem;
use tonic::Code;
use uuid::Uuid;

use crate::error::HttpError;
use crate::{Console, pages};

/// The link may lie unused in a terminal's history or a log.
const LINK_LIFE: Duration = Duration::from_secs(60 * 60);
const FORM_BYTES: usize = 1024;

/// The link that this process printed, until it is used.
#[derive(Default)]
pub struct Link(Mutex<Option<Issued>>);

struct Issued {
    /// Hashes are compared in constant time.
    code: blake3::Hash,
    token: String,
    expires: Instant,
}

impl Link {
    /// Returns the link's path.
    pub fn issue(&self, token: String) -> String {
        let code = Uuid::new_v4().simple().to_string();
        let expires = Instant::now() + LINK_LIFE;
        *self.0.lock() = Some(Issued { code: blake3::hash(code.as_bytes()), token, expires });
        format!("/sign-in?code={code}")
    }

    fn redeem(&self, code: &str, now: Instant) -> Option<String> {
        let code = blake3::hash(code.as_bytes());
        Some(self.0.lock().take_if(|link| link.code == code && now < link.expires)?.token)
    }
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage;

#[derive(Deserialize)]
struct Offer {
    code: String,
}

pub fn routes() -> Router<Console> {
    Router::new()
        .route("/sign-in", get(async || page()).post(redeem))
        .layer(DefaultBodyLimit::max(FORM_BYTES))
}

pub fn page() -> Response {
    pages::render(&SignInPage)
}

async fn redeem(
    State(console): State<Console>,
    Form(Offer { code }): Form<Offer>,
) -> Result<String, HttpError> {
    let message = "this link has been used, or has expired";
    let token = console.link.redeem(&code, Instant::now());
    Ok(token.ok_or_else(|| Problem::new(Code::Unauthenticated, "TOKEN_INVALID", message))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_works_once_and_not_for_ever_and_a_wrong_code_does_not_spend_it() {
        let link = Link::default();
        let path = link.issue("secret".to_owned());
        let (code, now) = (path.rsplit('=').next().unwrap(), Instant::now());
        assert_eq!(link.redeem("wrong", now), None);
        assert_eq!(link.redeem(code, now + LINK_LIFE), None);
        assert_eq!(link.redeem(code, now).unwrap(), "secret");
        assert_eq!(link.redeem(code, now), None);
    }
}
