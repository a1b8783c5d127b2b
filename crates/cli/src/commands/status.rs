//! `threadle status`: where all work stands, or one piece of it.

use clap::{ArgGroup, Args};
use threadle_client::{Client, Problem, pb};
use threadle_service::wire;

use crate::context::Context;
use crate::exit::{self, Exit};
use crate::output::status::{cost, document, table};
use crate::output::{Spinner, text};
use crate::{prompt, values};

const LARGEST_PAGE: u32 = 1000;

#[derive(Args)]
#[command(group(ArgGroup::new("upkeep").args(["refresh", "deep"])))]
pub struct Status {
    /// A thread or a session [default: list all that are active]
    #[arg(conflicts_with_all = ["project", "search", "blocked", "all", "limit"])]
    id: Option<String>,
    /// First have a model rewrite the status from the latest work
    #[arg(long)]
    refresh: bool,
    /// First ask a fork of the work's own agent
    #[arg(long)]
    deep: bool,
    /// With --deep: something to ask it besides; `-` reads standard input
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(requires_all = ["deep", "id"], conflicts_with = "refresh")]
    prompt: Option<String>,
    /// Who does that: an agent's name, or PROVIDER/MODEL
    #[arg(long, requires = "upkeep")]
    agent: Option<String>,
    /// Only this project's work
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Only work whose status has all of these words
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only work that is blocked
    #[arg(long)]
    blocked: bool,
    /// List finished work too
    #[arg(long, conflicts_with = "blocked")]
    all: bool,
    /// List at most this many
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = values::count())]
    limit: u32,
}

impl Status {
    pub async fn run(mut self, context: &Context) -> anyhow::Result<Exit> {
        self.prompt = self.prompt.map(|text| prompt::read(context, text)).transpose()?;
        let (client, out) = (context.client().await?, context.out);
        let Some(id) = &self.id else { return self.list(context).await };
        if !self.refresh && !self.deep {
            let status = client.status(id).await?;
            return out.result(&status, || document(&status)).map(|()| Exit::Done);
        }
        let spinner = Spinner::new(out);
        let pb::PullStatusResponse { status, usage, answer, .. } = self.upkeep(client, id).await?;
        drop(spinner);
        let status = status.unwrap_or_default();
        let mut shown = serde_json::to_value(&status)?;
        shown["cost"] = serde_json::to_value(usage)?;
        if self.prompt.is_some() {
            shown["answer"] = answer.as_str().into();
        }
        out.result(&shown, || text::joined(&[&document(&status), &text::escaped(&answer)], "\n"))?;
        out.status(&cost(usage));
        Ok(Exit::Done)
    }

    async fn upkeep(&self, client: &Client, id: &str) -> Result<pb::PullStatusResponse, Problem> {
        let (id, agent) = (id.to_owned(), self.agent.clone().unwrap_or_default());
        if self.deep {
            let question = self.prompt.clone().unwrap_or_default();
            return client
                .pull_status(pb::PullStatusRequest { id, agent, question, ..Default::default() })
                .await;
        }
        let request = pb::RefreshStatusRequest { id, agent, ..Default::default() };
        let pb::RefreshStatusResponse { status, usage } = client.refresh_status(request).await?;
        Ok(pb::PullStatusResponse { status, usage, ..Default::default() })
    }

    async fn list(&self, context: &Context) -> anyhow::Result<Exit> {
        let (client, out) = (context.client().await?, context.out);
        let (mut listed, mut exit) = (self.find(client).await?, Exit::Done);
        if self.refresh || self.deep {
            exit = self.upkeep_each(context, &listed.statuses).await?;
            listed = self.find(client).await?;
        }
        out.result(&listed, || table(&listed.statuses))?;
        if !listed.next_page_token.is_empty() {
            let (active, blocked) = (listed.active_count, listed.blocked_count);
            out.hint(&format!(
                "these are the first {}; {active} are active and {blocked} blocked, and --limit, \
                 --project or --search shows others",
                self.limit
            ));
        } else if listed.statuses.is_empty() && (self.all || self.blocked || self.search.is_some())
        {
            out.status("Nothing matches.");
        } else if listed.statuses.is_empty() {
            out.status("Nothing is active.");
            out.hint("--all lists finished work too");
        }
        Ok(exit)
    }

    /// As many pages as the limit takes, as one.
    async fn find(&self, client: &Client) -> Result<pb::ListStatusesResponse, Problem> {
        let state = if self.blocked { pb::WorkState::Blocked } else { pb::WorkState::Unspecified };
        let page = |listed: usize, page_token| {
            client.status_page(pb::ListStatusesRequest {
                project: self.project.clone().unwrap_or_default(),
                search: self.search.clone().unwrap_or_default(),
                state: state.into(),
                all: self.all,
                page_size: LARGEST_PAGE.min(self.limit - listed as u32),
                page_token,
                ..Default::default()
            })
        };
        let mut listed = page(0, String::new()).await?;
        while !listed.next_page_token.is_empty() && listed.statuses.len() < self.limit as usize {
            let more = page(listed.statuses.len(), listed.next_page_token).await?;
            listed.statuses.extend(more.statuses);
            listed.next_page_token = more.next_page_token;
        }
        Ok(listed)
    }

    /// Goes through the list until an hour's budget is used. One failure does not stop the rest.
    async fn upkeep_each(
        &self,
        context: &Context,
        statuses: &[pb::StatusDocument],
    ) -> anyhow::Result<Exit> {
        let (client, out) = (context.client().await?, context.out);
        let (mut used, mut exit, spinner) = (wire::read_usage(None), Exit::Done, Spinner::new(out));
        for (done, status) in statuses.iter().enumerate() {
            if done > 0 && used.total() >= context.config.status.hourly_tokens {
                spinner.above(|| {
                    out.notice(&format!("stopped after {done}, at `[status] hourly_tokens`"))
                });
                break;
            }
            spinner.status(&status.display_name);
            match self.upkeep(client, &status.id).await {
                Ok(pulled) => used += wire::read_usage(pulled.usage),
                Err(problem) if problem.reason == "UPKEEP_FAILED" => {
                    exit = spinner.above(|| exit::report(out, &problem.into()));
                }
                Err(problem) => return Err(problem.into()),
            }
        }
        drop(spinner);
        out.notice(&cost(Some(wire::usage(used))));
        Ok(exit)
    }
}
