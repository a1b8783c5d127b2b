//! The rights with which an agent's tools call Threadle: those of whoever made the session, less
//! the right to approve.

use std::sync::Arc;

use http::HeaderValue;
use threadle_client::Transport;
use threadle_config::Scope;
use threadle_record::chat::Rights;
use tonic::body::Body;
use tower::{ServiceExt, service_fn};

use super::{Caller, caller_with, scopes_for};

/// Marks a tool's call also where it travels under a service's own token.
const FROM_TOOL: &str = "threadle-from-tool";
const TOOL_SCOPES: [Scope; 3] = [Scope::Read, Scope::Operate, Scope::Worker];

impl Caller {
    pub fn rights(&self) -> Rights {
        let scopes = TOOL_SCOPES.iter().filter(|&&scope| self.has(scope));
        Rights {
            name: self.name.clone(),
            scopes: scopes.map(Scope::to_string).collect(),
            agents: self.agents.iter().map(ToString::to_string).collect(),
        }
    }
}

/// Limits a transport to what `maker` may do. `None` stands for the operator.
pub fn on_behalf(transport: Transport, maker: Option<&Rights>) -> Transport {
    let allowed = |scope: &Scope| maker.is_none_or(|it| it.scopes.contains(&scope.to_string()));
    let scopes: Vec<_> = TOOL_SCOPES.into_iter().filter(allowed).collect();
    let Rights { name, agents, .. } = maker.cloned().unwrap_or_default();
    let caller = caller_with(&name, &scopes, &agents);
    Transport::new(service_fn(move |mut request: http::Request<Body>| {
        let (caller, transport) = (Arc::clone(&caller), transport.clone());
        async move {
            let path = request.uri().path().trim_start_matches('/');
            let (service, method) = path.split_once('/').unwrap_or_default();
            caller.needs(scopes_for(service, method), method)?;
            request.headers_mut().insert(FROM_TOOL, HeaderValue::from_static("1"));
            request.extensions_mut().insert(caller);
            transport.oneshot(request).await
        }
    }))
}

pub fn is_from_tool<T>(request: &tonic::Request<T>) -> bool {
    request.metadata().contains_key(FROM_TOOL)
}
