//! The two ways to get a report: from a model with no tools and no session, and from a fork of the
//! work's own agent. The gateway parses and repairs both replies.

use futures::TryStreamExt;
use threadle_client::Exchange;
use threadle_config::AgentKind;
use threadle_proto::pb::turn_outcome::Kind;
use threadle_proto::pb::{ask_response, run_turn_response};
use threadle_proto::{Problem, pb};
use threadle_record::{Object, Usage};
use threadle_service::{problems, wire};
use threadle_status::{Asking, UPKEEP_INSTRUCTIONS};
use tonic::Code;

use super::subject::{Subject, Work};
use crate::Threads;

/// Few enough to hold for code, and for scripts whose every letter is a token.
pub const BYTES_PER_TOKEN: usize = 3;

/// A reply as a JSON object, or why there is none, and what it cost either way.
pub struct Said {
    pub reply: Result<String, String>,
    pub usage: Usage,
}

/// Interrupts its turn when it is dropped, so that nobody pays for a reply that is not wanted.
struct Call(Exchange<pb::RunTurnRequest, pb::RunTurnResponse>);

impl Drop for Call {
    fn drop(&mut self) {
        self.0.send(pb::RunTurnRequest { tag: self.0.tag, ..Default::default() });
    }
}

impl Subject {
    /// The agent whose session a fork would be taken from.
    pub(super) fn own_agent<'a>(&'a self, tip: Option<&'a Object>) -> Option<&'a str> {
        match (&self.work, tip) {
            (_, Some(Object::Step(head))) => Some(&head.agent),
            (Work::Chat(chat), _) if chat.imported.is_none() => Some(&chat.agent),
            _ => None,
        }
    }
}

impl Threads {
    /// The first of the agents that is a model.
    pub(super) fn first_model<'a>(
        &self,
        names: impl IntoIterator<Item = Option<&'a str>>,
    ) -> Option<String> {
        let is_model = |name: &&str| {
            self.host.config.agent(name).is_ok_and(|it| matches!(it.kind, AgentKind::Llm(_)))
        };
        names.into_iter().flatten().find(is_model).map(str::to_owned)
    }

    /// The model that does the upkeep: the chosen one, or else the configured one, `nearest`, the
    /// one that answers for that, or the default.
    pub(super) fn upkeep_model(
        &self,
        chosen: &str,
        nearest: Option<&str>,
    ) -> Result<String, Problem> {
        self.check_agent(chosen)?;
        let config = &self.host.config;
        let stand_in = nearest.and_then(|name| config.agent(name).ok()?.ask_with.clone());
        let (configured, default) =
            (config.status.agent.as_deref(), config.default_agent.as_deref());
        let model = match chosen {
            "" => self.first_model([configured, nearest, stand_in.as_deref(), default]),
            chosen => self.first_model([Some(chosen)]),
        };
        model.ok_or_else(|| {
            Problem::new(
                Code::FailedPrecondition,
                "NO_ANSWERER",
                "there is no model to write a status",
            )
            .hint("name an `llm` agent or PROVIDER/MODEL with --agent, or in `[status] agent`")
        })
    }

    /// One turn of a model, with no retries: upkeep can wait for the next occasion.
    pub(super) async fn consult(
        &self,
        id: &str,
        model: &str,
        asking: Asking,
    ) -> Result<Said, Problem> {
        let turn_id = format!("upkeep-{:032x}", fastrand::u128(..));
        let turn = pb::TurnRequest {
            work_id: turn_id.clone(),
            turn_id,
            kind: pb::TurnKind::Question.into(),
            duty: pb::Duty::Upkeep.into(),
            scope: id.to_owned(),
            agent: model.to_owned(),
            instructions: UPKEEP_INSTRUCTIONS.to_owned(),
            prompt: asking.prompt,
            schema_json: asking.schema,
            first: true,
            ..Default::default()
        };
        let mut call = Call(self.turns.exchange());
        call.0.send(pb::RunTurnRequest { tag: call.0.tag, turn: Some(turn), ..Default::default() });
        let outcome = loop {
            if let Some(run_turn_response::Kind::Outcome(outcome)) = call.0.receive().await?.kind {
                break outcome;
            }
        };
        let reply = match outcome.kind {
            Some(Kind::Replied(replied)) => Ok(replied.output_json),
            Some(Kind::Failed(failed)) => Err(failed.message),
            Some(Kind::Parked(parked)) if !parked.reason.is_empty() => Err(parked.reason),
            Some(Kind::Parked(parked)) if !self.host.draining.is_cancelled() => {
                Err(format!("it would have to wait for {}", parked.waiting_for))
            }
            Some(Kind::Parked(_)) | None => return Err(problems::stopping()),
        };
        Ok(Said { reply, usage: wire::read_usage(outcome.usage) })
    }

    /// Asks a new fork of the subject's session. `None` if it has none that can be asked.
    pub(super) async fn ask_fork(
        &self,
        subject: &Subject,
        tip: Option<&Object>,
        agent: &str,
        asking: Asking,
    ) -> Result<Option<pb::Answer>, Problem> {
        let (Some(id), Some(own)) = (subject.tip(), subject.own_agent(tip)) else {
            return Ok(None);
        };
        // A rehearsal would make a status up.
        let answerer = self.host.config.agent(if agent.is_empty() { own } else { agent });
        if answerer.is_ok_and(|answerer| answerer.kind == AgentKind::Rehearsal) {
            return Ok(None);
        }
        let session = match subject.chat() {
            None => self.session_at(id).await?,
            Some(chat) => pb::AskRequest {
                scope: subject.id.clone(),
                session_id: subject.id.clone(),
                tip: id.0.to_vec(),
                own_agent: own.to_owned(),
                instructions: match chat.instructions {
                    Some(text) => self.ledger.text(text).await?,
                    None => String::new(),
                },
                cwd: chat.cwd.clone(),
                ..Default::default()
            },
        };
        let request = pb::AskRequest {
            agent: agent.to_owned(),
            question: asking.prompt,
            schema_json: asking.schema,
            fork: "status".to_owned(),
            reset: true,
            ..session
        };
        let answer = async {
            let mut responses = self.gateway.clone().ask(request).await?.into_inner();
            while let Some(response) = responses.try_next().await? {
                if let Some(ask_response::Kind::Answer(answer)) = response.kind {
                    return Ok(answer);
                }
            }
            Err(problems::stopping())
        };
        match answer.await {
            Err(problem) if problem.reason == "NO_ANSWERER" => Ok(None),
            answer => answer.map(Some),
        }
    }
}
