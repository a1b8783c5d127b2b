//! Deletes a plan after the threads of its tasks, so whatever a crash leaves can be deleted again.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use threadle_plan::record::State;
use threadle_proto::{Problem, pb};
use threadle_record::Millis;
use threadle_record::thread::Request;
use threadle_service::changes::{self, Call};
use threadle_service::{Commit, problems, tombstone};

use super::Plans;
use super::control::refusal;
use super::stored::{EVERY_PLAN, Stored};
use crate::retention::{DELETIONS_AT_ONCE, recorded};
use crate::{list, receipt};

fn is_final(stored: &Stored) -> bool {
    matches!(stored.plan.state, State::Ended | State::Cancelled)
}

impl Plans {
    pub(super) async fn delete(
        self: &Arc<Self>,
        request: &Request,
        id: &str,
    ) -> Result<String, Problem> {
        let ledger = &self.threads.ledger;
        loop {
            // The receipt is read second: it is written by the commit that takes the plan away.
            let found = Stored::find(ledger, id).await;
            if let Some(first) = receipt::recall(ledger, request).await? {
                return Ok(first.concat());
            }
            let (stored, mut commit) = (found?, Commit::default());
            let id = stored.plan.id.to_string();
            if stored.is_running() {
                return Err(refusal("delete", &stored));
            }
            if !is_final(&stored) {
                // Or it could be resumed while its threads go.
                self.cancel(&id).await?;
                continue;
            }
            receipt::remember(&mut commit, request, vec![id.clone()]);
            if self.remove(&stored, commit).await? {
                return Ok(id);
            }
        }
    }

    /// Deletes the plans that ended, or were cancelled, before `cutoff`.
    pub async fn delete_older(&self, cutoff: Millis) -> Result<(), Problem> {
        for found in self.threads.ledger.list_labelled(EVERY_PLAN.to_owned()).await? {
            let stored = Stored::read(found)?;
            if is_final(&stored) && stored.plan.updated_at < cutoff {
                match recorded("DeletePlan", self.remove(&stored, Commit::default())).await {
                    Err(problem) if problem.reason != "THREAD_RUNNING" => return Err(problem),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// `false` if the plan or one of its threads has changed since it was read.
    async fn remove(&self, stored: &Stored, mut commit: Commit) -> Result<bool, Problem> {
        let (threads, id) = (&self.threads, stored.plan.id);
        let labelled = threads.ledger.list_labelled(list::user_label("plan", &id.to_string()));
        let removals = stream::iter(labelled.await?).map(|found| async move {
            let task = crate::stored::Stored::read(found)?;
            // A fork has the label too, and belongs to whoever made it.
            let is_fork = task.thread.plan != Some(id);
            // Each thread gets a record of its own, and the call's is left for the plan.
            let call = Call::current().as_ref().map(Call::again);
            let removal = changes::within(call, threads.remove(&task, Commit::default()));
            Ok::<_, Problem>(is_fork || removal.await?)
        });
        let removed: Vec<_> = removals.buffer_unordered(DELETIONS_AT_ONCE).try_collect().await?;
        if removed.contains(&false) {
            return Ok(false);
        }
        let doomed = pb::RefVersion { name: stored.name.clone(), version: stored.state.version };
        tombstone::bury(&threads.ledger, &mut commit, doomed, "").await?;
        Ok(problems::unless_conflict(threads.ledger.commit(commit).await)?.is_some())
    }
}
