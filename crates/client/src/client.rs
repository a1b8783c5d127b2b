//! The handle that every call goes through, and the retry that all of them share.

use std::sync::Arc;
use std::time::Duration;

use threadle_proto::pb::agent_gateway_client::AgentGatewayClient;
use threadle_proto::pb::message_bus_client::MessageBusClient;
use threadle_proto::pb::plan_service_client::PlanServiceClient;
use threadle_proto::pb::session_service_client::SessionServiceClient;
use threadle_proto::pb::status_service_client::StatusServiceClient;
use threadle_proto::pb::step_service_client::StepServiceClient;
use threadle_proto::pb::thread_service_client::ThreadServiceClient;
use threadle_proto::pb::token_service_client::TokenServiceClient;
use threadle_proto::{MAX_MESSAGE_BYTES, Problem};
use tonic::{Response, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::backoff::Backoff;
use crate::bus::{Pipeline, pipeline};
use crate::{Endpoint, Transport};

/// A connection to Threadle. Clones share it.
///
/// A method that changes state fills in an empty `request_id`. Every method sends the same
/// request again while the server is unavailable, so a call whose answer was lost acts once.
#[derive(Clone)]
pub struct Client {
    transport: Transport,
    patience: Duration,
    pub(crate) pipeline: Arc<Pipeline>,
}

impl Client {
    pub fn new(transport: Transport) -> Self {
        let pipeline = Arc::new(pipeline(message_bus(transport.clone())));
        Self { transport, patience: Duration::from_secs(60), pipeline }
    }

    /// Sends nothing yet: the connection is made on first use, and again whenever it is lost.
    pub fn connect(endpoint: Endpoint) -> Result<Self, Problem> {
        endpoint.connect().map(Self::new)
    }

    /// Connects to [`Endpoint::from_env`], as [`Endpoint::identity_from_env`].
    pub fn from_env() -> Result<Self, Problem> {
        Endpoint::from_env()?.connect_as(Endpoint::identity_from_env()?).map(Self::new)
    }

    /// Sets how long a call keeps trying an unavailable server. The default is a minute.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// The generated client, which neither retries nor fills in request ids.
    pub fn thread_service(&self) -> ThreadServiceClient<Transport> {
        ThreadServiceClient::new(self.transport.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// The generated client, which neither retries nor fills in request ids.
    pub fn plan_service(&self) -> PlanServiceClient<Transport> {
        PlanServiceClient::new(self.transport.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// The generated client, which does not retry.
    pub fn step_service(&self) -> StepServiceClient<Transport> {
        StepServiceClient::new(self.transport.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// The generated client, which neither retries nor fills in request ids.
    pub fn session_service(&self) -> SessionServiceClient<Transport> {
        SessionServiceClient::new(self.transport.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// The generated client, which neither retries nor fills in request ids.
    pub fn status_service(&self) -> StatusServiceClient<Transport> {
        StatusServiceClient::new(self.transport.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// The generated client, which does not retry.
    pub fn gateway(&self) -> AgentGatewayClient<Transport> {
        AgentGatewayClient::new(self.transport.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// The generated client, which does not retry.
    pub fn message_bus(&self) -> MessageBusClient<Transport> {
        message_bus(self.transport.clone())
    }

    /// The generated client, which neither retries nor fills in request ids and secrets.
    pub fn token_service(&self) -> TokenServiceClient<Transport> {
        TokenServiceClient::new(self.transport.clone())
    }

    /// Succeeds if the server answers a health check. The token is not checked.
    pub async fn ping(&self) -> Result<(), Problem> {
        let check = || async {
            HealthClient::new(self.transport.clone()).check(HealthCheckRequest::default()).await
        };
        self.retry(check).await.map(drop)
    }

    pub(crate) fn backoff(&self) -> Backoff {
        Backoff::new(self.patience)
    }

    pub(crate) async fn retry<T, F>(&self, send: impl Fn() -> F) -> Result<T, Problem>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut backoff = self.backoff();
        loop {
            match send().await {
                Ok(response) => return Ok(response.into_inner()),
                Err(status) => backoff.wait_after(status.into()).await?,
            }
        }
    }
}

fn message_bus(transport: Transport) -> MessageBusClient<Transport> {
    MessageBusClient::new(transport).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

/// Gives a request an id of its own, unless the caller chose one.
pub(crate) fn fill_request_id(request_id: &mut String) {
    if request_id.is_empty() {
        *request_id = uuid::Uuid::now_v7().to_string();
    }
}

/// Unwraps a field that the contract says is always set.
pub(crate) fn required<T>(field: Option<T>) -> Result<T, Problem> {
    field
        .ok_or_else(|| Problem::new(tonic::Code::Internal, "", "the server's answer is incomplete"))
}

/// Makes a unary call with retries: `call!(client.thread_service().get_thread(request))`.
macro_rules! call {
    ($client:ident.$service:ident().$method:ident($request:expr)) => {{
        let request = $request;
        $client.retry(|| async { $client.$service().$method(Clone::clone(&request)).await }).await
    }};
}
pub(crate) use call;
