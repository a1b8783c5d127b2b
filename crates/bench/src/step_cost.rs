//! What a step costs in each service and in PostgreSQL. CPU time is the kernel's count for each
//! process, so it holds up on a machine that is busy with other things.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::Context;

use crate::Bench;
use crate::deployment::memory_mib;
use crate::postgres::Postgres;
use crate::review_loop::{CONCURRENT_THREADS, Engine, STEPS_PER_THREAD, WORKLOAD};

/// In the order in which they are started.
const SERVICES: [&str; 3] = ["step", "gateway", "thread"];
/// Linux reports CPU time in hundredths of a second.
const MICROSECONDS_A_TICK: f64 = 1e4;
const SLOW_THREADS: usize = 2000;

pub async fn step_cost(bench: &Bench<'_>) -> anyhow::Result<()> {
    let engine = Engine::start(bench).await?;
    engine.warm_up().await?;
    measure(bench, &engine, "instant", CONCURRENT_THREADS, Duration::from_secs(15)).await?;
    drop(engine);

    // An agent that takes a second keeps many steps open, and they arrive in smaller batches.
    let engine = Engine::with_agent(bench, "slow-worker").await?;
    engine.run_thread(1).await?;
    let idle = memory(&engine, "VmRSS")?;
    measure(bench, &engine, "slow", SLOW_THREADS, Duration::ZERO).await?;
    for ((name, idle), peak) in SERVICES.iter().zip(idle).zip(memory(&engine, "VmHWM")?) {
        bench.record(WORKLOAD, &format!("{name}_idle_rss"), idle, "MiB");
        let each = (peak - idle) * 1024.0 / SLOW_THREADS as f64;
        bench.record(WORKLOAD, &format!("{name}_rss_an_open_step"), each, "KiB");
    }
    let database = processes(database(&engine)?)?.into_iter();
    let shares = database.filter_map(|id| memory_mib(id, "smaps_rollup", "Pss").ok());
    bench.record(WORKLOAD, "postgres_pss", shares.sum(), "MiB");
    Ok(())
}

async fn measure(
    bench: &Bench<'_>,
    engine: &Engine,
    agent: &str,
    threads: usize,
    limit: Duration,
) -> anyhow::Result<()> {
    let (before, start) = (totals(engine)?, Instant::now());
    let ran = engine.run_threads(threads, STEPS_PER_THREAD, limit).await?;
    let (seconds, after) = (start.elapsed().as_secs_f64(), totals(engine)?);
    engine.checked_history(&ran[0].0, STEPS_PER_THREAD).await?;
    let steps = ran.len() as f64 * f64::from(STEPS_PER_THREAD);
    bench.record(WORKLOAD, &format!("{agent}_rate"), steps / seconds, "steps/s");
    for ((name, before, unit), (_, after, _)) in before.into_iter().zip(after) {
        bench.record(WORKLOAD, &format!("{agent}_{name}"), (after - before) / steps, unit);
    }
    Ok(())
}

/// Everything that only grows, with its name and the unit of its share of a step.
fn totals(engine: &Engine) -> anyhow::Result<Vec<(String, f64, &'static str)>> {
    let (database, mut totals) = (database(engine)?, Vec::new());
    for (name, id) in SERVICES.iter().zip(engine.deployment.service_ids()) {
        totals.push((format!("{name}_cpu"), cpu_time(id)?, "µs/step"));
    }
    // A process that has just ended is counted in its parent's time.
    let spent = processes(database)?.into_iter().filter_map(|id| cpu_time(id).ok()).sum();
    totals.push(("postgres_cpu".to_owned(), spent, "µs/step"));
    for (name, query) in [
        ("postgres_wal", "SELECT pg_current_wal_insert_lsn() - '0/0'"),
        ("postgres_size", "SELECT pg_database_size(current_database())"),
    ] {
        totals.push((name.to_owned(), database.number(query)?, "bytes/step"));
    }
    Ok(totals)
}

fn database(engine: &Engine) -> anyhow::Result<&Postgres> {
    engine.database.as_ref().context("this measure needs PostgreSQL")
}

fn processes(database: &Postgres) -> anyhow::Result<Vec<u32>> {
    let parent = database.id();
    let children = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"))?;
    children.split_whitespace().map(|id| Ok(id.parse()?)).chain([Ok(parent)]).collect()
}

/// Microseconds in user and system mode, with those of the children that it has waited for.
fn cpu_time(id: u32) -> anyhow::Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").context("a process has no state")?;
    let ticks = fields.split(' ').skip(11).take(4).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? * MICROSECONDS_A_TICK)
}

fn memory(engine: &Engine, field: &str) -> anyhow::Result<Vec<f64>> {
    engine.deployment.service_ids().map(|id| memory_mib(id, "status", field)).collect()
}
