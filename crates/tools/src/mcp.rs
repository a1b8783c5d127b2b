//! The tools of an MCP server.
//!
//! A server is started when it is first needed and shared by every turn in this process. One that
//! died or fell idle is started again by the next call. A call is never sent twice.

mod connection;
mod convert;

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use connection::{Connection, Listener};
use threadle_config::McpServer;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::{Context, Output, Spec, Tool, parse_arguments};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum McpError {
    #[error("cannot use the MCP server {server}: {cause}")]
    Unavailable { server: String, cause: String },
    #[error(
        "`approve` or `harmless` names {server}.{tool}, but that MCP server's tools are: {known}"
    )]
    NoSuchTool { server: String, tool: String, known: String },
}

pub struct Server {
    config: Arc<McpServer>,
    running: Mutex<Option<Running>>,
    /// It outlasts the connection, so that listing wakes no idle server.
    listed: Mutex<Option<Vec<rmcp::model::Tool>>>,
    listener: Listener,
}

struct Running {
    connection: Weak<Connection>,
    /// Holds the connection until it falls idle.
    _keeper: AbortOnDropHandle<()>,
}

pub struct Served {
    /// What the server calls it.
    pub own_name: String,
    spec: Spec,
    server: Arc<Server>,
}

impl Running {
    fn live(running: &Option<Self>) -> Option<Arc<Connection>> {
        running.as_ref()?.connection.upgrade().filter(|connection| connection.is_alive())
    }
}

impl Server {
    pub fn new(config: Arc<McpServer>) -> Self {
        Self {
            config,
            running: Mutex::default(),
            listed: Mutex::default(),
            listener: Listener::default(),
        }
    }

    pub async fn tools(self: &Arc<Self>) -> Result<Vec<Served>, McpError> {
        let mut listed = self.listed.lock().await;
        let is_running = Running::live(&*self.running.lock().await).is_some();
        if listed.is_none() || (is_running && self.listener.take_change()) {
            *listed = None;
            let connection = self.connection().await?;
            // Whatever has changed until now is in the list that follows.
            self.listener.take_change();
            *listed = Some(connection.tools().await.map_err(|cause| self.unavailable(cause))?);
        }
        let served = listed.iter().flatten().map(|tool| Served {
            own_name: tool.name.to_string(),
            spec: convert::spec(&self.config.name, tool),
            server: Arc::clone(self),
        });
        Ok(served.collect())
    }

    async fn connection(&self) -> Result<Arc<Connection>, McpError> {
        let mut running = self.running.lock().await;
        if let Some(connection) = Running::live(&running) {
            return Ok(connection);
        }
        *running = None;
        // Boxed, since it is large and would otherwise be part of every caller's future.
        let opened = Box::pin(Connection::open(&self.config, &self.listener)).await;
        let connection = Arc::new(opened.map_err(|cause| self.unavailable(cause))?);
        // It may have been upgraded since it last ran.
        self.listener.note_change();
        let keeper = tokio::spawn(Arc::clone(&connection).keep(self.config.idle_timeout));
        let _keeper = AbortOnDropHandle::new(keeper);
        *running = Some(Running { connection: Arc::downgrade(&connection), _keeper });
        Ok(connection)
    }

    fn unavailable(&self, cause: String) -> McpError {
        McpError::Unavailable { server: self.config.name.clone(), cause }
    }
}

impl Served {
    async fn run(&self, arguments: &str) -> Result<String, String> {
        let arguments = parse_arguments(arguments)?;
        let connection = self.server.connection().await.map_err(|error| error.to_string())?;
        let config = &self.server.config;
        let result = connection.call(&self.own_name, arguments, config.timeout).await;
        convert::result(result.map_err(|cause| format!("the MCP server {}: {cause}", config.name))?)
    }
}

#[async_trait]
impl Tool for Served {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    async fn call(&self, arguments: &str, _: Context<'_>) -> Output {
        self.run(arguments).await.into()
    }
}
