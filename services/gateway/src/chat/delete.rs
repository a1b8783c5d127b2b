//! Deletes chats. A chat's tombstone is held until its turns, questions and btws are gone too, so a
//! server finishes what a crash leaves. The index of its turns stays, for its forks, until a
//! collection finds that none needs it.

use threadle_proto::{Problem, pb};
use threadle_record::chat::{Chat, State};
use threadle_service::lookup::{self, Kind};
use threadle_service::{Commit, problems, tombstone};
use tonic::Code;

use super::life;
use crate::Gateway;

impl Gateway {
    /// Returns its whole id.
    pub(super) async fn delete_chat(
        &self,
        asked: pb::DeleteSessionRequest,
    ) -> Result<String, Problem> {
        let request = lookup::request(&asked.request_id, "DeleteSession", &asked)?;
        let names = Chat::ref_name(Kind::Session.prefix(&asked.session_id)?);
        loop {
            // The tombstone is read second: it is written by the commit that takes the chat away.
            let found = self.find_chat(&asked.session_id).await;
            if let Some(name) = tombstone::recall(&self.ledger, &names, &request.id).await? {
                return Ok(name[Chat::REF_PREFIX.len()..].to_owned());
            }
            let (stored, mut commit) = (found?, Commit::default());
            let (id, name) = (stored.chat.id, stored.name());
            if stored.chat.state == State::Closed {
                // Its closing may be unfinished, and cannot be finished without it.
                self.close_chat(id).await?;
            } else if self.is_busy(&stored).await? {
                let message = format!("cannot delete session {id:.10} because a turn is running");
                return Err(Problem::new(Code::FailedPrecondition, "SESSION_BUSY", message)
                    .hint(format_args!("interrupt it with `threadle session cancel {id:.10}`")));
            }
            let (tombstone, holder) =
                (tombstone::name(&name), self.ledger.hold(life::QUEUE).await?);
            let _signal = self.ledger.signal(&tombstone);
            let doomed = pb::RefVersion { name, version: stored.state.version };
            tombstone::bury(&self.ledger, &mut commit, doomed, &request.id).await?.placement =
                Some(holder);
            commit.delete(&life::expiry_name(id));
            self.ledger.delete_all(&mut commit, &life::request_prefix(id)).await?;
            self.close_session(&mut commit, &stored.chat.agent, &stored.scope());
            let committed = self.ledger.patient().commit(commit).await;
            if let Some(states) = problems::unless_conflict(committed)? {
                self.clear_deleted(&tombstone, states[0].version, request.id).await?;
                return Ok(id.to_string());
            }
        }
    }

    /// Deletes what belonged to the chat of a tombstone that we hold, and lets go of that.
    pub(super) async fn clear_deleted(
        &self,
        tombstone: &str,
        version: u64,
        request_id: String,
    ) -> Result<(), Problem> {
        let scope = tombstone.rsplit('/').next().unwrap_or_default().to_owned();
        self.close_sessions(pb::CloseSessionsRequest { scope, sessions: Vec::new() }).await?;
        let mut commit = Commit::default();
        commit.write(tombstone, version, &request_id).placement = Some(pb::Placement::default());
        problems::unless_conflict(self.ledger.patient().commit(commit).await).map(drop)
    }
}
