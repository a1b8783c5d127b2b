//! `threadle thread watch`. Leaving it does nothing to the thread.

use clap::Args;
use threadle_client::pb::{self, thread_event};

use super::Target;
use crate::context::Context;
use crate::drive::Live;
use crate::exit::Exit;
use crate::{interrupt, output};

#[derive(Args)]
pub struct Watch {
    #[command(flatten)]
    target: Target,
    /// Keep watching through later runs, until the thread is cancelled or deleted
    #[arg(short, long)]
    follow: bool,
    /// Skip the events up to this one
    #[arg(long, value_name = "N", default_value_t = 0)]
    cursor: u64,
}

impl Watch {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let (client, out) = (context.client().await?, context.out);
        let mut live = Live::new(out);
        // Ctrl-C must not leave the terminal as a question has set it.
        let interrupted = interrupt::listen()?;
        let mut events = client.watch(pb::WatchThreadRequest {
            thread_id: self.target.thread,
            cursor: self.cursor,
            detail: if out.is_json() { pb::Detail::Unspecified } else { live.detail() }.into(),
            follow: self.follow,
        });
        loop {
            let next = interrupted.run_until_cancelled(live.next(client, &mut events));
            let Some(event) = next.await.transpose()? else { return Ok(Exit::Interrupted) };
            if out.is_json() { out.json_line(&event) } else { live.show(&event) }?;
            let Some(thread_event::Kind::Result(result)) = event.kind else { continue };
            drop(live);
            if !out.is_json() {
                output::thread::report(out, &result.thread.unwrap_or_default())?;
            }
            return Ok(Exit::Done);
        }
    }
}
