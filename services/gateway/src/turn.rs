//! Decides how a turn is taken: directly, or stored first so that it outlives its caller.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use threadle_config::{Agent, AgentKind};
use threadle_proto::pb::turn_outcome::Kind;
use threadle_proto::{Problem, pb};
use threadle_record::{ObjectId, TurnId};
use threadle_service::{Commit, lookup, problems};

use crate::adapter::Adapter;
use crate::live::Live;
use crate::outcome::{self, Fault, Transcript};
use crate::{Gateway, duty};

/// A request whose agent and hashes have been looked up.
pub struct Turn {
    pub request: pb::TurnRequest,
    pub agent: Arc<Agent>,
    pub tip: Option<ObjectId>,
    pub task: Option<ObjectId>,
}

pub fn work_name(scope: &str, work_id: &str) -> String {
    TurnId::work_prefix(scope) + work_id
}

impl Turn {
    pub fn new(gateway: &Gateway, request: pb::TurnRequest) -> Result<Self, Problem> {
        let config = &gateway.host.config;
        let agent =
            config.agent(&request.agent).map_err(|error| problems::unknown_agent(&error))?;
        Ok(Self {
            agent: duty::equip(config, agent, request.duty()),
            tip: lookup::object_id(&request.tip)?,
            task: lookup::object_id(&request.task)?,
            request,
        })
    }

    pub fn ref_name(&self) -> String {
        TurnId::ref_prefix(&self.request.scope) + &self.request.turn_id
    }

    /// The ref of its checkpoints.
    pub fn work_name(&self) -> String {
        work_name(&self.request.scope, &self.request.work_id)
    }

    pub fn is_chat(&self) -> bool {
        self.request.kind() == pb::TurnKind::Chat
    }

    pub fn is_question(&self) -> bool {
        self.request.kind() == pb::TurnKind::Question
    }

    pub fn conclude(
        &self,
        transcript: &Transcript,
        result: Result<pb::TurnReplied, Fault>,
    ) -> pb::TurnOutcome {
        let stored = match &result {
            Err(Fault::Unanswered(question)) => Some(question.clone()),
            _ => None,
        };
        let outcome = transcript.ended(match result {
            Ok(replied) => Kind::Replied(replied),
            Err(fault) => outcome::after_fault(fault, &self.agent.retry, self.request.failures),
        });
        pb::TurnOutcome { stored, ..outcome }
    }
}

impl Gateway {
    pub async fn take_turn(&self, request: pb::TurnRequest, live: &Live) -> pb::TurnOutcome {
        if self.host.draining.is_cancelled() {
            return Transcript::default().ended(outcome::ask_again());
        }
        let taken = async {
            let turn = Arc::new(Turn::new(self, request)?);
            live.begin(&turn);
            self.take(&turn, live).await
        };
        match taken.await {
            Ok(outcome) => outcome,
            Err(problem) if problems::is_conflict(&problem) => {
                Transcript::default().ended(outcome::ask_again())
            }
            Err(problem) => outcome::failed(problem),
        }
    }

    /// Takes the turn, waiting here whenever it parks. It stays parked only if the caller leaves
    /// or loses its claim.
    pub async fn until_settled(
        &self,
        mut request: pb::TurnRequest,
        live: &Live,
    ) -> Result<pb::TurnOutcome, Problem> {
        let claim = request.claim.clone().unwrap_or_default();
        let mut signal = self.ledger.signal(&claim.name);
        loop {
            if self.host.draining.is_cancelled() {
                return Err(problems::stopping());
            }
            let outcome = self.take_turn(request.clone(), live).await;
            let Some(Kind::Parked(parked)) = &outcome.kind else { return Ok(outcome) };
            if !self.is_at(&claim).await? {
                return Ok(outcome);
            }
            request.resumed = true;
            if !parked.reason.is_empty() {
                live.notice(format!("trying again, because {}", parked.reason));
                request.failures += 1;
            }
            if let (Some(stored), Some(_)) = (&outcome.stored, parked.retry_after) {
                let mut commit = Commit::default();
                commit.delete(&stored.name);
                self.ledger.commit(commit).await?;
            }
            tokio::select! {
                () = tokio::time::sleep(parked.retry_after.map_or(Duration::MAX, Duration::from_millis)) => {}
                () = signal.raised(), if parked.retry_after.is_none() => {}
                () = self.host.draining.cancelled() => {}
                () = live.unwanted() => {
                    return Ok(pb::TurnOutcome { stored: outcome.stored, ..outcome::parked(String::new(), None) });
                }
            }
        }
    }

    async fn take(&self, turn: &Turn, live: &Live) -> Result<pb::TurnOutcome, Problem> {
        let taking: BoxFuture<'_, _> = match &turn.agent.kind {
            // It takes its pass only once there is a worker, as it may wait in a queue first.
            AgentKind::Worker => return self.take_by_worker(turn, live).await,
            AgentKind::Llm(llm) => {
                Box::pin(async { self.take_journalled(turn, &Adapter::Llm(llm), live).await })
            }
            AgentKind::Acp(acp) => {
                Box::pin(async { self.take_journalled(turn, &Adapter::Acp(acp), live).await })
            }
            AgentKind::Command(command) => Box::pin(self.take_stored(turn, command, live)),
            AgentKind::Rehearsal => Box::pin(async {
                let (transcript, result) =
                    self.converse(turn, &Adapter::Rehearsal, live, live.unwanted()).await;
                Ok(turn.conclude(&transcript, result))
            }),
        };
        let _pass = match self.pass_at_once(turn) {
            Some(pass) => pass,
            None => match Box::pin(self.wait_for_pass(turn, live.unwanted())).await {
                Ok(pass) => pass,
                Err(outcome) => return Ok(outcome),
            },
        };
        taking.await
    }
}
