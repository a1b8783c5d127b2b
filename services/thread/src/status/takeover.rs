//! Hands work over to a new chat or thread, and leaves the original as it is.
//!
//! The card is stored before anything is made of it, so a retry makes the same thing.

use std::sync::Arc;

use threadle_config::AgentKind;
use threadle_proto::pb::new_thread::Workflow;
use threadle_proto::pb::take_over_request::Workflow as Asked;
use threadle_proto::{Problem, pb};
use threadle_record::chat::{Chat, Rights};
use threadle_record::thread::Request;
use threadle_record::{TurnId, Usage, canonical};
use threadle_service::{Commit, now, wire};
use threadle_status::{Change, Source, card};
use tonic::Code;

use super::reminders::{add_reminder, reminder};
use super::subject::Subject;
use super::upkeep::Kept;
use crate::Threads;
use crate::create::title;

/// What is to go on with the work.
enum Heir {
    Thread(pb::NewThread),
    Chat(pb::CreateSessionRequest),
}

impl Threads {
    pub(super) async fn take_over(
        self: &Arc<Self>,
        request: &Request,
        asked: pb::TakeOverRequest,
        maker: Option<Rights>,
    ) -> Result<pb::TakeOverResponse, Problem> {
        self.check_text("the prompt", &asked.prompt, false)?;
        let subject = self.subject(&asked.id).await?;
        let supervisor = match asked.supervisor_id.as_str() {
            "" => None,
            id => Some(self.supervisor(id).await?),
        };
        let hand_over = async {
            // All that can be refused is refused before tokens are spent.
            let (heir, notices) = self.heir(request, &subject, &asked, supervisor.as_ref()).await?;
            let prepare = self.prepare_card(&subject, &asked.prompt, supervisor.as_ref());
            let mut response = self.once((&subject.id, "card"), request, prepare).await?;
            response.notices.extend(notices);
            let card = response.card.get_or_insert_default();
            self.create_heir(request, heir, card, maker).await?;

            let heir = match card.thread_id.as_str() {
                "" => format!("session {:.10}", card.session_id),
                id => format!("thread {id:.10}"),
            };
            let news = format!("taken over by {heir}");
            let note = |it: &mut threadle_status::Digest| {
                it.events.add(Change::HandoffReady, ["", &news], Source::Takeover, now());
            };
            self.change_digest(&subject.id, note).await?;
            let mut commit = Commit::default();
            if let Some(supervisor) = &supervisor {
                let text = format!("{:.10} was {news}", subject.id);
                let told = reminder(pb::ReminderKind::Handoff, &subject.id, text);
                add_reminder(
                    &mut commit,
                    supervisor,
                    &pb::Reminder { card: Some(card.clone()), ..told },
                );
            }
            Ok((response, commit))
        };
        self.once((&subject.id, "result"), request, Box::pin(hand_over)).await
    }

    async fn heir(
        &self,
        request: &Request,
        subject: &Subject,
        asked: &pb::TakeOverRequest,
        supervisor: Option<&Chat>,
    ) -> Result<(Heir, Vec<String>), Problem> {
        let mut notices = Vec::new();
        if subject.is_running {
            notices.push(format!("{:.10} is still running, and was not stopped", subject.id));
        }
        let is_here = subject.kind() != pb::WorkKind::Imported
            && self.workspace.thread_directory(subject.root()).is_ok();
        let cwd = if asked.cwd.is_empty() && is_here { subject.root() } else { &asked.cwd };
        if cwd.is_empty() {
            notices.push("its own directory is not here; --cwd chooses where to go on".to_owned());
        }
        let (cwd, project) = (
            self.workspace.thread_directory(cwd)?,
            threadle_status::name(&subject.facts().project),
        );
        self.check_agent(&asked.agent)?;
        let workflow = match asked.workflow.clone() {
            Some(Asked::WorkflowName(name)) => Some(Workflow::WorkflowName(name)),
            Some(Asked::Source(source)) => Some(Workflow::Source(source)),
            None => {
                let agent = self.chat_agent(subject, &asked.agent, supervisor).await?;
                let chat = pb::CreateSessionRequest { agent, cwd, project, ..Default::default() };
                return Ok((Heir::Chat(chat), notices));
            }
        };
        let (agent, prompt) = (asked.agent.clone(), "the card".to_owned());
        let thread = pb::NewThread { workflow, prompt, agent, cwd, project, ..Default::default() };
        self.blueprint(request, thread.clone()).await?;
        Ok((Heir::Thread(thread), notices))
    }

