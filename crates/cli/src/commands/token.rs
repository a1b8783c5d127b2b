//! `threadle token`. A new token is all that goes to standard output, so a script can capture it.

use std::time::Duration;

use clap::Subcommand;
use futures::TryStreamExt;
use serde_json::json;
use threadle_client::pb;

use crate::context::Context;
use crate::exit::Exit;
use crate::output::{Table, time};
use crate::values;

const SHOWN_ONCE: &str = "Keep it now: only its hash is stored.";

#[derive(Subcommand)]
pub enum Command {
    /// Make a token and print it, once
    Create {
        /// What its changes are recorded under: letters, digits, dots and hyphens
        name: String,
        /// What it may do: read, operate, approve, worker or admin. Repeat it, or use commas
        #[arg(long = "scope", value_name = "SCOPE", value_delimiter = ',', required = true)]
        scopes: Vec<String>,
        /// Let it serve turns and use mailboxes only under such names. Repeatable
        #[arg(long = "agent", value_name = "PATTERN")]
        agents: Vec<String>,
        /// How long it works, such as 90d [default: as long as your own token]
        #[arg(long, value_name = "DURATION", value_parser = values::duration)]
        lifetime: Option<Duration>,
    },
    /// List the stored tokens
    List,
    /// Give a token a new secret and print it, once
    Rotate {
        /// The token's name
        name: String,
        /// Let the old secret go on working for this long
        #[arg(long, value_name = "DURATION", value_parser = values::duration)]
        overlap: Option<Duration>,
    },
    /// End a token for good, on open streams too
    Revoke {
        /// The token's name
        name: String,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let (client, out) = (context.client().await?, context.out);
        match self {
            Self::Create { name, scopes, agents, lifetime } => {
                let lifetime = lifetime.map(Into::into);
                let request =
                    pb::CreateTokenRequest { name, scopes, agents, lifetime, ..Default::default() };
                let created = client.create_token(request).await?;
                out.result(&created, || created.bearer.clone())?;
                out.status(SHOWN_ONCE);
            }
            Self::List => {
                let tokens: Vec<_> = client.tokens().try_collect().await?;
                out.result(&json!({ "tokens": tokens }), || table(&tokens))?;
                if tokens.is_empty() {
                    out.status("No token is stored.");
                }
            }
            Self::Rotate { name, overlap } => {
                let overlap = overlap.map(Into::into);
                let request = pb::RotateTokenRequest { name, overlap, ..Default::default() };
                let rotated = client.rotate_token(request).await?;
                out.result(&rotated, || rotated.bearer.clone())?;
                out.status(SHOWN_ONCE);
            }
            Self::Revoke { name } => {
                let token = client.revoke_token(&name).await?;
                out.result(&token, || format!("Revoked {}.", token.name))?;
            }
        }
        Ok(Exit::Done)
    }
}

fn table(tokens: &[pb::Token]) -> String {
    let mut table = Table::new(["TOKEN", "STATE", "SCOPES", "CREATED", "BY", "EXPIRES", "AGENTS"]);
    for token in tokens {
        let state = match token.state() {
            pb::TokenState::Active if token.overlap_ends_at.is_some() => "rotating",
            pb::TokenState::Active => "active",
            pb::TokenState::Expired => "expired",
            pb::TokenState::Revoked | pb::TokenState::Unspecified => "revoked",
        };
        table.row([
            &token.name,
            state,
            &token.scopes.join(","),
            &time::ago(token.created_at),
            &token.created_by,
            &time::utc(token.expires_at),
            &token.agents.join(" "),
        ]);
    }
    table.render()
}
