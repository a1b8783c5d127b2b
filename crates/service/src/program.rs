//! The `main` of every service binary.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, FromArgMatches};
use threadle_config::Config;
use threadle_proto::Problem;
use tokio::runtime::Runtime;

use crate::{Host, Mode, Router, serve};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ServeOptions {
    /// The address to listen on for gRPC. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", env = "THREADLE_LISTEN")]
    pub listen: Option<SocketAddr>,
    /// Serve /metrics, /livez and /readyz at this address, over plain HTTP and with no token
    #[arg(long, value_name = "ADDR", env = "THREADLE_METRICS")]
    pub metrics: Option<SocketAddr>,
}

#[derive(clap::Parser)]
#[command(version)]
struct Arguments {
    /// The data folder
    #[arg(long, value_name = "DIR", env = "THREADLE_DATA")]
    data: Option<PathBuf>,
    /// The config file
    #[arg(long, value_name = "FILE", env = "THREADLE_CONFIG")]
    config: Option<PathBuf>,
    /// Where the step service is, in place of `[services] step`
    #[arg(long, value_name = "URL", env = "THREADLE_STEP_URL")]
    step_url: Option<String>,
    /// Where the gateway is, in place of `[services] gateway`
    #[arg(long, value_name = "URL", env = "THREADLE_GATEWAY_URL")]
    gateway_url: Option<String>,
    /// Where the message bus is, in place of `[services] bus`
    #[arg(long, value_name = "URL", env = "THREADLE_BUS_URL")]
    bus_url: Option<String>,
    /// Where the thread service is, in place of `[services] thread`
    #[arg(long, value_name = "URL", env = "THREADLE_THREAD_URL")]
    thread_url: Option<String>,
    #[command(flatten)]
    serve: ServeOptions,
}

pub fn runtime() -> io::Result<Runtime> {
    // One core is left to the store's writer, which is an OS thread of its own.
    let workers = std::thread::available_parallelism()?.get().saturating_sub(1).max(1);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(workers).max_blocking_threads(16).enable_all().build()
}

/// Reads the arguments and the config, and serves what `start` returns until a signal arrives.
pub fn run_program(
    name: &'static str,
    about: &'static str,
    port: u16,
    start: impl AsyncFnOnce(&Host) -> anyhow::Result<Router>,
) -> ExitCode {
    let matches = Arguments::command().name(name).about(about).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let run = || {
        let mut config = Config::load(arguments.config.as_deref(), arguments.data.as_deref())?;
        config.services.step = arguments.step_url.unwrap_or(config.services.step);
        config.services.gateway = arguments.gateway_url.unwrap_or(config.services.gateway);
        config.services.bus = arguments.bus_url.unwrap_or(config.services.bus);
        config.services.thread = arguments.thread_url.unwrap_or(config.services.thread);
        let address = arguments.serve.listen.unwrap_or(([127, 0, 0, 1], port).into());
        let host = Host::new(Arc::new(config), Mode::Server);
        let runtime = runtime()?;
        let served =
            runtime.block_on(serve(name, &host, address, arguments.serve.metrics, start, drop));
        runtime.shutdown_background();
        served
    };
    exit_code(run())
}

/// Prints the error that a program ended with, if any, and its hint.
pub fn exit_code(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    if let Some(problem) = error.downcast_ref::<Problem>().filter(|it| !it.hint.is_empty()) {
        eprintln!("hint: {}", problem.hint);
    }
    ExitCode::FAILURE
}
