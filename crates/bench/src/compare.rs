//! Runs the other systems in the same run, and sets Threadle's figures against the best of them.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use crate::programs::asset;
use crate::report::Report;

const OTHERS: &[&str] = &[
    "restate-single",
    "restate",
    "dbos-postgres",
    "dbos-sqlite-wal",
    "langgraph-delta",
    "temporal",
];
const PYTHON: &[&str] = &["dbos-postgres", "dbos-sqlite-wal", "langgraph-delta", "temporal"];

const REDIS_PY: &[&str] = &["redis-always"];
const REDIS_PY_PIPELINED: &[&str] = &["redis-pipelined-always"];
const REDIS_RUST_PIPELINED: &[&str] = &["redis-native-pipelined-always"];
const AUTOGEN_PIPELINED: &[&str] = &["autogen-pipelined"];

/// A measure that is worked out from `round_trip_p50`.
const BEYOND_SYNCS: &str = "round_trip_beyond_syncs";

pub fn others() -> Vec<&'static str> {
    [OTHERS, REDIS_PY, REDIS_PY_PIPELINED, REDIS_RUST_PIPELINED, AUTOGEN_PIPELINED].concat()
}

enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

struct Target {
    peer: &'static str,
    measure: &'static str,
    against: &'static [&'static str],
    bound: Bound,
}

const fn target(
    peer: &'static str,
    measure: &'static str,
    against: &'static [&'static str],
    bound: Bound,
) -> Target {
    Target { peer, measure, against, bound }
}

const TARGETS: &[Target] = &[
    target("threadle-typescript", "throughput", OTHERS, Bound::AtLeast(2.0)),
    target("threadle-rust", "throughput", OTHERS, Bound::AtLeast(3.0)),
    target("threadle-apart", "throughput", OTHERS, Bound::AtLeast(2.0)),
    target("threadle-python", "throughput", PYTHON, Bound::AtLeast(4.0)),
    target("threadle-postgres", "throughput", &["dbos-postgres"], Bound::AtLeast(4.0)),
    target("threadle-postgres-python", "throughput", &["dbos-postgres"], Bound::AtLeast(4.0)),
    target("threadle-rust", "latency", OTHERS, Bound::AtMost(0.5)),
    target("threadle-typescript", "latency", OTHERS, Bound::AtMost(0.5)),
    target("threadle-rust", "disk_added", OTHERS, Bound::AtMost(1.0)),
    target("threadle-rust", "idle_rss", OTHERS, Bound::AtMost(0.5)),
    target("threadle-rust", "peak_rss", OTHERS, Bound::AtMost(1.0)),
    target("threadle-rust", "cold_start", OTHERS, Bound::AtMost(0.1)),
    target("threadle-typescript", "cold_start", OTHERS, Bound::AtMost(0.1)),
    target("threadle-bus-redis-pipelined", "throughput", REDIS_RUST_PIPELINED, Bound::AtLeast(0.6)),
    target("threadle-bus-redis-pipelined", "throughput", AUTOGEN_PIPELINED, Bound::AtLeast(20.0)),
    target("threadle-bus-redis", "round_trip_p50", REDIS_PY, Bound::AtMost(1.0)),
    target("threadle-bus-sqlite-pipelined", "throughput", REDIS_PY_PIPELINED, Bound::AtLeast(2.0)),
    target("threadle-bus-sqlite", BEYOND_SYNCS, REDIS_PY, Bound::AtMost(0.5)),
];

pub fn run_others(peers: &[&str], measures: &[&str], report: &Report) -> anyhow::Result<()> {
    if measures.is_empty() {
        return Ok(());
    }
    let mut run = Command::new(asset("peers/run"))
        .arg("disk")
        .args(peers)
        .args(measures)
        .stdout(Stdio::piped())
        .spawn()?;
    for line in BufReader::new(run.stdout.take().context("it has no standard output")?).lines() {
        report.add(serde_json::from_str(&line?)?);
    }
    ensure!(run.wait()?.success(), "a peer failed");
    Ok(())
}

/// The table goes to standard error, so that standard output stays JSON.
pub fn print_ratios(report: &Report) {
    // A step's time is compared beyond the one sync that every durable system must pay for.
    let sync = report.value("disk", "fdatasync_p50").unwrap_or_default();
    let value = |peer, measure| match measure {
        "latency" => Some(report.value(peer, measure)? - sync),
        BEYOND_SYNCS => {
            // The peer syncs each acknowledgement too, where ours share a message's sync.
            let syncs = if REDIS_PY.contains(&peer) { 4.0 } else { 2.0 };
            Some(report.value(peer, "round_trip_p50")? - syncs * sync)
        }
        _ => report.value(peer, measure),
    };
    eprintln!(
        "\n| Peer | Measure | Threadle | Best other | Ratio | Target | Met |\n|---|---|---|---|---|---|---|"
    );
    for Target { peer, measure, against, bound } in TARGETS {
        let others = against.iter().filter_map(|&other| Some((value(other, *measure)?, other)));
        let best = match bound {
            Bound::AtLeast(_) => others.max_by(|one, other| one.0.total_cmp(&other.0)),
            Bound::AtMost(_) => others.min_by(|one, other| one.0.total_cmp(&other.0)),
        };
        let Some((ours, (theirs, other))) = value(peer, measure).zip(best) else { continue };
        let ratio = ours / theirs;
        let (goal, is_met) = match bound {
            Bound::AtLeast(least) => (format!("≥ {least}"), ratio >= *least),
            Bound::AtMost(most) => (format!("≤ {most}"), ratio <= *most),
        };
        let met = if is_met { "yes" } else { "no" };
        eprintln!(
            "| {peer} | {measure} | {ours:.3} | {theirs:.3} ({other}) | {ratio:.2} | {goal} | {met} |"
        );
    }
}
