//! `[store] retention`: deletes the threads, plans and sessions that finished long enough ago, and
//! then has the store collect. Of all the servers on a store, one does each round.

use std::sync::Arc;
use std::time::Duration;

use futures::{TryStreamExt, stream};
use threadle_proto::{Problem, pb, timestamp};
use threadle_record::Millis;
use threadle_record::thread::Rest;
use threadle_service::changes::{self, Call};
use threadle_service::ledger::decode;
use threadle_service::{Commit, now, problems};

use crate::plans::Plans;
use crate::stored::Stored;
use crate::{Threads, list};

pub const DELETIONS_AT_ONCE: usize = 32;

/// Holds when the last round began.
const ROUND: &str = "retention";
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_PERIOD: Duration = Duration::from_secs(6 * 3600);

pub async fn keep(threads: Arc<Threads>, plans: Arc<Plans>, retention: Duration) {
    let period = (retention / 10).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
    while !threads.host.draining.is_cancelled() {
        let round = async {
            if threads.take_round(period).await? {
                let cutoff = now().saturating_sub(retention.as_millis() as Millis);
                plans.delete_older(cutoff).await?;
                threads.delete_older(pb::ThreadState::Ended, cutoff).await?;
                threads.delete_older(pb::ThreadState::Cancelled, cutoff).await?;
                threads.delete_older_sessions(cutoff).await?;
                let request = pb::CollectStoreRequest { shrink: false };
                threads.steps.clone().collect_store(request).await?;
            }
            Ok::<_, Problem>(())
        };
        if let Err(problem) = round.await {
            tracing::warn!("a round of `[store] retention` was not finished: {problem}");
        }
        tokio::time::sleep(period / 4).await;
    }
}

/// Has a deletion recorded as retention's.
pub fn recorded<F: Future>(method: &str, deletion: F) -> impl Future<Output = F::Output> + use<F> {
    changes::within(Some(Call::by(changes::RETENTION, method)), deletion)
}

impl Threads {
    async fn take_round(&self, period: Duration) -> Result<bool, Problem> {
        let found = self.patient.get(ROUND).await?;
        let last: Millis = found.as_ref().map_or(Ok(0), |found| decode(&found.value))?;
        if now().abs_diff(last) < period.as_millis() as Millis {
            return Ok(false);
        }
        let (mut commit, state) = (Commit::default(), found.and_then(|found| found.state));
        commit.write(ROUND, state.unwrap_or_default().version, &now());
        Ok(problems::unless_conflict(self.patient.commit(commit).await)?.is_some())
    }

    /// A plan's threads are left to go with the plan.
    async fn delete_older(
        self: &Arc<Self>,
        state: pb::ThreadState,
        cutoff: Millis,
    ) -> Result<(), Problem> {
        let labels = vec![list::state_label(state)];
        let mut request = pb::ListRefsRequest { labels, ..Default::default() };
        while let page = self.ledger.list(request.clone()).await?
            && let Some(last) = page.last()
        {
            request.before_position = last.position;
            let delete = |stored: Stored| async move {
                let thread = &stored.thread;
                let is_over = matches!(thread.rest, Rest::Ended | Rest::Cancelled)
                    && stored.live_run().is_none();
                if is_over && thread.plan.is_none() && thread.updated_at < cutoff {
                    recorded("DeleteThread", self.remove(&stored, Commit::default())).await?;
                }
                Ok(())
            };
            let listed = stream::iter(page.into_iter().map(Stored::read));
            listed.try_for_each_concurrent(DELETIONS_AT_ONCE, delete).await?;
        }
        Ok(())
    }

    async fn delete_older_sessions(&self, cutoff: Millis) -> Result<(), Problem> {
        let (state, cutoff) = (pb::SessionState::Closed.into(), timestamp(cutoff));
        let mut request = pb::ListSessionsRequest { state, ..Default::default() };
        loop {
            let page = self.sessions.clone().list_sessions(request.clone()).await?.into_inner();
            for session in page.sessions {
                if session.updated_at.is_some_and(|at| at.seconds < cutoff.seconds) {
                    let request =
                        pb::DeleteSessionRequest { session_id: session.id, ..Default::default() };
                    recorded("DeleteSession", self.sessions.clone().delete_session(request))
                        .await?;
                }
            }
            if page.next_page_token.is_empty() {
                return Ok(());
            }
            request.page_token = page.next_page_token;
        }
    }
}
