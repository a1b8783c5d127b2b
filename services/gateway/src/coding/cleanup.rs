//! Deletes agents' own copies of the forks that answered questions.
//!
//! A role's own session is left to its agent, since a fork of the thread may still branch from it.

use std::sync::Arc;
use std::time::Duration;

use threadle_acp::{Access, AcpError};
use threadle_config::AgentKind;
use threadle_proto::{Problem, pb};
use threadle_service::ledger::decode;
use threadle_service::{Commit, Ledger, now, problems};

use super::{FORK_PREFIX, OwnSession, WORK_PREFIX, launch};
use crate::Gateway;

const SWEEP_EVERY: Duration = Duration::from_secs(10 * 60);

impl Gateway {
    /// Forgets the sessions of a scope that is being closed, and has its forks deleted.
    pub async fn close_own_sessions(
        &self,
        commit: &mut Commit,
        scope: &str,
    ) -> Result<(), Problem> {
        let sessions = self.ledger.list_all(&format!("{WORK_PREFIX}{scope}/")).await?;
        sessions.iter().for_each(|found| commit.delete(&found.name));
        self.delete_own_forks(&format!("{scope}/"), |_| true).await
    }

    pub async fn delete_own_fork(&self, scope: &str, session: &str) -> Result<(), Problem> {
        self.delete_own_forks(&format!("{scope}/{session}"), |_| true).await
    }

    pub async fn delete_expired_forks(&self) -> Result<(), Problem> {
        self.delete_own_forks("", |own| own.expires_at <= now()).await
    }

    /// A server's chore. Without one, expired forks go when a coding agent is next asked.
    pub async fn keep_deleting_expired_forks(self: Arc<Self>) {
        loop {
            tokio::time::sleep(self.host.config.acp.fork_ttl.min(SWEEP_EVERY)).await;
            if let Err(problem) = self.delete_expired_forks().await {
                tracing::warn!("cannot look for expired forks: {problem}");
            }
        }
    }

    /// Returns once the forks are marked. If their deletion is cut short, a sweep finds them.
    async fn delete_own_forks(
        &self,
        prefix: &str,
        is_due: fn(&OwnSession) -> bool,
    ) -> Result<(), Problem> {
        for found in self.ledger.list_all(&format!("{FORK_PREFIX}{prefix}")).await? {
            let own: OwnSession = decode(&found.value)?;
            if !is_due(&own) {
                continue;
            }
            let expires_at = now() + SWEEP_EVERY.as_millis() as u64;
            let (own, mut commit) = (OwnSession { mark: 0, expires_at, ..own }, Commit::default());
            commit.write(&found.name, found.state.unwrap_or_default().version, &own);
            if let Some(states) = problems::unless_conflict(self.ledger.commit(commit).await)? {
                self.delete_later(
                    pb::RefVersion { name: found.name, version: states[0].version },
                    own,
                );
            }
        }
        Ok(())
    }

    fn delete_later(&self, at: pb::RefVersion, own: OwnSession) {
        let (ledger, pools) = (self.ledger.clone(), Arc::clone(&self.coding));
        let agent = self.host.config.agent(&own.agent);
        self.host.spawn_work(async move {
            let deleted = match agent.as_ref().map(|agent| &agent.kind) {
                Ok(AgentKind::Acp(config)) => {
                    pools.main.delete(&launch(config, &own.cwd, Access::ReadOnly), &own.id).await
                }
                _ => Ok(()),
            };
            forget(&ledger, at, &own, deleted).await;
        });
    }
}

/// Deletes a fork's ref, even if the agent refused: trying again would not change its mind.
pub(super) async fn forget(
    ledger: &Ledger,
    at: pb::RefVersion,
    own: &OwnSession,
    deleted: Result<(), AcpError>,
) {
    if let Err(error) = deleted {
        tracing::warn!("the agent {} kept its session {}: {error}", own.agent, own.id);
    }
    let mut commit = Commit::default();
    commit.delete(&at.name);
    commit.check(at);
    if let Err(problem) = problems::unless_conflict(ledger.commit(commit).await) {
        tracing::warn!("cannot forget a fork: {problem}");
    }
}
