//! The process that services run in: its config, its tasks and the two stages of its shutdown.
//!
//! Correctness never depends on a clean stop. Work that outlasts the grace period is dropped, and
//! whoever claims it next finds it as a crash would have left it.

use std::sync::Arc;

use threadle_client::{Endpoint, Identity, Transport};
use threadle_config::Config;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::changes::{self, Call};
use crate::server::read;
use crate::{Budget, auth, telemetry};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// One CLI command, which runs only what it was asked to and trusts its caller.
    Command,
    /// A server, which also takes over the work that was submitted to any server.
    Server,
}

#[derive(Clone)]
pub struct Host {
    pub config: Arc<Config>,
    pub mode: Mode,
    /// Cancelled first: take no new work, and hand over what can be.
    pub draining: CancellationToken,
    /// Cancelled last: every task and stream ends.
    pub stopped: CancellationToken,
    /// The threads and the chats' turns that this process is advancing.
    pub runs: Budget,
    /// The bytes of their prompts, which outlive the calls that brought them.
    pub prompts: Budget,
    /// The bytes of the answers and events that callers have yet to read.
    pub unread: Budget,
    /// Whether this process reaches the ledger, or its own database, as far as it knows.
    pub(crate) contact: watch::Sender<bool>,
    work: TaskTracker,
}

impl Host {
    pub fn new(config: Arc<Config>, mode: Mode) -> Self {
        let stopped = CancellationToken::new();
        let (runs, work) = (Budget::new("runs", config.limits.runs), TaskTracker::new());
        let prompts = Budget::new("run_bytes", config.limits.run_bytes);
        let unread = Budget::new("request_bytes", config.limits.request_bytes);
        let contact = watch::Sender::new(true);
        Self {
            config,
            mode,
            draining: stopped.child_token(),
            stopped,
            runs,
            prompts,
            unread,
            contact,
            work,
        }
    }

    /// Spawns work that shutdown waits for, in the current span and call.
    pub fn spawn_work<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.work.spawn(changes::within(Call::current(), work.in_current_span()))
    }

    /// Spawns a task that is dropped when the process stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(task));
    }

    /// Lets work finish for up to the grace period, then stops everything.
    pub async fn shut_down(&self) {
        self.draining.cancel();
        self.work.close();
        if tokio::time::timeout(self.config.server.grace, self.work.wait()).await.is_err() {
            tracing::warn!("the grace period is over, with {} tasks unfinished", self.work.len());
        }
        self.stopped.cancel();
    }

    /// A connection to a service in another process, with the services' own token.
    pub fn connect(&self, url: &str) -> anyhow::Result<Transport> {
        let token = auth::service_token(&self.config)?;
        dial(&self.config, url, Some(token)).map(changes::passed_on)
    }

    /// A connection that passes calls on with their callers' tokens.
    pub fn forward(&self, url: &str) -> anyhow::Result<Transport> {
        dial(&self.config, url, None)
    }
}

/// A traced connection, with the certificates that the environment names, or else `[services]`.
pub fn dial(config: &Config, url: &str, token: Option<String>) -> anyhow::Result<Transport> {
    let mut endpoint = Endpoint { token, ..Endpoint::discover(url.to_owned(), None)? };
    if let (None, Some(ca)) = (&endpoint.ca, &config.services.ca) {
        endpoint.ca = Some(read(ca)?);
    }
    let identity = match (Endpoint::identity_from_env()?, &config.services.identity) {
        (None, Some((cert, key))) => Some(Identity::from_pem(read(cert)?, read(key)?)),
        (identity, _) => identity,
    };
    Ok(telemetry::traced(endpoint.connect_as(identity)?))
}
