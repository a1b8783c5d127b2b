//! Which workers are connected to any gateway. Each has a ref that its gateway holds.

use std::collections::BTreeMap;

use threadle_proto::{Problem, pb};
use threadle_record::canonical;
use threadle_service::Commit;
use threadle_service::ledger::decode;

use crate::Gateway;

const PREFIX: &str = "worker/";

canonical! {
    struct Presence {
        agents: Vec<String>,
        answers_questions: bool,
    }
}

impl Gateway {
    /// Returns the name to [`withdraw`](Self::withdraw).
    pub(super) async fn announce(&self, hello: &pb::Hello) -> Result<String, Problem> {
        let name = format!("{PREFIX}{:032x}", fastrand::u128(..));
        let presence =
            Presence { agents: hello.agents.clone(), answers_questions: hello.answers_questions };
        let mut commit = Commit::default();
        commit.write(&name, 0, &presence).placement = Some(self.ledger.hold("").await?);
        for left_by_a_crash in self
            .ledger
            .list_all(PREFIX)
            .await?
            .iter()
            .filter(|it| !it.held && !self.ledger.is_ours(it))
        {
            commit.delete(&left_by_a_crash.name);
        }
        self.ledger.commit(commit).await?;
        Ok(name)
    }

    pub(super) async fn withdraw(&self, name: String) {
        let mut commit = Commit::default();
        commit.delete(&name);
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
