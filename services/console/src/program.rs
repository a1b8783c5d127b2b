//! The program `threadle-console`, which runs this service apart from the others.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use threadle_config::Config;
use threadle_service::telemetry::Telemetry;
use threadle_service::{Host, Mode};
use tokio::signal::unix::{SignalKind, signal};

use crate::{HttpOptions, Listener};

const NAME: &str = "threadle-console";

#[derive(Parser)]
#[command(name = NAME, version, about = env!("CARGO_PKG_DESCRIPTION"))]
#[command(mut_arg("http", |http| http.visible_alias("listen")))]
struct Arguments {
    /// The data folder, whose token the sign-in link grants
    #[arg(long, value_name = "DIR", env = "THREADLE_DATA")]
    data: Option<PathBuf>,
    /// The config file
    #[arg(long, value_name = "FILE", env = "THREADLE_CONFIG")]
    config: Option<PathBuf>,
    /// Where the thread service is, in place of `[services] thread`
    #[arg(long, value_name = "URL", env = "THREADLE_THREAD_URL")]
    thread_url: Option<String>,
    #[command(flatten)]
    options: HttpOptions,
}

/// Serves until a signal arrives, and returns the code to exit with.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let runtime = threadle_service::runtime().map_err(anyhow::Error::from);
    threadle_service::exit_code(runtime.and_then(|runtime| runtime.block_on(run(arguments))))
}

async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let config = Config::load(arguments.config.as_deref(), arguments.data.as_deref())?;
    let url = arguments.thread_url.unwrap_or_else(|| config.services.thread.clone());
    let listener = Listener::bind(&config, &arguments.options)?;
    let host = Host::new(Arc::new(config), Mode::Server);
    let telemetry = Telemetry::start(NAME, &host.config)?;
    let services = host.forward(&url)?;
    let _ = writeln!(std::io::stdout(), "{NAME} is listening on {}", listener.address());
    listener.serve(&host, services, &url);

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tokio::select! {
        () = host.shut_down() => {}
        _ = interrupt.recv() => {}
    }
    telemetry.flush().await;
    Ok(())
}
