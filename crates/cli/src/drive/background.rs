//! `--background`. A server keeps the run itself. Without one, a detached copy of this program
//! does: it reads its order on standard input, so no prompt shows in a process list, and answers
//! with one line once the run is stored or refused.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use anyhow::Context as _;
use serde::{Deserialize, Serialize};
use serde_json::json;
use threadle_client::{Client, Problem, pb};

use super::{Job, resumed, see_through};
use crate::context::Context;
use crate::exit::{self, Exit};
use crate::interrupt;
use crate::output::{self, text};

/// The hidden command that the child is started with.
pub const COMMAND: &str = "background-run";

#[derive(Serialize, Deserialize)]
pub enum Order {
    One(Job),
    ResumeAll(pb::ResumeThreadsRequest),
}

#[derive(Serialize, Deserialize)]
enum Receipt {
    One(Box<pb::RunResult>),
    Many(Vec<String>),
}

impl Order {
    async fn submit(self, client: &Client) -> Result<Receipt, Problem> {
        Ok(match self {
            Self::One(job) => Receipt::One(Box::new(job.submit(client).await?)),
            Self::ResumeAll(request) => Receipt::Many(client.resume_all(request).await?),
        })
    }
}

impl Receipt {
    fn thread_ids(&self) -> Vec<String> {
        match self {
            Self::One(result) => result.thread.iter().map(|thread| thread.id.clone()).collect(),
            Self::Many(ids) => ids.clone(),
        }
    }
}

/// Starts the order, and returns once it is stored.
pub async fn start(context: &Context, order: Order) -> anyhow::Result<Exit> {
    let out = context.out;
    let (receipt, pid) = match context.server() {
        Some(_) => (order.submit(context.client().await?).await?, None),
        None => hand_to_child(context, &order).map(|(receipt, pid)| (receipt, Some(pid)))?,
    };
    let mut document = match &receipt {
        Receipt::One(result) => json!(result.thread),
        Receipt::Many(ids) => json!({ "threadIds": ids }),
    };
    if let Some(pid) = pid {
        document["pid"] = pid.into();
    }
    out.result(&document, || receipt.thread_ids().join("\n"))?;
    let place = pid.map_or("on the server".to_owned(), |pid| format!("in process {pid}"));
    match receipt {
        Receipt::One(result) => {
            result.notices.iter().for_each(|notice| out.notice(notice));
            let thread = result.thread.unwrap_or_default();
            out.status(&format!("Thread {} runs {place}.", text::short(&thread.id)));
            output::thread::hint_next(out, &thread);
        }
        Receipt::Many(ids) if ids.is_empty() => out.status(&resumed(0)),
        Receipt::Many(ids) => out.status(&format!("{} The runs are {place}.", resumed(ids.len()))),
    }
    Ok(Exit::Done)
}

fn hand_to_child(context: &Context, order: &Order) -> anyhow::Result<(Receipt, u32)> {
    let order = serde_json::to_vec(order)?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(COMMAND).arg("--data").arg(&context.config.data);
    if context.globals.config.is_some() {
        command.arg("--config").arg(&context.config.file);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().context("cannot start the background process")?;
    let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let mut answer = String::new();
    { stdin }.write_all(&order).context("cannot write to the background process")?;
    BufReader::new(stdout).read_line(&mut answer)?;
    let answer: Result<Receipt, pb::Failure> = serde_json::from_str(&answer)
        .ok()
        .context("the background process ended without an answer; try without --background")?;
    Ok((answer.map_err(Problem::from)?, child.id()))
}

/// The child's whole life: it stores the order, answers, and stays while the threads run.
pub async fn serve_parent(context: &Context) -> anyhow::Result<Exit> {
    // With no terminal, neither a hangup nor the keyboard can reach it.
    rustix::process::setsid().context("cannot leave the terminal's session")?;
    let interrupted = interrupt::listen()?;
    let mut order = Vec::new();
    io::stdin().read_to_end(&mut order)?;
    let order: Order = serde_json::from_slice(&order)?;
    let submitted = async { anyhow::Ok(order.submit(context.client().await?).await?) }.await;
    let answer = submitted.as_ref().map_err(|error| pb::Failure::from(exit::problem(error)));
    // The run is stored, and goes on even if the parent has gone.
    output::print(&serde_json::to_string(&answer)?).ok();
    let ids = submitted?.thread_ids();
    see_through(context.client().await?, &ids, &interrupted).await?;
    Ok(Exit::Done)
}
