//! How long commits take, and how much work waits in the ledger's queues.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use threadle_proto::pb;
use threadle_service::metrics::{self, Counter, Gauges, Histogram, QUICK, add, labels};

use crate::{Store, StoreError};

struct Commits {
    seconds: Histogram,
    conflicts: Counter,
    failures: Counter,
}

static COMMITS: LazyLock<Option<Commits>> = LazyLock::new(|| {
    metrics::declare(|registry| {
        let seconds = Histogram::new(QUICK.iter().copied());
        Commits {
            seconds: add(registry, "commit_seconds", "Time until a commit was on disk", seconds),
            conflicts: add(
                registry,
                "commit_conflicts",
                "Commits that lost a race",
                Counter::default(),
            ),
            failures: add(
                registry,
                "commit_failures",
                "Commits that failed otherwise",
                Counter::default(),
            ),
        }
    })
});

pub fn declare(store: &Arc<dyn Store>) {
    if COMMITS.is_none() {
        return;
    }
    let store = Arc::clone(store);
    metrics::survey(move |mut registry| {
        let store = Arc::clone(&store);
        async move {
            let help = "Work that is due and that no replica has claimed";
            let depth = add(&mut registry, "queue_depth", help, Gauges::default());
            let count = |queue: &str, agent: &str, due: u64| {
                let labels = labels([("queue", queue), ("agent", agent)]);
                depth.get_or_create(&labels).inc_by(due.cast_signed());
            };
            count("threads", "", 0);
            for backlog in store.backlog().await? {
                match backlog.queue.split_once('/') {
                    Some((queue, agent)) => count(queue, &metrics::agent_label(agent), backlog.due),
                    None => count(&backlog.queue, "", backlog.due),
                }
            }
            Ok(registry)
        }
    });
}

/// Reads the clock only if metrics are on.
pub struct CommitTimer(Option<Instant>);

impl CommitTimer {
    pub fn start() -> Self {
        Self(COMMITS.as_ref().map(|_| Instant::now()))
    }

    pub fn stop(self, result: &Result<Vec<pb::RefState>, StoreError>) {
        let (Some(commits), Some(began)) = (&*COMMITS, self.0) else { return };
        match result {
            Ok(_) => commits.seconds.observe(began.elapsed().as_secs_f64()),
            Err(StoreError::Conflict(_)) => _ = commits.conflicts.inc(),
            Err(_) => _ = commits.failures.inc(),
        }
    }
}
