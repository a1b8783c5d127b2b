//! The commands that run a thread that exists: `exec`, `poke` and `resume`.

use clap::Args;
use threadle_client::pb;

use super::Target;
use super::list::Filter;
use crate::commands::run::RunOptions;
use crate::context::Context;
use crate::drive::background::{self, Order};
use crate::drive::{self, Job};
use crate::exit::Exit;
use crate::{prompt, values};

#[derive(Args)]
pub struct Exec {
    #[command(flatten)]
    target: Target,
    /// How many steps to run [default: 1, or as many as --until takes]
    #[arg(short, long, value_name = "N", value_parser = values::count())]
    count: Option<u32>,
    /// The agent for every role, for this run only
    #[arg(long)]
    agent: Option<String>,
    #[command(flatten)]
    options: RunOptions,
}

impl Exec {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let request = pb::ExecuteThreadRequest {
            thread_id: self.target.thread,
            count: self.count.unwrap_or_default(),
            options: Some(self.options.with_agent(self.agent)),
            ..Default::default()
        };
        self.options.carry_out(context, Job::Execute(request)).await
    }
}

#[derive(Args)]
pub struct Poke {
    #[command(flatten)]
    target: Target,
    /// What to change; `-` reads standard input
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// Who revises the step [default: the agent that made it]
    #[arg(long)]
    agent: Option<String>,
    /// Poke only if this step is still the latest
    #[arg(long, value_name = "STEP", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    if_head: Option<String>,
}

impl Poke {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let agent = self.agent.unwrap_or_default();
        let request = pb::PokeThreadRequest {
            thread_id: self.target.thread,
            prompt: prompt::read(context, self.prompt)?,
            if_head: self.if_head.unwrap_or_default(),
            options: Some(pb::RunOptions { agent, ..Default::default() }),
            ..Default::default()
        };
        drive::foreground(context, Job::Poke(request)).await
    }
}

#[derive(Args)]
pub struct Resume {
    /// The thread's id
    #[arg(required_unless_present = "all", conflicts_with_all = ["all", "Filter"])]
    thread: Option<String>,
    /// Extra text for the role that runs next; `-` reads standard input
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Give that role a new session, in place of continuing its old one
    #[arg(long)]
    fresh_session: bool,
    /// The agent for every role, for this run only
    #[arg(long)]
    agent: Option<String>,
    #[command(flatten)]
    options: RunOptions,
    /// Resume every suspended thread that matches the filters; with --server, do not wait for them
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Resume {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let prompt = prompt::read(context, self.prompt.unwrap_or_default())?;
        let options = Some(self.options.with_agent(self.agent));
        let (request_id, fresh_session) = (String::new(), self.fresh_session);
        if let Some(thread_id) = self.thread {
            let request =
                pb::ResumeThreadRequest { request_id, thread_id, prompt, fresh_session, options };
            return self.options.carry_out(context, Job::Resume(request)).await;
        }
        let filter = Some(self.filter.into());
        let request =
            pb::ResumeThreadsRequest { request_id, filter, prompt, options, fresh_session };
        if self.options.background || context.server().is_some() {
            background::start(context, Order::ResumeAll(request)).await
        } else {
            drive::resume_all(context, request).await
        }
    }
}
