//! A supervisor is a chat, and a desk beside it that holds its budget and its reminders' place.

use threadle_proto::{Problem, pb};
use threadle_record::chat::{Chat, Rights, State};
use threadle_record::status::{ref_prefix, supervisor_label};
use threadle_record::{Millis, TurnId, Usage, canonical};
use threadle_service::ledger::decode;
use threadle_service::lookup::Kind;
use threadle_service::now;
use threadle_status::SUPERVISOR_INSTRUCTIONS;
use tonic::Code;

use super::checked_project;
use crate::Threads;

const HOUR: Millis = 3_600_000;

canonical! {
    /// Its ref is held by the process whose requests for upkeep are in flight.
    pub struct Desk {
        /// All that its upkeep has cost.
        pub usage: Usage,
        /// When the budget's hour began, and the tokens that were used or set aside since.
        pub hour_began: Millis,
        pub spent: u64,
        /// The user has been reminded of what changed up to this time.
        pub reminded_to: Millis,
        /// The texts of the latest reminders, oldest first.
        pub reminders: Vec<String>,
    }
}

impl Desk {
    pub fn ref_name(supervisor: &Chat) -> String {
        format!("{}/desk", ref_prefix(supervisor.id))
    }

    pub fn tokens_left(&self, hourly: u64) -> u64 {
        if now() >= self.hour_began + HOUR { hourly } else { hourly.saturating_sub(self.spent) }
    }

    pub fn set_aside(&mut self, tokens: u64) {
        if now() >= self.hour_began + HOUR {
            (self.hour_began, self.spent) = (now(), 0);
        }
        self.spent += tokens;
    }
}

impl Threads {
    /// Finds an open supervisor by any unique prefix of its id.
    pub(super) async fn supervisor(&self, id: &str) -> Result<Chat, Problem> {
        let chat: Chat =
            decode(&self.ledger.find(Kind::Session, Chat::REF_PREFIX, id).await?.value)?;
        let (reason, what) = match chat.state_at(now()) {
            _ if !chat.is_supervisor => ("NOT_A_SUPERVISOR", "is not a supervisor"),
            State::Closed => ("SESSION_CLOSED", "is closed"),
            State::Active | State::Paused => return Ok(chat),
        };
        let message = format!("session {:.10} {what}", chat.id);
        Err(Problem::new(Code::FailedPrecondition, reason, message)
            .hint("open one with `threadle supervise`"))
    }

    pub(super) async fn open_supervisor(
        &self,
        asked: pb::OpenSupervisorRequest,
        maker: Option<Rights>,
    ) -> Result<String, Problem> {
        let (project, config) = (checked_project(&asked.project)?, &self.host.config);
        let label = supervisor_label(project);
        let earlier = self.ledger.list_labelled(label.clone()).await?;
        for found in &earlier {
            let chat: Chat = decode(&found.value)?;
            let is_wanted = asked.agent.is_empty() || asked.agent == chat.agent;
            if is_wanted && chat.state_at(now()) != State::Closed && chat.forked_from.is_none() {
                return Ok(chat.id.to_string());
            }
        }
        self.check_agent(&asked.agent)?;
        let agent = match asked.agent.as_str() {
            "" => {
                self.first_model([config.status.agent.as_deref(), config.default_agent.as_deref()])
            }
            chosen => self.first_model([Some(chosen)]),
        };
        let agent = agent.ok_or_else(|| {
            Problem::new(
                Code::FailedPrecondition,
                "SUPERVISOR_NEEDS_MODEL",
                "a supervisor must be a model",
            )
            .hint("name an `llm` agent or PROVIDER/MODEL with --agent, or in `[status] agent`")
        })?;
        // The same for two callers who both find none, so that they get the same one.
        let last = earlier.first().map(|found| found.name.as_str()).unwrap_or_default();
        let request_id = TurnId::derive(&[&label, &agent, last, &asked.cwd].map(str::as_bytes));
        let session = pb::CreateSessionRequest {
            request_id: request_id.to_string(),
            agent,
            ttl: Some(pb::Duration::default()),
            cwd: self.workspace.thread_directory(&asked.cwd)?,
            instructions: SUPERVISOR_INSTRUCTIONS.to_owned(),
            project: project.to_owned(),
            ..Default::default()
        };
        let whose = if project.is_empty() { "every project" } else { project };
        let (title, maker) = (format!("Supervisor of {whose}"), canonical::encode(&maker));
        self.create_chat(pb::CreateChatRequest {
            session: Some(session),
            maker,
            title,
            supervisor: true,
        })
        .await
    }
}
