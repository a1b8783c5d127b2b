//! What every command works with: the config, the output, and a client that connects on first use.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use threadle_client::{Client, Endpoint, Problem};
use threadle_config::Config;
use tokio::sync::OnceCell;
use tonic::Code;

use crate::args::Globals;
use crate::embed::Embedded;
use crate::output::Output;

/// How long a server that refuses connections gets to come up, and a silent one to answer.
const STARTING: Duration = Duration::from_secs(1);
const SILENT: Duration = Duration::from_secs(4);

pub struct Context {
    pub globals: Globals,
    pub config: Arc<Config>,
    pub out: Output,
    connection: OnceCell<(Client, Option<Embedded>)>,
}

impl Context {
    pub fn new(globals: Globals, config: Config) -> Self {
        let out = Output::new(globals.json);
        Self { globals, config: Arc::new(config), out, connection: OnceCell::new() }
    }

    /// The server to use, or `None` to run the services in this process.
    pub fn server(&self) -> Option<&str> {
        self.globals.server.as_deref().filter(|url| !url.is_empty())
    }

    pub async fn client(&self) -> anyhow::Result<&Client> {
        let connect = async || match self.server() {
            Some(url) => anyhow::Ok((self.reach(url).await?, None)),
            None => {
                let embedded = Embedded::start(Arc::clone(&self.config), self.out).await?;
                Ok((Client::new(embedded.transport()), Some(embedded)))
            }
        };
        Ok(&self.connection.get_or_try_init(connect).await?.0)
    }

    /// The working directory to send. A server's folders are not ours, so it gets `cwd` as typed.
    pub fn directory(&self, cwd: Option<&Path>) -> anyhow::Result<String> {
        let path = match (cwd, self.server()) {
            (None, _) => PathBuf::new(),
            (Some(cwd), Some(_)) => cwd.to_owned(),
            (Some(cwd), None) => {
                std::path::absolute(cwd).context("cannot find the current directory")?
            }
        };
        let text = path.into_os_string().into_string();
        text.map_err(|path| anyhow!("the name of the directory {path:?} is not UTF-8"))
    }

    /// Lets embedded services deliver what they still owe.
    pub async fn finish(self) {
        if let Some((_, Some(embedded))) = self.connection.into_inner() {
            embedded.finish().await;
        }
    }

    /// Checks that the server is there, since later calls would wait a minute for it to return.
    async fn reach(&self, url: &str) -> anyhow::Result<Client> {
        let token = Endpoint::discover(url.to_owned(), Some(&self.config.data))?.token;
        let client = Client::new(threadle_service::dial(&self.config, url, token)?);
        let hasty = client.clone().with_patience(STARTING);
        let cause = match tokio::time::timeout(SILENT, hasty.ping()).await {
            Err(_) => "it does not answer".to_owned(),
            Ok(Err(problem)) if problem.is_transient() => problem.message,
            Ok(_) => return Ok(client),
        };
        let message = format!("cannot reach the server at {url}: {cause}");
        let hint = "check that `threadle serve` is running there; one with TLS needs https:// and \
                    a certificate that the system or THREADLE_CA trusts, and one with mutual TLS \
                    needs THREADLE_CERT and THREADLE_KEY";
        Err(Problem::new(Code::Unavailable, "SERVER_UNREACHABLE", message).hint(hint).into())
    }
}
