//! Decides how a turn is taken: directly, or stored first so that it outlives its caller.

use std::sync::Arc;
use std::time::Duration;

use threadle_config::{Agent, AgentKind};
use threadle_proto::{Problem, pb};
use threadle_record::{ObjectId, TurnId};
use threadle_service::{lookup, problems};

use crate::Gateway;
use crate::adapter::Adapter;
use crate::live::Live;
use crate::outcome::{self, Fault};

/// How soon a caller should try again after a stopping gateway turned it away.
const ELSEWHERE_AFTER: Duration = Duration::from_millis(200);

/// A request whose agent and hashes have been looked up.
pub struct Turn {
    pub request: pb::TurnRequest,
    pub agent: Arc<Agent>,
    pub tip: Option<ObjectId>,
    pub task: Option<ObjectId>,
}

impl Turn {
    pub fn new(gateway: &Gateway, request: pb::TurnRequest) -> Result<Self, Problem> {
        let config = &gateway.host.config;
        Ok(Self {
            agent: config.agent(&request.agent).map_err(|error| problems::unknown_agent(&error))?,
            tip: lookup::object_id(&request.tip)?,
            task: lookup::object_id(&request.task)?,
            request,
        })
    }

    pub fn ref_name(&self) -> String {
        TurnId::ref_prefix(&self.request.scope) + &self.request.turn_id
    }

    pub fn is_question(&self) -> bool {
        self.request.kind() == pb::TurnKind::Question
    }

    pub fn conclude(
        &self,
        transcript: &outcome::Transcript,
        result: Result<pb::TurnReplied, Fault>,
    ) -> pb::TurnOutcome {
        transcript.ended(match result {
            Ok(replied) => pb::turn_outcome::Kind::Replied(replied),
            Err(fault) => outcome::after_fault(fault, &self.agent.retry, self.request.failures),
        })
    }
}

impl Gateway {
    pub async fn take_turn(&self, request: pb::TurnRequest, live: &Live) -> pb::TurnOutcome {
        if self.host.draining.is_cancelled() {
            return outcome::parked("the gateway".to_owned(), Some(ELSEWHERE_AFTER));
        }
        let taken = async { self.take(&Turn::new(self, request)?, live).await };
        taken.await.unwrap_or_else(outcome::failed)
    }

    async fn take(&self, turn: &Turn, live: &Live) -> Result<pb::TurnOutcome, Problem> {
        let adapter = match &turn.agent.kind {
            AgentKind::Llm(llm) => Adapter::Llm(llm),
            AgentKind::Rehearsal => Adapter::Rehearsal,
            AgentKind::Command(command) => {
                return Box::pin(self.take_stored(turn, command, live)).await;
            }
            AgentKind::Worker => return self.take_by_worker(turn, live).await,
        };
        let (transcript, result) =
            Box::pin(self.converse(turn, &adapter, live, live.unwanted())).await;
        Ok(turn.conclude(&transcript, result))
    }
}
