//! `threadle run`, and the arguments that it shares with the `thread` commands.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use threadle_client::pb;
use threadle_client::pb::new_thread::Workflow;

use crate::context::Context;
use crate::drive::background::{self, Order};
use crate::drive::{self, Job};
use crate::exit::Exit;
use crate::workflow_file::WorkflowFile;
use crate::{prompt, values};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    thread: NewThread,
    #[command(flatten)]
    options: RunOptions,
}

impl Run {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let request = pb::RunThreadRequest {
            thread: Some(self.thread.resolve(context)?),
            options: Some(self.options.with_agent(None)),
            ..Default::default()
        };
        self.options.carry_out(context, Job::Run(request)).await
    }
}

#[derive(Args)]
pub struct NewThread {
    /// A file, a name in a .workflows folder here or above, or an added name
    workflow: String,
    /// What the thread is to do; `-` reads standard input
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// The agent for every role, remembered by the thread: a name, PROVIDER/MODEL or `rehearsal`
    #[arg(long)]
    agent: Option<String>,
    /// Where the agents work [default: here, or the server's workspace]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// The project that `status` lists it under [default: the name of its git root]
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// A label to find the thread by; may be repeated
    #[arg(long = "label", value_name = "K=V", value_parser = values::label)]
    labels: Vec<(String, String)>,
}

impl NewThread {
    /// Reads the workflow and the prompt.
    pub fn resolve(self, context: &Context) -> anyhow::Result<pb::NewThread> {
        let workflow = match WorkflowFile::find(&self.workflow)? {
            Some(path) => Workflow::Source(WorkflowFile::read(&path, &context.config)?.source),
            None => Workflow::WorkflowName(self.workflow),
        };
        let here = context.server().is_none().then_some(Path::new("."));
        Ok(pb::NewThread {
            workflow: Some(workflow),
            prompt: prompt::read(context, self.prompt)?,
            agent: self.agent.unwrap_or_default(),
            cwd: context.directory(self.cwd.as_deref().or(here))?,
            project: self.project.unwrap_or_default(),
            labels: self.labels.into_iter().collect(),
            ..Default::default()
        })
    }
}

#[derive(Args)]
pub struct Permissions {
    /// How coding agents' requests are answered, remembered by the thread; not with --server
    #[arg(long, value_name = "RULE", value_parser = ["ask", "allow", "deny"], ignore_case = true)]
    permissions: Option<String>,
}

impl Permissions {
    pub fn rule(&self) -> String {
        self.permissions.as_deref().unwrap_or_default().to_lowercase()
    }
}

#[derive(Args)]
pub struct RunOptions {
    /// Return once the run is stored, and print the thread's id
    #[arg(long)]
    pub background: bool,
    /// Go idle when this role is next
    #[arg(long, value_name = "ROLE")]
    until: Option<String>,
    /// Suspend after this many steps [default: the config's `[limits] steps`]
    #[arg(long, value_name = "N", value_parser = values::count())]
    max_steps: Option<u32>,
    /// Suspend once the run has used this many tokens
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// Suspend after this long, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    max_time: Option<Duration>,
    #[command(flatten)]
    permissions: Permissions,
}

impl RunOptions {
    pub fn with_agent(&self, agent: Option<String>) -> pb::RunOptions {
        pb::RunOptions {
            agent: agent.unwrap_or_default(),
            until_role: self.until.clone().unwrap_or_default(),
            max_steps: self.max_steps.unwrap_or_default(),
            max_tokens: self.max_tokens.unwrap_or_default(),
            max_time: self.max_time.map(Into::into),
            permissions: self.permissions.rule(),
            ..Default::default()
        }
    }

    pub async fn carry_out(&self, context: &Context, job: Job) -> anyhow::Result<Exit> {
        if self.background {
            background::start(context, Order::One(job)).await
        } else {
            drive::foreground(context, job).await
        }
    }
}
