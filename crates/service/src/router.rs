//! Sends each call to the service that its path names, in this process or in another.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use http::{Request, Response};
use threadle_client::Transport;
use tokio::sync::watch;
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;
use tower::{Service, ServiceExt, service_fn};

use crate::changes::{self, Call};
use crate::telemetry;

#[derive(Clone, Default)]
pub struct Router {
    services: HashMap<&'static str, Transport>,
    /// The services that are in other processes.
    forwarded: HashSet<&'static str>,
    /// A service that has no entry is always ready.
    pub(crate) readiness: HashMap<&'static str, watch::Receiver<bool>>,
}

impl Router {
    #[must_use]
    pub fn with<S>(mut self, server: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
        S: NamedService + Clone + Send + Sync + 'static,
        S::Future: Send,
    {
        self.services.insert(S::NAME, Transport::new(server.map_err(|never| match never {})));
        self
    }

    /// Forwards a service's calls to another process.
    #[must_use]
    pub fn with_transport(mut self, service: &'static str, transport: Transport) -> Self {
        self.services.insert(service, transport);
        self.forwarded.insert(service);
        self
    }

    /// Makes a service's health follow `ready`.
    #[must_use]
    pub fn with_readiness(mut self, service: &'static str, ready: watch::Receiver<bool>) -> Self {
        self.readiness.insert(service, ready);
        self
    }

    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        self.services.extend(other.services);
        self.forwarded.extend(other.forwarded);
        self.readiness.extend(other.readiness);
        self
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.services.keys().copied()
    }

    pub(crate) fn forwards(&self, service: &str) -> bool {
        self.forwarded.contains(service)
    }

    /// A transport to a router that does not exist yet, for services that call each other both
    /// ways. Calls fail as unavailable until the function has been given that router.
    pub fn ahead() -> (Transport, impl FnOnce(&Self)) {
        let later = Arc::new(OnceLock::<Transport>::new());
        let found = Arc::clone(&later);
        let transport = Transport::new(service_fn(move |request| {
            let service = found.get().cloned().ok_or_else(|| Status::unavailable("it is starting"));
            async move { service?.oneshot(request).await }
        }));
        (transport, move |router: &Self| _ = later.set(router.transport()))
    }

    /// Wires clients straight to the services, with no token and no network.
    pub fn transport(&self) -> Transport {
        let services = Arc::new(self.services.clone());
        telemetry::spanned(Transport::new(service_fn(move |request: Request<Body>| {
            let name = request.uri().path().split('/').nth(1).unwrap_or_default();
            let unknown = || Status::unimplemented(format!("this server has no service {name}"));
            let service = services.get(name).cloned().ok_or_else(unknown);
            // A service that calls another in this process has no token, and stays in its own call.
            let call = Call::of(&request).or_else(Call::current);
            changes::within(call, async move { service?.oneshot(request).await })
        })))
    }
}
