//! Ends the life of sessions: their forks, stored turns, questions and btws, and
//! their workers' own state.

use threadle_config::AgentKind;
use threadle_proto::{Problem, pb};
use threadle_record::TurnId;
use threadle_service::ledger::decode;
use threadle_service::{Commit, questions};

use crate::Gateway;
use crate::ask::{Fork, fork_prefix};
use crate::btw::btw_prefix;
use crate::coding::permit_prefix;

impl Gateway {
    pub async fn close_sessions(&self, request: pb::CloseSessionsRequest) -> Result<(), Problem> {
        let mut commit = Commit::default();
        for session in &request.sessions {
            self.close_session(&mut commit, &session.agent, &session.session_id);
        }
        for found in self.ledger.list_all(&fork_prefix(&request.scope)).await? {
            let fork: Fork = decode(&found.value)?;
            self.close_session(&mut commit, &fork.agent, &fork.session.to_string());
            commit.delete(&found.name);
        }
        let scope = &request.scope;
        self.close_own_sessions(&mut commit, scope).await?;
        for found in self.ledger.list_labelled(questions::label(scope)).await? {
            commit.delete(&found.name);
        }
        for prefix in [
            TurnId::ref_prefix(scope),
            TurnId::work_prefix(scope),
            TurnId::ticket_prefix(scope),
            btw_prefix(scope),
            permit_prefix(scope),
        ] {
            self.ledger.delete_all(&mut commit, &prefix).await?;
        }
        self.ledger.commit(commit).await.map(drop)
    }

    /// Has a worker forget what it keeps of a session.
    pub fn close_session(&self, commit: &mut Commit, agent: &str, session_id: &str) {
        if self.host.config.agent(agent).is_ok_and(|agent| matches!(agent.kind, AgentKind::Worker))
        {
            Self::queue_cleanup(commit, agent, session_id);
        }
    }
}
