//! `threadle btw`. Only the answer goes to standard output, as it is written.

use anyhow::Context as _;
use clap::Args;
use futures::TryStreamExt;
use threadle_client::BtwEvents;
use threadle_client::pb::{BtwKind, activity, btw_update};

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
        let events = client.btw(&self.target, text, kind).await?;
        match interrupt::listen()?.run_until_cancelled(show(out, events)).await {
            Some(shown) => shown.map(|()| Exit::Done),
            None => Ok(Exit::Interrupted),
        }
    }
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
