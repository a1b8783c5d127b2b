//! Tokens, and the changes that they made. Secrets are made here, so that a retry has the same.

use futures::StreamExt;
use threadle_proto::{Problem, pb};
use uuid::Uuid;

use crate::Pages;
use crate::client::{Client, call, fill_request_id, required};
use crate::reads::pages;

/// Makes a token's secret of 244 random bits, unless the caller chose one.
pub fn fill_secret(secret: &mut String) {
    if secret.is_empty() {
        *secret = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    }
}

impl Client {
    pub async fn create_token(
        &self,
        mut request: pb::CreateTokenRequest,
    ) -> Result<pb::CreateTokenResponse, Problem> {
        fill_request_id(&mut request.request_id);
        fill_secret(&mut request.secret);
        call!(self.token_service().create_token(request))
    }

    pub async fn rotate_token(
        &self,
        mut request: pb::RotateTokenRequest,
    ) -> Result<pb::RotateTokenResponse, Problem> {
        fill_request_id(&mut request.request_id);
        fill_secret(&mut request.secret);
        call!(self.token_service().rotate_token(request))
    }

    pub async fn revoke_token(&self, name: &str) -> Result<pb::Token, Problem> {
        let mut request = pb::RevokeTokenRequest { name: name.into(), ..Default::default() };
        fill_request_id(&mut request.request_id);
        required(call!(self.token_service().revoke_token(request))?.token)
    }

    /// The stored tokens, by name.
    pub fn tokens(&self) -> Pages<'_, pb::Token> {
        pages!(self.token_service().list_tokens(pb::ListTokensRequest::default()).tokens)
    }

    /// Which token made which change, newest first.
    pub fn changes(&self, request: pb::ListChangesRequest) -> Pages<'_, pb::Change> {
        pages!(self.token_service().list_changes(request).changes)
    }
}
