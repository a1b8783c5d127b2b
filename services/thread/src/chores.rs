//! Effects that must follow a commit: a notification, or the cleanup after a deleted thread.
//!
//! Each is stored in that very commit and deleted once it is done, so a crash repeats it and never
//! loses it. What its own process leaves undone, any server takes over.

use std::sync::Arc;
use std::time::Duration;

use threadle_config::Config;
use threadle_proto::{Problem, pb};
use threadle_record::canonical;
use threadle_service::ledger::{Claims, decode};
use threadle_service::{Commit, Mode, Signal, now, problems};

use crate::Threads;
use crate::notify::{self, Notification};

const QUEUE: &str = "chores";
/// A command is about to exit, so it waits out only a retry that is as near as this.
const COMMAND_PATIENCE: Duration = Duration::from_secs(2);
const CLOSE_AGAIN_AFTER: Duration = Duration::from_secs(10);

canonical! {
    pub enum Chore {
        Notify(Notification) = 0,
        Close(Closing) = 1,
    }
}

canonical! {
    pub struct Closing {
        pub scope: String,
        /// Agents, each with a session of theirs.
        pub sessions: Vec<(String, String)>,
    }
}

/// A chore, and how often it has failed.
type Record = (Chore, u32);

/// Chores that are in a commit, each with its place among the commit's writes.
pub struct Planned(Vec<(usize, String, Chore, Signal)>);

impl Chore {
    pub fn is_needed(&self, config: &Config) -> bool {
        !matches!(self, Self::Notify(_)) || config.notify.is_set()
    }
}

impl Planned {
    pub fn start(self, threads: &Arc<Threads>, states: &[pb::RefState]) {
        for (index, name, chore, signal) in self.0 {
            start(
                threads,
                pb::RefVersion { name, version: states[index].version },
                (chore, 0),
                signal,
            );
        }
    }
}

impl Threads {
    pub async fn plan_chores(
        &self,
        commit: &mut Commit,
        chores: Vec<Chore>,
    ) -> Result<Planned, Problem> {
        let mut planned = Vec::new();
        for chore in chores {
            let name = format!("chore/{:032x}", fastrand::u128(..));
            planned.push((
                commit.writes(),
                name.clone(),
                chore.clone(),
                self.patient.signal(&name),
            ));
            commit.write(&name, 0, &(chore, 0_u32)).placement =
                Some(self.patient.hold(QUEUE).await?);
        }
        Ok(Planned(planned))
    }

    async fn attempt(&self, chore: &Chore) -> Result<(), String> {
        match chore {
            Chore::Notify(notification) => {
                notify::deliver(&self.host.config.notify, notification).await
            }
            Chore::Close(Closing { scope, sessions }) => {
                let sessions = sessions
                    .iter()
                    .cloned()
                    .map(|(agent, session_id)| pb::AgentSession { agent, session_id });
                let request =
                    pb::CloseSessionsRequest { scope: scope.clone(), sessions: sessions.collect() };
                self.gateway.clone().close_sessions(request).await.map_err(|status| {
                    format!("cannot close the sessions of {scope}: {}", status.message())
                })?;
                let request = pb::DeleteMailboxesRequest { thread_id: scope.clone() };
                let deleted = self.bus.clone().delete_mailboxes(request).await;
                deleted.map(drop).map_err(|status| {
                    format!("cannot delete the mailboxes of {scope}: {}", status.message())
                })
            }
        }
    }

    async fn see_through(
        &self,
        held: pb::RefVersion,
        (chore, mut failures): Record,
    ) -> Result<(), Problem> {
        let mut commit = Commit::default();
        loop {
            let Err(cause) = self.attempt(&chore).await else {
                commit.delete(&held.name);
                break;
            };
            failures += 1;
            let delay = match chore {
                Chore::Notify(_) => self.host.config.notify.retry.delay(failures),
                Chore::Close(_) => Some(CLOSE_AGAIN_AFTER),
            };
            match delay {
                Some(delay) if self.host.mode == Mode::Command && delay <= COMMAND_PATIENCE => {
                    tokio::time::sleep(delay).await
                }
                Some(delay) => {
                    tracing::warn!("{cause}; a server on this store will try again");
                    let placement = pb::Placement {
                        owner: String::new(),
                        queue: QUEUE.to_owned(),
                        due_at: now() + delay.as_millis() as u64,
                    };
                    commit.write(&held.name, held.version, &(chore, failures)).placement =
                        Some(placement);
                    break;
                }
                None => {
                    tracing::error!("{cause}; giving up after {failures} attempts");
                    commit.delete(&held.name);
                    break;
                }
            }
        }
        problems::unless_conflict(self.patient.commit(commit).await).map(drop)
    }
}

fn start(threads: &Arc<Threads>, held: pb::RefVersion, record: Record, signal: Signal) {
    let shared = Arc::clone(threads);
    threads.host.spawn_work(async move {
        if let Err(problem) = shared.see_through(held, record).await {
            tracing::error!("cannot record what became of a chore: {problem}");
        }
        drop(signal);
    });
}

pub async fn take_over(threads: Arc<Threads>) {
    let (mut claims, queues) = (Claims::new(&threads.ledger), [QUEUE.to_owned()]);
    while !threads.host.draining.is_cancelled() {
        for (claimed, signal) in claims.next(&queues, 16).await {
            let version = claimed.state.unwrap_or_default().version;
            match decode(&claimed.value) {
                Ok(record) => {
                    start(&threads, pb::RefVersion { name: claimed.name, version }, record, signal)
                }
                Err(problem) => tracing::error!("cannot read {}: {problem}", claimed.name),
            }
        }
    }
}
