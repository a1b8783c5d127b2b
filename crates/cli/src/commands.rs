//! One module for each group of commands, which owns its arguments and what they do.

pub mod agent;
pub mod btw;
pub mod bus;
pub mod changes;
pub mod chat;
pub mod doctor;
pub mod import;
pub mod mcp;
pub mod plan;
pub mod question;
pub mod run;
pub mod session;
pub mod setup;
pub mod status;
pub mod step;
pub mod store;
pub mod supervise;
pub mod takeover;
pub mod thread;
pub mod token;
pub mod workflow;

use futures::{StreamExt, TryStreamExt};
use threadle_client::{Pages, Problem};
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
        Command::Chat(command) => command.run(context).await,
        Command::Btw(command) => command.run(context).await,
        Command::Status(command) => command.run(context).await,
        Command::Supervise(command) => command.run(context).await,
        Command::Takeover(command) => command.run(context).await,
        Command::Session(command) => command.run(context).await,
        Command::Import(command) => command.run(context).await,
        Command::Question(command) => command.run(context).await,
        Command::Agent(command) => command.run(context).await,
        Command::Bus(command) => command.run(context).await,
        Command::Mcp(command) => command.run(context).await,
        Command::Store(command) => command.run(context).await,
        Command::Init(command) => command.run(context),
        Command::Doctor => doctor::run(context).await,
        Command::Schema(command) => command.run(),
        Command::Completions(command) => command.run(),
        Command::Token(command) => command.run(context).await,
        Command::Changes(command) => command.run(context).await,
        Command::Serve { grpc, http } => {
            embed::serve(Config::clone(&context.config), grpc, http).await.map(|()| Exit::Done)
        }
        Command::Background => crate::drive::background::serve_parent(context).await,
    }
}

/// The first `limit` items of a list, and whether it has more.
async fn first<T>(list: Pages<'_, T>, limit: u32) -> Result<(Vec<T>, bool), Problem> {
    let mut items: Vec<_> = list.take(limit as usize + 1).try_collect().await?;
    let more = items.len() > limit as usize;
    items.truncate(limit as usize);
    Ok((items, more))
}
