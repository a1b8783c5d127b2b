//! Admits a call from the network, and ends it when its token ends.

use std::sync::{Arc, OnceLock};
use std::task::Poll;

use futures::FutureExt;
use http::header::AUTHORIZATION;
use http::{Request, Response};
use http_body::Body as _;
use threadle_client::Transport;
use threadle_client::body::adapt;
use threadle_proto::Problem;
use threadle_proto::pb::ledger_server;
use threadle_record::access::Token;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::{ServiceExt, service_fn};

use super::stored::{Pass, Passes};
use super::{Caller, Tokens, call_of, scopes_for};
use crate::{Host, Ledger, Router, changes, problems};

pub(crate) struct Guard {
    host: Host,
    router: Router,
    configured: Tokens,
    passes: Arc<Passes>,
    /// Made on first use, so a service whose tokens are all configured needs no step service.
    ledger: OnceLock<Result<Ledger, Problem>>,
}

impl Guard {
    /// Passes on the calls whose token and scope are right, each with its [`Caller`].
    pub fn around(inner: Transport, host: &Host, router: &Router, configured: Tokens) -> Transport {
        let guard = Arc::new(Self {
            host: host.clone(),
            router: router.clone(),
            configured,
            passes: Arc::default(),
            ledger: OnceLock::new(),
        });
        Transport::new(service_fn(move |request| Arc::clone(&guard).call(request, inner.clone())))
    }

    async fn call(
        self: Arc<Self>,
        mut request: Request<Body>,
        inner: Transport,
    ) -> Result<Response<Body>, Status> {
        let (service, method) = call_of(&request);
        if service == "grpc.health.v1.Health" {
            return inner.oneshot(request).await;
        }
        let (caller, pass) = self.identify(request.headers()).await?;
        caller.needs(scopes_for(service, method), method)?;
        let is_apart =
            changes::is_outside_ledger(service, method) && !self.router.forwards(service);
        request.extensions_mut().insert(caller);
        let change = is_apart.then(|| changes::made_by(&request)).flatten();
        let response = match pass {
            None => inner.oneshot(request).await?,
            Some(pass) => Box::pin(while_valid(&pass, request, inner)).await?,
        };
        if let Some(change) = change.filter(|_| changes::has_changed(&response)) {
            self.host.spawn_work(changes::record_apart(self.ledger()?.clone(), change));
        }
        Ok(response)
    }

    async fn identify(
        &self,
        headers: &http::HeaderMap,
    ) -> Result<(Arc<Caller>, Option<Pass>), Problem> {
        let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let header = header.ok_or_else(|| refusal("no token was sent"))?;
        let bearer = match header.split_once(' ') {
            Some((scheme, bearer)) if scheme.eq_ignore_ascii_case("bearer") => bearer.trim(),
            _ => return Err(not_valid()),
        };
        if let Some(caller) = self.configured.0.get(&blake3::hash(bearer.as_bytes())) {
            return Ok((Arc::clone(caller), None));
        }
        let name = Token::name_in(bearer).ok_or_else(not_valid)?;
        let pass = self.passes.get(&self.host, self.ledger()?, name, Token::hash_of(bearer));
        let pass = Box::pin(pass).await?;
        Ok((Arc::clone(&pass.caller), Some(pass)))
    }

    fn ledger(&self) -> Result<&Ledger, Problem> {
        let connect = || {
            let is_here = self.router.names().any(|name| name == ledger_server::SERVICE_NAME);
            let transport = if is_here {
                self.router.transport()
            } else {
                self.host.connect(&self.host.config.services.step).map_err(problems::internal)?
            };
            Ok(Ledger::new(&self.host, transport))
        };
        self.ledger.get_or_init(connect).as_ref().map_err(Problem::clone)
    }
}

pub(super) fn not_valid() -> Problem {
    refusal("the token is not valid")
}

fn refusal(message: &str) -> Problem {
    Problem::new(Code::Unauthenticated, "TOKEN_INVALID", message).hint(
        "send the file `token` from the server's data folder, or one from `threadle token create`, \
         as THREADLE_TOKEN or as `authorization: Bearer TOKEN`",
    )
}

/// Both directions are cut, since a handler may read its requests in a task of its own.
async fn while_valid(
    pass: &Pass,
    request: Request<Body>,
    inner: Transport,
) -> Result<Response<Body>, Status> {
    let cut = |body| {
        let mut ended = pass.ended().boxed();
        // The end comes first, because a busy stream is never pending.
        adapt(body, move |body, context| match ended.poll_unpin(context) {
            Poll::Ready(problem) => Poll::Ready(Some(Err(problem.into()))),
            Poll::Pending => body.poll_frame(context),
        })
    };
    tokio::select! {
        biased;
        problem = pass.ended() => Err(problem.into()),
        response = inner.oneshot(request.map(cut)) => Ok(response?.map(cut)),
    }
}
