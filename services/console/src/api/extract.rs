//! Reads the parts of a request, and refuses a wrong one in the same JSON as every other error.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use threadle_client::Problem;
use threadle_service::problems::invalid;
use tonic::Code;

use crate::Console;
use crate::error::HttpError;

pub const REQUEST_ID: &str = "Idempotency-Key";

/// The session that the path names.
pub struct Id(pub String);

/// Empty if the caller chose none.
pub struct RequestId(pub String);

/// The query.
pub struct Parameters<T>(pub T);

/// A JSON object, whatever its content type says. No body stands for an empty one.
pub struct Body<T>(pub T);

impl FromRequestParts<Console> for Id {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self, HttpError> {
        let path = Path::from_request_parts(parts, console).await;
        Ok(Self(path.map_err(|wrong| invalid(wrong.body_text()))?.0))
    }
}

impl FromRequestParts<Console> for RequestId {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, _: &Console) -> Result<Self, HttpError> {
        let id = parts.headers.get(REQUEST_ID).map_or(Ok(""), |id| id.to_str());
        Ok(Self(id.map_err(|_| invalid(format_args!("{REQUEST_ID} must be ASCII")))?.to_owned()))
    }
}

impl<T: DeserializeOwned> FromRequestParts<Console> for Parameters<T> {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, _: &Console) -> Result<Self, HttpError> {
        Ok(Self(Query::try_from_uri(&parts.uri).map_err(|wrong| invalid(wrong.body_text()))?.0))
    }
}

impl<T: DeserializeOwned> FromRequest<Console> for Body<T> {
    type Rejection = Response;

    async fn from_request(request: Request, console: &Console) -> Result<Self, Response> {
        let problem = match Bytes::from_request(request, console).await {
            Ok(bytes) => match object(&bytes) {
                Ok(body) => return Ok(Self(body)),
                Err(problem) => problem,
            },
            Err(wrong) if wrong.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                let limit = console.body_bytes();
                let message = format!("the body is over the limit of {limit} bytes");
                Problem::new(Code::InvalidArgument, "TEXT_TOO_LARGE", message)
            }
            Err(wrong) => invalid(wrong.body_text()),
        };
        Err(HttpError(problem).into_response())
    }
}

pub fn object<T: DeserializeOwned>(json: &[u8]) -> Result<T, Problem> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    // Serde would also fill a struct from an array.
    let json = match json.trim_ascii_start().first() {
        None => b"{}",
        Some(b'{') => json,
        Some(_) => return Err(invalid("expected a JSON object, in UTF-8")),
    };
    serde_json::from_slice(json)
        .map_err(|error| invalid(format_args!("the JSON is wrong: {error}")))
}
