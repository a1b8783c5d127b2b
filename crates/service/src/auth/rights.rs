//! The rights with which an agent's tools call Threadle: those of whoever made the session, less
//! the right to approve.

use std::sync::Arc;

use http::HeaderValue;
use threadle_client::Transport;
use threadle_config::Scope;
use threadle_record::chat::Rights;
use tonic::body::Body;
use tower::{ServiceExt, service_fn};

use super::{Caller, call_of, caller_with, scopes_for};
use crate::changes;

/// Marks a tool's call also where it travels under a service's own token.
pub(crate) const FROM_TOOL: &str = "threadle-from-tool";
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
    let name = maker.map_or(changes::SOME_LOCAL_USER, |maker| &maker.name);
    let caller = caller_with(name, &scopes, maker.map_or(&[], |maker| &maker.agents));
    Transport::new(service_fn(move |mut request: http::Request<Body>| {
        let (caller, transport) = (Arc::clone(&caller), transport.clone());
        async move {
            let (service, method) = call_of(&request);
            caller.needs(scopes_for(service, method), method)?;
            request.headers_mut().insert(FROM_TOOL, HeaderValue::from_static("1"));
            changes::name_token(request.headers_mut(), &caller.name);
            request.extensions_mut().insert(caller);
            transport.oneshot(request).await
        }
    }))
}

pub fn is_from_tool<T>(request: &tonic::Request<T>) -> bool {
    request.metadata().contains_key(FROM_TOOL)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the service sees of a tool's call, or the reason that it was refused.
    async fn call(maker: Option<&Rights>, method: &str) -> Result<Arc<Caller>, String> {
        let service = service_fn(|request: http::Request<Body>| async move {
            assert!(request.headers().contains_key(FROM_TOOL));
            let mut response = http::Response::new(Body::empty());
            *response.extensions_mut() = request.extensions().clone();
            Ok::<_, tonic::Status>(response)
        });
        let request =
            http::Request::post(format!("/threadle.v1.{method}")).body(Body::empty()).unwrap();
        let response = on_behalf(Transport::new(service), maker).oneshot(request).await;
        let response = response.map_err(|status| threadle_proto::Problem::from(status).reason)?;
        Ok(response.extensions().get().cloned().unwrap())
    }

    #[tokio::test]
    async fn a_tool_has_its_makers_rights_and_never_the_right_to_approve() {
        let maker =
            caller_with("ci", &[Scope::Operate, Scope::Approve], &["a*".to_owned()]).rights();
        let caller = call(Some(&maker), "ThreadService/StartThread").await.unwrap();
        assert!(
            !caller.has(Scope::Approve)
                && caller.act_as("ab").is_ok()
                && caller.act_as("b").is_err()
        );
        assert_eq!(
            call(Some(&maker), "ThreadService/GetThread").await.err().unwrap(),
            "SCOPE_MISSING"
        );

        assert!(!call(None, "ThreadService/GetThread").await.unwrap().has(Scope::Approve));
        assert_eq!(call(None, "Ledger/Commit").await.err().unwrap(), "SCOPE_MISSING");
    }
}
