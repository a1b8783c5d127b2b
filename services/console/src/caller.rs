//! Whoever sent a request, as a client with their rights and no others.

use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Request};
use threadle_client::{Client, Problem, Transport, pb};
use tonic::Code;
use tower::ServiceExt;

use crate::error::HttpError;
use crate::{Console, sign_in};

/// Long enough for a service to restart, and short enough that a person gets an answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// Exists only for a token that the services accept. They check its scopes on each call.
#[derive(Clone)]
pub struct Caller {
    pub client: Client,
}

impl Caller {
    /// Takes the token from `Authorization: Bearer`, or else from the cookie.
    pub async fn from_headers(console: &Console, headers: &HeaderMap) -> Result<Self, Problem> {
        if let Some(header) = headers.get(AUTHORIZATION) {
            return Self::with_header(console, header.clone()).await;
        }
        let token = sign_in::token_in_cookie(headers).ok_or_else(|| {
            Problem::new(Code::Unauthenticated, "TOKEN_INVALID", "no token was sent").hint(
                "send the file `token` from the server's data folder as `Authorization: Bearer TOKEN`",
            )
        })?;
        Self::with_token(console, &token).await
    }

    pub async fn with_token(console: &Console, token: &str) -> Result<Self, Problem> {
        let header = HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| {
            Problem::new(Code::Unauthenticated, "TOKEN_INVALID", "the token is not valid")
        })?;
        Self::with_header(console, header).await
    }

    async fn with_header(console: &Console, mut header: HeaderValue) -> Result<Self, Problem> {
        header.set_sensitive(true);
        let transport = console.services.clone().map_request(move |mut request: Request<_>| {
            request.headers_mut().insert(AUTHORIZATION, header.clone());
            request
        });
        let client = Client::new(Transport::new(transport)).with_patience(PATIENCE);
        // Asked now, so that no body is read and no socket upgraded for a stranger. A token that
        // may not read is still a token.
        let probe = pb::ListWorkflowsRequest { page_size: 1, ..Default::default() };
        match client.thread_service().list_workflows(probe).await {
            Err(status) if status.code() != Code::PermissionDenied => Err(status.into()),
            _ => Ok(Self { client }),
        }
    }
}

impl FromRequestParts<Console> for Caller {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self, HttpError> {
        Ok(Self::from_headers(console, &parts.headers).await?)
    }
}
