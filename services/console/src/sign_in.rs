//! Signs a browser in, by a pasted token or by the one-time link.
//!
//! The cookie holds the token itself. So it works on any replica, and ends when the token does.

use std::time::{Duration, Instant};

use askama::Template;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::header::{COOKIE, ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use cookie::{Cookie, SameSite};
use data_encoding::BASE64URL_NOPAD;
use parking_lot::Mutex;
use serde::Deserialize;
use uuid::Uuid;

use crate::caller::Caller;
use crate::error::status_of;
use crate::{Console, guard, pages};

/// The link may lie unused in a terminal's history or a log.
const LINK_LIFE: Duration = Duration::from_secs(60 * 60);
const COOKIE_DAYS: i64 = 30;
const FORM_BYTES: usize = 16 * 1024;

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
pub struct SignInPage<'a> {
    /// Where to go afterwards.
    pub next: &'a str,
    pub error: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Credentials {
    code: String,
    token: String,
    next: String,
}

pub fn routes() -> Router<Console> {
    Router::new()
        .route("/sign-in", get(by_link).post(by_token))
        .route("/sign-out", post(sign_out))
        .layer(DefaultBodyLimit::max(FORM_BYTES))
}

async fn by_link(
    State(console): State<Console>,
    headers: HeaderMap,
    Query(Credentials { code, .. }): Query<Credentials>,
) -> Response {
    if code.is_empty() {
        return pages::render(&SignInPage { next: "/", error: "" });
    }
    if let Some(token) = console.link.redeem(&code, Instant::now()) {
        return admit(&console, &headers, &token, "/");
    }
    if Caller::from_headers(&console, &headers).await.is_ok() {
        return Redirect::to("/").into_response();
    }
    let page = SignInPage { next: "/", error: "this link has been used, or has expired" };
    (StatusCode::UNAUTHORIZED, pages::render(&page)).into_response()
}

async fn by_token(
    State(console): State<Console>,
    headers: HeaderMap,
    Form(Credentials { token, next, .. }): Form<Credentials>,
) -> Response {
    let next = if is_own_path(&next) { &next } else { "/" };
    match Caller::with_token(&console, &token).await {
        Ok(_) => admit(&console, &headers, &token, next),
        Err(problem) => {
            let page = SignInPage { next, error: &problem.message };
            (status_of(problem.code), pages::render(&page)).into_response()
        }
    }
}

async fn sign_out(headers: HeaderMap) -> Response {
    let cookie = Cookie::build(cookie_name(&headers)).path("/").removal();
    ([(SET_COOKIE, cookie.to_string())], Redirect::to("/sign-in")).into_response()
}

fn admit(console: &Console, headers: &HeaderMap, token: &str, next: &str) -> Response {
    let is_secure = console.host.config.server.tls.is_some()
        || guard::text(headers, ORIGIN).is_some_and(|origin| origin.starts_with("https:"));
    let value = BASE64URL_NOPAD.encode(token.trim().as_bytes());
    let cookie = Cookie::build((cookie_name(headers), value))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(is_secure)
        .max_age(cookie::time::Duration::days(COOKIE_DAYS));
    ([(SET_COOKIE, cookie.to_string())], Redirect::to(next)).into_response()
}

/// A browser shares cookies between a host's ports, where two consoles would sign each other out.
fn cookie_name(headers: &HeaderMap) -> String {
    let port = guard::authority(headers).and_then(|host| host.port_u16());
    port.map_or_else(|| "threadle".to_owned(), |port| format!("threadle-{port}"))
}

pub fn token_in_cookie(headers: &HeaderMap) -> Option<String> {
    let name = cookie_name(headers);
    // Other programs on this host may have set cookies that are not ASCII.
    let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let cookie = lines.flat_map(Cookie::split_parse).flatten().find(|it| it.name() == name)?;
    String::from_utf8(BASE64URL_NOPAD.decode(cookie.value().as_bytes()).ok()?).ok()
}

/// A browser reads `//host` and `/\host` as another site, and skips tabs and line ends.
fn is_own_path(path: &str) -> bool {
    path.starts_with('/')
        && !path.starts_with("//")
        && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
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

    #[test]
    fn signing_in_leads_to_no_other_site() {
        assert!(is_own_path("/threads/A?before=1"));
        for path in ["//other.example", "/\\other.example", "/\t/other.example", "https://a", ""] {
            assert!(!is_own_path(path), "{path}");
        }
    }
}
