//! Whoever sent a request, as a client with their rights and no others.

use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::Request;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use threadle_client::{Client, Problem, Transport, pb};
use tonic::Code;
use tower::ServiceExt;

use crate::Console;
use crate::error::HttpError;

/// Long enough for a service to restart, and short enough that a person gets an answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// Exists only for a token that the services accept. They check its scopes on each call.
#[derive(Clone)]
pub struct Caller {
    pub client: Client,
}

impl FromRequestParts<Console> for Caller {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self, HttpError> {
        let mut header = parts.headers.get(AUTHORIZATION).cloned().ok_or_else(|| {
            Problem::new(Code::Unauthenticated, "TOKEN_INVALID", "no token was sent").hint(
                "send the file `token` from the server's data folder as `Authorization: Bearer TOKEN`",
            )
        })?;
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
