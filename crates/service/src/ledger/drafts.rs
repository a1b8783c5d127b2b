//! Shows a turn's activity to watchers in other processes, as coalesced and unsynced chunks.

use std::time::Duration;

use prost::Message;
use threadle_proto::pb;
use threadle_proto::pb::activity::Kind;
use tokio::time::Instant;

use super::{Commit, Ledger};

/// A turn that ends sooner than this writes no drafts at all.
const INTERVAL: Duration = Duration::from_millis(100);
/// That a turn has begun is not worth a write of its own, unless nothing follows for this long.
const SILENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Drafts {
    pending: Vec<Kind>,
    due: Option<Instant>,
}

impl Drafts {
    pub fn push(&mut self, activity: Kind) {
        let due =
            Instant::now() + if matches!(activity, Kind::Started(_)) { SILENCE } else { INTERVAL };
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
        match (self.pending.last_mut(), activity) {
            (Some(Kind::Text(text)), Kind::Text(more))
            | (Some(Kind::Reasoning(text)), Kind::Reasoning(more)) => text.push_str(&more),
            (Some(Kind::Progress(line)), Kind::Progress(newer)) => *line = newer,
            (_, activity) => self.pending.push(activity),
        }
    }

    /// Waits until it is time to [`flush`](Self::flush). It is safe to cancel.
    pub async fn due(&self) {
        match self.due {
            Some(due) => tokio::time::sleep_until(due).await,
            None => std::future::pending().await,
        }
    }

    /// Appends what is pending to the drafts of `name`, if `claim` still holds.
    pub async fn flush(&mut self, ledger: &Ledger, name: &str, claim: pb::RefVersion) {
        let mut commit = Commit::default();
        commit.check(claim);
        for kind in std::mem::take(self).pending {
            let activity = pb::Activity { kind: Some(kind) };
            commit.append_bytes(name, pb::Log::Drafts, activity.encode_to_vec());
        }
        // A draft is not worth waiting for, or failing a turn for.
        let hasty = Ledger { patience: Some(Duration::ZERO), ..ledger.clone() };
        if let Err(problem) = hasty.commit(commit).await {
            tracing::debug!("a draft was dropped: {problem}");
        }
    }
}
