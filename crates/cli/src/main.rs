//! The `threadle` command: a gRPC client that embeds the services when it is given no server.

mod args;
mod commands;
mod context;
mod drive;
mod embed;
mod exit;
mod interrupt;
mod keyboard;
mod output;
mod prompt;
mod questions;
mod trace;
mod values;
mod workflow_file;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use threadle_config::Config;
use tracing::Instrument;

use crate::args::{Cli, Command};
use crate::context::Context;
use crate::exit::Exit;
use crate::output::Output;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Through a link with a service's name this is that service, so an image needs one program.
    let called = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    match called.file_name().and_then(|name| name.to_str()) {
        Some("threadle-bus") => threadle_bus::program::main(),
        Some("threadle-console") => threadle_console::program::main(),
        Some("threadle-gateway") => threadle_gateway::program::main(),
        Some("threadle-step") => threadle_step::program::main(),
        Some("threadle-thread") => threadle_thread::program::main(),
        _ => command(),
    }
}

fn command() -> ExitCode {
    let exit = match Cli::try_parse() {
        Ok(cli) => {
            let out = Output::new(cli.globals.json);
            run(cli).unwrap_or_else(|error| exit::report(out, &error))
        }
        Err(error) => exit::report_usage(&error),
    };
    ExitCode::from(exit as u8)
}

fn run(Cli { globals, command }: Cli) -> anyhow::Result<Exit> {
    let runtime = threadle_service::runtime()?;
    let exit = runtime.block_on(async {
        let (file, data) = (globals.config.as_deref(), globals.data.as_deref());
        let config = match command {
            Command::Init(_) | Command::Schema(_) | Command::Completions(_) => {
                Config::unread(file, data)?
            }
            _ => Config::load(file, data)?,
        };
        let trace = trace::Trace::start(&config, &command, Output::new(globals.json))?;
        let context = Context::new(globals, config);
        let exit = commands::run(command, &context).instrument(trace.span()).await;
        context.finish().await;
        trace.finish().await;
        exit
    });
    // What was acknowledged is on disk, so nothing is gained by waiting for blocked tasks.
    runtime.shutdown_background();
    exit
}
