//! What every request passes: no other site can call the console through a browser, directly or by
//! pointing its name at this machine, and no page runs or loads anything from elsewhere.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use threadle_client::Problem;
use tonic::Code;

use crate::error::HttpError;
use crate::{Console, pages, sign_in};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // With `no-referrer`, a browser would send our own forms with the origin `null`.
    (header::REFERRER_POLICY, "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn guard(State(console): State<Console>, request: Request, next: Next) -> Response {
    let accept = text(request.headers(), header::ACCEPT);
    let wants_page = accept.is_some_and(|it| it.contains("text/html"));
    let has_token = request.headers().contains_key(header::AUTHORIZATION);
    let mut response = match check(request.headers(), &console.host.config.console.hosts) {
        Err(problem) => HttpError(problem).into_response(),
        Ok(()) => {
            let mut response = next.run(request).await;
            match response.extensions_mut().remove::<Problem>().filter(|_| wants_page) {
                Some(problem) if problem.code != Code::Unauthenticated => pages::problem(&problem),
                Some(_) if !has_token => (response.status(), sign_in::page()).into_response(),
                _ => response,
            }
        }
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn authority(headers: &HeaderMap) -> Option<Authority> {
    text(headers, header::HOST).filter(|host| !host.contains('@'))?.parse().ok()
}

fn check(headers: &HeaderMap, hosts: &[String]) -> Result<(), Problem> {
    let is_listed = |name: &str| hosts.iter().any(|host| host.eq_ignore_ascii_case(name));
    let is_ours = |authority: &Authority| {
        let name = authority.host();
        is_listed(name)
            || name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    };
    let Some(host) = authority(headers).filter(is_ours) else {
        let message = "the console does not answer to this host name";
        return Err(Problem::new(Code::PermissionDenied, "HOST_NOT_ALLOWED", message)
            .hint("add the name to `[console] hosts` in the config"));
    };
    // A browser names the origin of every form, script request that writes, and WebSocket.
    let Some(origin) = text(headers, header::ORIGIN) else { return Ok(()) };
    let is_same = match origin.split_once("://") {
        // A proxy in front may have put its own name for us in Host.
        Some(("https", site)) if is_listed(site) => true,
        Some(("http" | "https", site)) => site.eq_ignore_ascii_case(host.as_str()),
        _ => false,
    };
    let message = "the request came from a page of another site";
    is_same
        .then_some(())
        .ok_or_else(|| Problem::new(Code::PermissionDenied, "ORIGIN_NOT_ALLOWED", message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(host: &str, origin: Option<&str>) -> Option<String> {
        let mut headers = HeaderMap::new();
        headers.insert(header::HOST, host.parse().unwrap());
        headers.extend(origin.map(|origin| (header::ORIGIN, origin.parse().unwrap())));
        check(&headers, &["team.example".to_owned()]).err().map(|problem| problem.reason)
    }

    #[test]
    fn only_names_that_nobody_else_controls_are_answered() {
        for host in ["localhost:7461", "127.0.0.1", "[::1]:7461", "192.0.2.1:80", "Team.Example"] {
            assert_eq!(refusal(host, None), None, "{host}");
        }
        for host in ["other.example", "localhost.example", "127.0.0.1.example", "a@localhost", ""] {
            assert_eq!(refusal(host, None).unwrap(), "HOST_NOT_ALLOWED", "{host}");
        }
    }

    #[test]
    fn another_port_on_the_same_machine_is_another_site() {
        for origin in ["http://localhost:7461", "https://team.example"] {
            assert_eq!(refusal("localhost:7461", Some(origin)), None, "{origin}");
        }
        let others =
            ["http://localhost:3000", "http://localhost", "null", "", "https://team.example:8443"];
        for origin in others {
            assert_eq!(refusal("localhost:7461", Some(origin)).unwrap(), "ORIGIN_NOT_ALLOWED");
        }
    }
}
