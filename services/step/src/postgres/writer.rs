//! Gathers the commits that are waiting into batches, each of which is one statement and one sync.

use std::sync::Arc;

use threadle_service::Host;
use tokio::sync::{Mutex, mpsc, oneshot};

use super::batch::{self, Outcome};
use super::pool::Pool;
use super::server::Server;
use super::watcher::Herald;
use crate::StoreError;
use crate::prepared::Prepared;

/// One batch can be worked on while the other waits for the disk or the network.
const WRITERS: usize = 2;
/// Some hundreds of steps.
const MAX_WEIGHT: usize = 2 << 20;
const QUEUE: usize = 4096;

type Job = (Prepared, oneshot::Sender<Outcome>);

pub struct Writer(mpsc::Sender<Job>);

impl Writer {
    pub fn start(host: &Host, server: &Arc<Server>, herald: &Arc<Herald>) -> Self {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..WRITERS {
            host.spawn(write(Arc::clone(&queue), Pool::new(server, 1), Arc::clone(herald)));
        }
        Self(jobs)
    }

    pub async fn commit(&self, commit: Prepared) -> Outcome {
        let (reply, outcome) = oneshot::channel();
        self.0.send((commit, reply)).await.map_err(|_| StoreError::Closed)?;
        outcome.await.map_err(|_| StoreError::Closed)?
    }
}

async fn write(queue: Arc<Mutex<mpsc::Receiver<Job>>>, pool: Pool, herald: Arc<Herald>) {
    while let Some(jobs) = gather(&queue).await {
        let (commits, replies): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        let outcomes = batch::commit(&pool, &herald, &commits).await;
        let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error); commits.len()]);
        for (reply, outcome) in replies.into_iter().zip(outcomes) {
            let _ = reply.send(outcome);
        }
    }
}

async fn gather(queue: &Mutex<mpsc::Receiver<Job>>) -> Option<Vec<Job>> {
    let mut queue = queue.lock().await;
    let first = queue.recv().await?;
    let (mut weight, mut jobs) = (batch::weight(&first.0), vec![first]);
    while weight < MAX_WEIGHT
        && let Ok(job) = queue.try_recv()
    {
        weight += batch::weight(&jobs.push_mut(job).0);
    }
    Some(jobs)
}
