//! Deletes a thread's refs, logs and mailboxes. Its forks may share its steps, so those are left
//! for a collection.

use std::collections::BTreeSet;
use std::sync::Arc;

use threadle_proto::{Problem, pb};
use threadle_record::thread::Request;
use threadle_service::{Commit, problems, tombstone};
use tonic::Code;

use crate::Threads;
use crate::chores::{Chore, Closing};
use crate::error::Refusal;
use crate::receipt::{self, Receipt};
use crate::stored::Stored;

impl Threads {
    pub async fn delete(self: &Arc<Self>, request: &Request, id: &str) -> Result<String, Problem> {
        loop {
            // The receipt is read second: it is written by the commit that takes the thread away.
            let found = Stored::find(&self.ledger, id).await;
            if let Some(first) = receipt::recall(&self.ledger, request).await? {
                return Ok(first.concat());
            }
            let (stored, mut commit) = (found?, Commit::default());
            let id = stored.thread.id.to_string();
            receipt::remember(&mut commit, request, vec![id.clone()]);
            if self.remove(&stored, commit).await? {
                return Ok(id);
            }
        }
    }

    /// Deletes the thread in this commit. `false` if it has changed since it was read.
    pub async fn remove(
        self: &Arc<Self>,
        stored: &Stored,
        mut commit: Commit,
    ) -> Result<bool, Problem> {
        let id = stored.thread.id;
        if stored.live_run().is_some() {
            return Err(Refusal::Running.problem("delete", id));
        }
        tombstone::bury(&self.ledger, &mut commit, stored.claim(), "").await?;
        crate::plans::tell_deleted(&stored.thread, &mut commit);
        self.ledger.delete_all(&mut commit, &Receipt::prefix(id)).await?;
        let sessions = match self.sessions_made_by(&id.to_string()).await {
            // Somebody has just deleted it, perhaps with this very request.
            Err(problem) if problem.code == Code::NotFound => return Ok(false),
            sessions => sessions?,
        };
        let closing = Closing { scope: id.to_string(), sessions };
        let chores = self.plan_chores(&mut commit, vec![Chore::Close(closing)]).await?;
        let states = problems::unless_conflict(self.ledger.commit(commit).await)?;
        Ok(states.map(|states| chores.start(self, &states)).is_some())
    }

    /// Each agent and session in the thread's own steps.
    async fn sessions_made_by(&self, id: &str) -> Result<Vec<(String, String)>, Problem> {
        let mut request = pb::ListStepsRequest {
            thread_id: id.to_owned(),
            page_size: 1000,
            omit_bodies: true,
            ..Default::default()
        };
        let mut sessions = BTreeSet::new();
        loop {
            let page = self.steps.clone().list_steps(request.clone()).await?.into_inner();
            let reached_shared = page.steps.iter().any(|step| step.thread_id != id);
            sessions.extend(
                page.steps
                    .into_iter()
                    .filter(|step| step.thread_id == id)
                    .map(|step| (step.agent, step.session_id)),
            );
            request.page_token = page.next_page_token;
            if reached_shared || request.page_token.is_empty() {
                return Ok(sessions.into_iter().collect());
            }
        }
    }
}
