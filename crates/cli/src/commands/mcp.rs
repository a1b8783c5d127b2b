//! `threadle mcp`. Standard output carries the protocol and nothing else.

use clap::Args;
use threadle_console::mcp;

use crate::context::Context;
use crate::exit::Exit;
use crate::interrupt;

#[derive(Args)]
pub struct Mcp {
    /// The coordinator's address on the bus
    #[arg(long = "as", value_name = "ADDRESS", default_value = mcp::ADDRESS)]
    address: String,
}

impl Mcp {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let serve = mcp::serve_stdio(context.client().await?, &self.address);
        match interrupt::listen()?.run_until_cancelled(serve).await {
            Some(served) => served.map(|()| Exit::Done),
            None => Ok(Exit::Interrupted),
        }
    }
}
