//! Two replicas of every service, on PostgreSQL and Redis, keep their promises through faults.
//!
//! `docs/faults.md` says how to run more of them.

mod agents;
mod checker;
mod cluster;
mod load;
mod pauses;
mod schedule;

use std::time::{Duration, Instant};

use threadle_tests::{PATIENCE, Part};
use tokio::task::block_in_place;

use self::checker::{Broken, check};
use self::cluster::{Cluster, Replica};
use self::load::Load;
use self::schedule::{Harm, Schedule};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

#[tokio::test(flavor = "multi_thread")]
async fn no_fault_loses_a_write_repeats_work_or_strands_a_thread() {
    let Some(mut cluster) = Cluster::start().await else { return };
    let (seed, count) = (setting("THREADLE_FAULT_SEED", 1), setting("THREADLE_FAULTS", 40));
    let schedule = Schedule::new(seed, count, &cluster);
    println!("seed {seed}: {count} faults: {schedule}");
    // Faults overlap, so both replicas of a service may be out of reach for long.
    let (load, began) = (Load::start(&cluster, 2 * PATIENCE).await, Instant::now());
    block_in_place(|| schedule.inflict(&mut cluster));
    println!("the faults took {:.0?}", began.elapsed());
    let told = load.finish().await;
    println!("after {:.0?}, clients had been told of {told}", began.elapsed());
    println!("{}", cluster.agents);
    let findings = check(&cluster, &told).await;
    println!("after {:.0?}, the checker had {} findings", began.elapsed(), findings.len());
    cluster.assert_sound(&findings);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rolling_restart_fails_no_call_and_interrupts_no_tool() {
    let Some(mut cluster) = Cluster::start().await else { return };
    // As long as the SDK waits by default.
    let load = Load::start(&cluster, Duration::from_secs(60)).await;
    for replica in &mut cluster.replicas {
        load.until_progress().await;
        block_in_place(|| replica.suffer(Harm::Restart, Duration::ZERO));
    }
    let told = load.finish().await;
    println!("clients were told of {told}");
    cluster.assert_sound(&check(&cluster, &told).await);
    assert_eq!((cluster.agents.interrupted(), told.unanswerable), (0, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_job_finishes_while_one_replica_of_each_service_stays_cut_off_from_its_records() {
    let Some(cluster) = Cluster::start().await else { return };
    let load = Load::start(&cluster, PATIENCE).await;
    load.until_progress().await;
    let _isolated: Vec<_> = cluster.replicas.iter().step_by(2).map(Replica::isolate).collect();
    load.until_progress().await;
    let told = load.finish().await;
    cluster.assert_sound(&check(&cluster, &told).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_checker_finds_a_step_recorded_twice_once_fencing_is_removed() {
    let Some(mut cluster) = Cluster::start().await else { return };
    let load = Load::start(&cluster, PATIENCE).await;
    load.until_progress().await;
    cluster.remove_fencing();
    let began = Instant::now();
    for index in (0..2).cycle() {
        // Long enough for the other replica to take its threads over.
        let away = Duration::from_secs(6);
        block_in_place(|| cluster.replica(Part::Thread, index).suffer(Harm::Isolate, away));
        load.until_progress().await;
        let findings = checker::check_threads(&cluster.client, &load.told()).await;
        if let Some(found) = findings.iter().find(|found| found.broken == Broken::StepOnce) {
            return println!("{found}");
        }
        assert!(began.elapsed() < 2 * PATIENCE, "the checker found only {findings:#?}");
    }
}
