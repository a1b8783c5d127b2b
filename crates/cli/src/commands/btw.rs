//! `threadle btw`. Only the answer goes to standard output, as it is written.

use anyhow::Context as _;
use clap::Args;
use futures::TryStreamExt;
use threadle_client::pb::{self, BtwKind, activity, btw_update};
use threadle_client::{BtwEvents, Client, Problem};
use tonic::Code;

use crate::context::Context;
use crate::exit::Exit;
use crate::output::{Draft, Output};
use crate::{interrupt, prompt};

#[derive(Args)]
pub struct Btw {
    /// The id of a thread or a session
    #[arg(value_name = "THREAD|SESSION")]
    target: String,
    /// A question, or something that the agent should know; `-` reads standard input
    text: String,
    /// It is a question: answer it on the side, and tell the agent nothing
    #[arg(long, conflicts_with = "note")]
    ask: bool,
    /// It is a note: give it to the agent as it stands, which needs no model
    #[arg(long)]
    note: bool,
}

impl Btw {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let text = prompt::read(context, self.text)?;
        let kind = match (self.ask, self.note) {
            (true, _) => BtwKind::Question,
            (_, true) => BtwKind::Info,
            _ => BtwKind::Unspecified,
        };
        let (client, out) = (context.client().await?, context.out);
        let events = send(client, &self.target, text, kind.into()).await?;
        match interrupt::listen()?.run_until_cancelled(show(out, events)).await {
            Some(shown) => shown.map(|()| Exit::Done),
            None => Ok(Exit::Interrupted),
        }
    }
}

async fn send(client: &Client, id: &str, text: String, kind: i32) -> Result<BtwEvents, Problem> {
    let (thread, session) = tokio::join!(client.thread(id), client.session(id));
    let request_id = String::new();
    match (found(thread)?, found(session)?) {
        (Some(pb::Thread { id: thread_id, .. }), None) => {
            Ok(client.btw_thread(pb::BtwThreadRequest { request_id, thread_id, text, kind }))
        }
        (None, Some(pb::Session { id: session_id, .. })) => {
            Ok(client.btw_session(pb::BtwSessionRequest { request_id, session_id, text, kind }))
        }
        (Some(thread), Some(session)) => {
            let message = format!("{id} could be thread {} or session {}", thread.id, session.id);
            Err(Problem::new(Code::InvalidArgument, "ID_AMBIGUOUS", message)
                .hint("give more of the id"))
        }
        (None, None) => {
            let message = format!("there is no thread or session {id}");
            let hint = "see `threadle thread list` and `threadle session list`";
            Err(Problem::new(Code::NotFound, "THREAD_NOT_FOUND", message).hint(hint))
        }
    }
}

fn found<T>(result: Result<T, Problem>) -> Result<Option<T>, Problem> {
    result.map(Some).or_else(|it| if it.code == Code::NotFound { Ok(None) } else { Err(it) })
}

pub async fn show(out: Output, mut events: BtwEvents) -> anyhow::Result<()> {
    let mut draft = Draft::new(out, "btw");
    let exchange = loop {
        match events.try_next().await?.context("the answer never came")?.kind {
            Some(btw_update::Kind::Text(piece)) => draft.act(&activity::Kind::Text(piece))?,
            Some(btw_update::Kind::Done(exchange)) => break exchange,
            None => {}
        }
    };
    draft.complete(&exchange.answer)?;
    if !exchange.note.is_empty() && exchange.note.trim() != exchange.text.trim() {
        out.status(&format!("The note: {}", exchange.note));
    }
    if out.is_json() { out.json_line(&exchange) } else { Ok(()) }
}
