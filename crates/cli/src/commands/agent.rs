//! `threadle agent`.

use clap::Subcommand;
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::output::Table;

#[derive(Subcommand)]
pub enum Command {
    /// List the configured agents, and the workers that are connected
    List,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let Self::List = self;
        let agents = context.client().await?.agents().await?;
        context.out.result(&json!({ "agents": agents }), || {
            let mut table = Table::new(["AGENT", "KIND", "WORKERS"]);
            for agent in &agents {
                let workers = (agent.kind == "worker").then(|| agent.workers.to_string());
                table.row([&agent.name, &agent.kind, &workers.unwrap_or_default()]);
            }
            table.render()
        })?;
        if context.server().is_none() && agents.iter().all(|agent| agent.kind == "rehearsal") {
            let file = context.config.file.display();
            context.out.hint(&format!("add agents in {file}, or pass --agent PROVIDER/MODEL"));
        }
        Ok(Exit::Done)
    }
}
