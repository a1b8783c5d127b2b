//! `threadle takeover`: a handoff card, and a chat or a thread that starts from it.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use threadle_client::pb::{self, take_over_request::Workflow};

use super::session;
use crate::context::Context;
use crate::exit::Exit;
use crate::output::status::cost;
use crate::output::{Spinner, text};
use crate::prompt;
use crate::workflow_file::WorkflowFile;

#[derive(Args)]
pub struct Takeover {
    /// A thread or a session, which is left as it is
    id: String,
    /// Instructions to add to the card; `-` reads standard input
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Make an idle thread of this workflow, in place of a chat
    #[arg(long)]
    workflow: Option<String>,
    /// Who goes on: an agent's name, or PROVIDER/MODEL [default: the same agent, or the config's]
    #[arg(long)]
    agent: Option<String>,
    /// Where it works [default: where the original does, if that is on this device]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
}

impl Takeover {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let resolve = |name: String| match WorkflowFile::find(&name)? {
            Some(path) => {
                anyhow::Ok(Workflow::Source(WorkflowFile::read(&path, &context.config)?.source))
            }
            None => Ok(Workflow::WorkflowName(name)),
        };
        let request = pb::TakeOverRequest {
            id: self.id,
            workflow: self.workflow.map(resolve).transpose()?,
            agent: self.agent.unwrap_or_default(),
            cwd: context.directory(self.cwd.as_deref())?,
            prompt: prompt::read(context, self.prompt.unwrap_or_default())?,
            ..Default::default()
        };
        let (client, out) = (context.client().await?, context.out);
        let spinner = Spinner::new(out);
        let pb::TakeOverResponse { card, usage, notices } = client.take_over(request).await?;
        drop(spinner);
        let card = card.unwrap_or_default();
        let mut shown = json!(card);
        shown["cost"] = json!(usage);
        out.result(&shown, || text::escaped(&card.text))?;
        notices.iter().for_each(|notice| out.notice(notice));
        out.status(&cost(usage));
        match text::short(&card.thread_id) {
            "" => session::hint_chat(out, &card.session_id),
            id => out.hint(&format!("run it with `threadle thread resume {id}`")),
        }
        Ok(Exit::Done)
    }
}
