//! One module for each group of commands, which owns its arguments and what they do.

pub mod agent;
pub mod bus;
pub mod plan;
pub mod run;
pub mod step;
pub mod store;
pub mod thread;
pub mod workflow;

use threadle_config::Config;

use crate::args::Command;
use crate::context::Context;
use crate::embed;
use crate::exit::Exit;

pub async fn run(command: Command, context: &Context) -> anyhow::Result<Exit> {
    match command {
        Command::Run(command) => command.run(context).await,
        Command::Workflow(command) => command.run(context).await,
        Command::Thread(command) => command.run(context).await,
        Command::Step(command) => command.run(context).await,
        Command::Plan(command) => command.run(context).await,
        Command::Agent(command) => command.run(context).await,
        Command::Bus(command) => command.run(context).await,
        Command::Store(command) => command.run(context).await,
        Command::Serve(options) => {
            embed::serve(Config::clone(&context.config), options).await.map(|()| Exit::Done)
        }
        Command::Background => crate::drive::background::serve_parent(context).await,
    }
}