    /// The chosen agent, or else the work's own if that can hold a chat, or a default.
    async fn chat_agent(
        &self,
        subject: &Subject,
        chosen: &str,
        supervisor: Option<&Chat>,
    ) -> Result<String, Problem> {
        let (config, tip) = (&self.host.config, self.tip_of(subject).await?);
        let chats = |name: &&str| {
            let serves_roles = |kind: &_| matches!(kind, AgentKind::Command(_) | AgentKind::Worker);
            config.agent(name).is_ok_and(|it| subject.chat().is_some() || !serves_roles(&it.kind))
        };
        let own = subject.own_agent(tip.as_ref()).or(subject.thread().map(|it| it.agent.as_str()));
        let agent = (Some(chosen).filter(|name| !name.is_empty()).or(own.filter(chats)))
            .or(config.default_agent.as_deref())
            .or(supervisor.map(|supervisor| supervisor.agent.as_str()));
        agent.map(str::to_owned).ok_or_else(|| {
            Problem::new(
                Code::FailedPrecondition,
                "AGENT_UNKNOWN",
                "no agent was chosen to take over",
            )
            .hint("pass --agent, or set `default_agent`")
        })
    }

    /// A full refresh and then a deep pull. Where either cannot be had, the card does without.
    async fn prepare_card(
        &self,
        subject: &Subject,
        instructions: &str,
        supervisor: Option<&Chat>,
    ) -> Result<(pb::TakeOverResponse, Commit), Problem> {
        let refreshed = async {
            let model = match supervisor {
                Some(supervisor) => self.upkeep_model("", Some(&supervisor.agent))?,
                None => self.model_for(subject, "").await?,
            };
            self.read_up(subject, Source::Refresh, &model, "").await.map(Some)
        };
        let refreshed = refreshed.await;
        let pulled = self.pull_own(subject, "", "").await.map(|it| it.map(|pulled| pulled.kept));
        let (mut usage, mut notices) = (Usage::default(), Vec::new());
        for (what, outcome) in [("refresh", refreshed), ("deep pull", pulled)] {
            let cause = match outcome {
                Ok(Some(Kept { answer, usage: spent })) => {
                    usage += spent;
                    answer.err()
                }
                Ok(None) => None,
                Err(problem) if problem.is_transient() => return Err(problem),
                Err(problem) => Some(problem.message),
            };
            notices
                .extend(cause.map(|cause| format!("the card was made without a {what}: {cause}")));
        }
        let status = self.status(&subject.id).await?;
        let text = card(&status, instructions);
        let card = Some(pb::HandoffCard { status: Some(status), text, ..Default::default() });
        Ok((
            pb::TakeOverResponse { card, usage: Some(wire::usage(usage)), notices },
            Commit::default(),
        ))
    }

    /// Creates the chat or the thread, and names it on the card.
    async fn create_heir(
        self: &Arc<Self>,
        request: &Request,
        heir: Heir,
        card: &mut pb::HandoffCard,
        maker: Option<Rights>,
    ) -> Result<(), Problem> {
        let content = card.text.clone();
        match heir {
            Heir::Thread(thread) => {
                card.thread_id =
                    self.start(request, pb::NewThread { prompt: content, ..thread }).await?.id;
            }
            Heir::Chat(session) => {
                let (title, role) = (title(&content), pb::MessageRole::User.into());
                let session = Some(pb::CreateSessionRequest {
                    request_id: TurnId::derive(&[b"takeover", request.id.as_bytes()]).to_string(),
                    seed: vec![pb::Message { role, content, ..Default::default() }],
                    ..session
                });
                let maker = canonical::encode(&maker);
                let chat = pb::CreateChatRequest { session, maker, title, supervisor: false };
                card.session_id = self.create_chat(chat).await?;
            }
        }
        Ok(())
    }
}
