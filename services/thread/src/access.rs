//! `TokenService`. Tokens are kept here, and every service checks them in the ledger itself.

mod changes;
mod rules;
mod tokens;
mod workers;

use threadle_proto::pb;
use threadle_proto::pb::step_service_client::StepServiceClient;
use threadle_proto::pb::token_service_server::{TokenService, TokenServiceServer};
use threadle_service::auth::Caller;
use threadle_service::{Host, Ledger, Mode, Router, Transport, roomy};
use tonic::{Request, Response, Status};

struct Access {
    host: Host,
    ledger: Ledger,
    steps: StepServiceClient<Transport>,
}

type Answer<T> = Result<Response<T>, Status>;

/// A server also begins to forget old changes.
pub fn router(host: &Host, ledger: &Ledger, step: Transport) -> Router {
    if host.mode == Mode::Server {
        host.spawn(changes::keep_forgetting(ledger.patient(), host.config.server.keep_changes));
    }
    let steps = roomy!(StepServiceClient::new(step));
    let access = Access { host: host.clone(), ledger: ledger.clone(), steps };
    Router::default().with(TokenServiceServer::new(access))
}

#[tonic::async_trait]
impl TokenService for Access {
    async fn create_token(
        &self,
        request: Request<pb::CreateTokenRequest>,
    ) -> Answer<pb::CreateTokenResponse> {
        let caller = Caller::of(&request);
        let (token, bearer) = self.create(caller.as_deref(), request.into_inner()).await?;
        Ok(Response::new(pb::CreateTokenResponse { token: Some(token), bearer }))
    }

    async fn list_tokens(
        &self,
        request: Request<pb::ListTokensRequest>,
    ) -> Answer<pb::ListTokensResponse> {
        Ok(Response::new(self.list(request.into_inner()).await?))
    }

    async fn rotate_token(
        &self,
        request: Request<pb::RotateTokenRequest>,
    ) -> Answer<pb::RotateTokenResponse> {
        let caller = Caller::of(&request);
        let (token, bearer) = self.rotate(caller.as_deref(), request.into_inner()).await?;
        Ok(Response::new(pb::RotateTokenResponse { token: Some(token), bearer }))
    }

    async fn revoke_token(
        &self,
        request: Request<pb::RevokeTokenRequest>,
    ) -> Answer<pb::RevokeTokenResponse> {
        let token = self.revoke(Caller::of(&request).as_deref(), &request.get_ref().name).await?;
        Ok(Response::new(pb::RevokeTokenResponse { token: Some(token) }))
    }

    async fn list_changes(
        &self,
        request: Request<pb::ListChangesRequest>,
    ) -> Answer<pb::ListChangesResponse> {
        Ok(Response::new(changes::list(self, request.into_inner()).await?))
    }
}
