//! Measures how long work stands still when a replica is lost and stays away.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use threadle_client::pb::thread_event::Kind;
use threadle_client::{Client, pb};
use threadle_tests::Part;
use tokio::task::{JoinSet, block_in_place};

use super::cluster::Cluster;
use super::schedule::Harm;
use crate::common::{ENDLESS, run_request};

const THREADS: usize = 6;
const AWAY: Duration = Duration::from_secs(20);

/// Keeps the longest time between two steps of a thread that never ends.
async fn run_for_ever(client: Client, longest: Arc<Mutex<Duration>>) {
    let options = Some(pb::RunOptions { max_steps: u32::MAX, ..Default::default() });
    let mut events =
        client.run(pb::RunThreadRequest { options, ..run_request(ENDLESS, "x", "model") });
    let mut last = Instant::now();
    while let Some(event) = events.try_next().await.unwrap() {
        if let Some(Kind::Step(_)) = event.kind {
            let mut longest = longest.lock().unwrap();
            *longest = longest.max(std::mem::replace(&mut last, Instant::now()).elapsed());
        }
    }
    panic!("the thread stopped");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it is a measurement, and takes minutes"]
async fn measure_the_longest_pause_when_a_replica_is_lost() {
    let Some(mut cluster) = Cluster::start().await else { return };
    for part in [Part::Thread, Part::Gateway, Part::Step] {
        for harm in [Harm::Restart, Harm::Kill, Harm::Freeze, Harm::Isolate] {
            // New threads each time, so that the victim has its share of them.
            let (client, longest) = (cluster.client.clone(), Arc::<Mutex<Duration>>::default());
            let run = |_| run_for_ever(client.clone(), Arc::clone(&longest));
            let mut threads: JoinSet<_> = (0..THREADS).map(run).collect();
            tokio::time::sleep(Duration::from_secs(3)).await;
            let usual = std::mem::take(&mut *longest.lock().unwrap());
            block_in_place(|| cluster.replica(part, 0).suffer(harm, AWAY));
            // A thread that waited for the victim to return shows its pause now.
            tokio::time::sleep(Duration::from_secs(3)).await;
            println!(
                "{harm:?} {part:?}: {:.1?}, against {usual:.1?} before",
                longest.lock().unwrap()
            );
            assert!(threads.try_join_next().is_none());
            threads.shutdown().await;
            let state = pb::ThreadState::Running.into();
            let mut running = client.threads(pb::ThreadFilter { state, ..Default::default() });
            while let Some(thread) = running.try_next().await.unwrap() {
                client.cancel(&thread.id).await.unwrap();
            }
        }
    }
}
