//! What carries calls to a service: a network connection, or the service itself in this process.

use std::time::Duration;

use http::header::{AUTHORIZATION, HeaderValue};
use http::{Request, Response};
use threadle_proto::Problem;
use tonic::Code;
use tonic::body::Body;
use tonic::transport::{Certificate, Channel, ClientTlsConfig};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

/// Any generated client can be built on this.
pub type Transport = BoxCloneSyncService<Request<Body>, Response<Body>, tonic::Status>;

/// Where a server listens, and how to prove who is calling.
#[derive(Clone, Default)]
pub struct Endpoint {
    /// `http://HOST:PORT`, `https://HOST:PORT`, or `HOST:PORT` for the first.
    pub url: String,
    pub token: Option<String>,
    /// A PEM certificate to trust, in place of the system's.
    pub ca: Option<Vec<u8>>,
}

impl Endpoint {
    /// The connection is made on first use, and again whenever it is lost.
    pub fn connect(&self) -> Result<Transport, Problem> {
        let channel = self.channel().map_err(|error| {
            let message = format!("cannot use {:?} as a server's address: {error}", self.url);
            Problem::new(Code::InvalidArgument, "INVALID_REQUEST", message)
        })?;
        let bearer = self.token.as_deref().map(bearer).transpose()?;
        let service = channel.map_err(|error| tonic::Status::from_error(error.into()));
        Ok(Transport::new(service.map_request(move |mut request: Request<Body>| {
            if let Some(bearer) = &bearer {
                request.headers_mut().insert(AUTHORIZATION, bearer.clone());
            }
            request
        })))
    }

    fn channel(&self) -> Result<Channel, BoxError> {
        let scheme = if self.url.contains("://") { "" } else { "http://" };
        let mut endpoint = Channel::from_shared(format!("{scheme}{}", self.url))?
            .connect_timeout(Duration::from_secs(5))
            .http2_keep_alive_interval(Duration::from_secs(10))
            .keep_alive_timeout(Duration::from_secs(20));
        if endpoint.uri().scheme_str() == Some("https") {
            endpoint = endpoint.tls_config(match &self.ca {
                Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
                None => ClientTlsConfig::new().with_native_roots(),
            })?;
        }
        Ok(endpoint.connect_lazy())
    }
}

fn bearer(token: &str) -> Result<HeaderValue, Problem> {
    let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| {
        Problem::new(Code::InvalidArgument, "INVALID_REQUEST", "the token has control characters")
    })?;
    value.set_sensitive(true);
    Ok(value)
}
