//! Which workers are connected to any gateway. Each has a ref that its gateway holds.
//!
//! The commits that make and delete it also record the worker's token, which no step does.

use std::collections::BTreeMap;

use threadle_proto::{Problem, pb};
use threadle_record::canonical;
use threadle_service::Commit;
use threadle_service::changes::{self, WORKER_CONNECTED, WORKER_LEFT};
use threadle_service::ledger::decode;

use crate::Gateway;

const PREFIX: &str = "worker/";

canonical! {
    pub struct Presence {
        agents: Vec<String>,
        answers_questions: bool,
        token: String,
        id: String,
    }
}

impl Presence {
    fn record(&self, method: &str, commit: &mut Commit) {
        let subjects = self.agents.iter().chain([&self.id]).cloned().collect();
        changes::add(commit, &self.token, method, subjects);
    }
}

impl Gateway {
    /// Returns what to [`withdraw`](Self::withdraw).
    pub(super) async fn announce(
        &self,
        hello: &pb::Hello,
        token: &str,
    ) -> Result<Presence, Problem> {
        let presence = Presence {
            agents: hello.agents.clone(),
            answers_questions: hello.answers_questions,
            token: token.to_owned(),
            id: format!("{:016x}", fastrand::u64(..)),
        };
        let (name, mut commit) = (format!("{PREFIX}{}", presence.id), Commit::default());
        commit.write(&name, 0, &presence).placement = Some(self.ledger.hold("").await?);
        presence.record(WORKER_CONNECTED, &mut commit);
        let all = self.ledger.list_all(PREFIX).await?;
        for left_by_a_crash in all.iter().filter(|it| !it.held) {
            commit.delete(&left_by_a_crash.name);
            decode::<Presence>(&left_by_a_crash.value)?.record(WORKER_LEFT, &mut commit);
        }
        self.ledger.commit(commit).await?;
        Ok(presence)
    }

    pub(super) async fn withdraw(&self, presence: Presence) {
        let mut commit = Commit::default();
        commit.delete(&format!("{PREFIX}{}", presence.id));
        presence.record(WORKER_LEFT, &mut commit);
        if let Err(problem) = self.ledger.commit(commit).await {
            tracing::warn!("a worker that left is still listed: {problem}");
        }
    }

    async fn present(&self) -> Result<Vec<Presence>, Problem> {
        self.ledger
            .list_all(PREFIX)
            .await?
            .iter()
            .filter(|it| it.held)
            .map(|it| decode(&it.value))
            .collect()
    }

    /// How many workers are connected under each name.
    pub async fn worker_counts(&self) -> Result<BTreeMap<String, u32>, Problem> {
        let mut counts = BTreeMap::new();
        for agent in self.present().await?.into_iter().flat_map(|worker| worker.agents) {
            *counts.entry(agent).or_default() += 1;
        }
        Ok(counts)
    }

    pub async fn worker_answers_questions(&self, agent: &str) -> Result<bool, Problem> {
        let serves = |worker: &Presence| {
            worker.answers_questions && worker.agents.iter().any(|it| it == agent)
        };
        Ok(self.present().await?.iter().any(serves))
    }
}
