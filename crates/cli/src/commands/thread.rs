//! `threadle thread`: the list of its commands, and those that are a single call.

mod advance;
mod inspect;
mod list;
mod watch;

use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;
use threadle_client::pb;

use super::run::{NewThread, Permissions};
use crate::context::Context;
use crate::exit::Exit;
use crate::output::{self, Output, Spinner, text};
use crate::values;

#[derive(Subcommand)]
pub enum Command {
    /// Create a thread, run nothing, and print its id
    Start {
        #[command(flatten)]
        thread: NewThread,
        #[command(flatten)]
        permissions: Permissions,
    },
    /// Run a thread's next step, or several
    Exec(advance::Exec),
    /// Have the latest step's agent revise it
    Poke(advance::Poke),
    /// Run an idle, suspended or ended thread to its end
    Resume(advance::Resume),
    /// Leave a thread idle after its current step
    Pause(Target),
    /// Interrupt a thread's turn and leave it idle
    Stop(Target),
    /// Stop a thread for good
    Cancel(Target),
    /// Delete a thread that is not running
    Delete(Target),
    /// Wait until a thread is not running
    Join {
        #[command(flatten)]
        target: Target,
        /// Fail after this long, such as 90s or 2h
        #[arg(long, value_name = "DURATION", value_parser = values::duration)]
        timeout: Option<Duration>,
    },
    /// List threads, newest first
    List(list::List),
    /// Show where a thread stands
    Show(Target),
    /// Print a thread's task and latest steps as Markdown
    Read(inspect::Read),
    /// Show a thread's steps, and follow it while it runs
    Watch(watch::Watch),
}

#[derive(Args)]
pub struct Target {
    /// The thread's id
    pub thread: String,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let out = context.out;
        match self {
            Self::Start { thread, permissions } => start(context, thread, &permissions).await?,
            Self::Exec(command) => return command.run(context).await,
            Self::Poke(command) => return command.run(context).await,
            Self::Resume(command) => return command.run(context).await,
            Self::Pause(Target { thread }) => pause(context, &thread).await?,
            Self::Stop(Target { thread }) => {
                output::thread::report(out, &context.client().await?.stop(&thread).await?)?;
            }
            Self::Cancel(Target { thread }) => {
                output::thread::report(out, &context.client().await?.cancel(&thread).await?)?;
            }
            Self::Delete(Target { thread }) => {
                let id = context.client().await?.delete(&thread).await?;
                out.result(&json!({ "id": id }), || {
                    format!("Deleted thread {}.", text::short(&id))
                })?;
            }
            Self::Join { target, timeout } => return join(context, &target.thread, timeout).await,
            Self::List(command) => command.run(context).await?,
            Self::Show(Target { thread }) => inspect::show(context, &thread).await?,
            Self::Read(command) => command.run(context).await?,
            Self::Watch(command) => return command.run(context).await,
        }
        Ok(Exit::Done)
    }
}

async fn start(
    context: &Context,
    thread: NewThread,
    permissions: &Permissions,
) -> anyhow::Result<()> {
    let thread = pb::NewThread { permissions: permissions.rule(), ..thread.resolve(context)? };
    let request = pb::StartThreadRequest { thread: Some(thread), ..Default::default() };
    report_new(context.out, &context.client().await?.start(request).await?)
}

/// Prints only a new thread's id as the result, so that a script can capture it.
pub fn report_new(out: Output, thread: &pb::Thread) -> anyhow::Result<()> {
    out.result(thread, || thread.id.clone())?;
    out.status(&console::strip_ansi_codes(&output::thread::summary(thread)));
    output::thread::hint_next(out, thread);
    Ok(())
}

async fn pause(context: &Context, id: &str) -> anyhow::Result<()> {
    let thread = context.client().await?.pause(id).await?;
    if thread.state() != pb::ThreadState::Running {
        return output::thread::report(context.out, &thread);
    }
    let id = text::short(&thread.id);
    context.out.result(&thread, || format!("Thread {id} will be idle after its current step."))?;
    context.out.hint(&format!("wait for that with `threadle thread join {id}`"));
    Ok(())
}

async fn join(context: &Context, id: &str, timeout: Option<Duration>) -> anyhow::Result<Exit> {
    let client = context.client().await?;
    let spinner = Spinner::new(context.out);
    spinner.status(&format!("waiting for thread {}", text::short(id)));
    let thread = client.join(id, timeout).await?;
    drop(spinner);
    output::thread::report(context.out, &thread)?;
    Ok(Exit::after(&thread))
}
