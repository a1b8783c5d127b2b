//! `threadle chat`: a conversation on a terminal, through a pipe, or of one turn.

mod conversation;
mod input;
mod reminders;
mod turn;

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use conversation::Conversation;
use input::Input;
pub use reminders::Reminders;
use threadle_client::pb;

use super::session;
use crate::context::Context;
use crate::exit::Exit;
use crate::keyboard::Keyboard;
use crate::output::{self, text};
use crate::{prompt, questions, values};

/// How many messages remind a person where a session left off.
const RECAP: u32 = 2;

#[derive(Args)]
pub struct Chat {
    /// Take one turn with this message and exit; `-` reads standard input
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Go on with this session instead of starting one
    #[arg(long, value_name = "ID", conflicts_with_all = ["agent", "cwd", "project", "ttl", "metadata"])]
    session: Option<String>,
    /// An agent's name, or PROVIDER/MODEL [default: the config's `default_agent`]
    #[arg(long)]
    agent: Option<String>,
    /// Where the agent works [default: here, or the server's workspace]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// The project that `status` lists it under [default: the name of its git root]
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Close the session after this long [default: the config's `[session] ttl`]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    ttl: Option<Duration>,
    /// Metadata to find the session by; may be repeated
    #[arg(long, value_name = "K=V", value_parser = values::label)]
    metadata: Vec<(String, String)>,
}

impl Chat {
    pub async fn run(mut self, context: &Context) -> anyhow::Result<Exit> {
        let first = self.prompt.take().map(|text| prompt::read(context, text)).transpose()?;
        let is_resumed = self.session.is_some();
        let session = self.open(context).await?;
        let exit = converse(context, &session, first, is_resumed, None).await?;
        session::hint_chat(context.out, &session.id);
        Ok(exit)
    }

    async fn open(self, context: &Context) -> anyhow::Result<pb::Session> {
        let client = context.client().await?;
        if let Some(id) = &self.session {
            return Ok(client.session(id).await?);
        }
        let request = pb::CreateSessionRequest {
            agent: self.agent.unwrap_or_default(),
            metadata: self.metadata.into_iter().collect(),
            project: self.project.unwrap_or_default(),
            ttl: self.ttl.map(Into::into),
            cwd: context.directory(self.cwd.as_deref())?,
            ..Default::default()
        };
        Ok(client.create_session(request).await?)
    }
}

/// Talks in a session until the input ends, or for the one turn of a `first` message.
pub async fn converse(
    context: &Context,
    session: &pb::Session,
    first: Option<String>,
    is_resumed: bool,
    reminders: Option<&mut Reminders>,
) -> anyhow::Result<Exit> {
    let (client, out) = (context.client().await?, context.out);
    let input = match (Keyboard::open(out), &first) {
        (Some(keyboard), _) => Input::Terminal(keyboard),
        (None, None) => Input::pipe(context.config.limits.text_bytes),
        (None, Some(_)) => Input::Closed,
    };
    if input.is_terminal() && first.is_none() {
        if is_resumed {
            let recap = session::messages(client, session.id.clone(), Some(RECAP)).await?;
            output::print(&(session::transcript(&recap) + "\n"))?;
        }
        let id = text::short(&session.id);
        out.status(&format!("Session {id} with {}. /help lists the commands.", session.agent));
    }

    let mut conversation = Conversation::new(client, out, session.id.clone(), input, first);
    conversation.reminders = reminders;
    if session.busy {
        let open = questions::open_in(client, session.id.clone()).await?;
        open.iter().for_each(|question| conversation.questions.update(question));
    }
    conversation.run().await
}
