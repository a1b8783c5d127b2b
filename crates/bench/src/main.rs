//! Benchmarks through the public API, on default, durable settings. `docs/performance.md` has the
//! method and the figures.

mod agent;
mod bus;
mod chat;
mod coding_agent;
mod compare;
mod console;
mod deployment;
mod import;
mod overload;
mod plans;
mod postgres;
mod programs;
mod report;
mod review_loop;
mod scale;
mod status;
mod step_cost;
mod syncs;

use std::path::PathBuf;

use anyhow::bail;
use clap::Parser;
use futures::future::LocalBoxFuture;

use crate::programs::Programs;
use crate::report::Report;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// One way of running Threadle, on which measures are taken.
pub struct Bench<'a> {
    pub programs: &'a Programs,
    pub peer: &'static str,
    pub report: &'a Report,
}

struct Measure {
    name: &'static str,
    peers: &'static [&'static str],
    take: for<'a> fn(&'a Bench<'a>) -> LocalBoxFuture<'a, anyhow::Result<()>>,
}

const RUST: &[&str] = &["threadle-rust"];
const PEERS: &[&str] =
    &["threadle-typescript", "threadle-rust", "threadle-apart", "threadle-python"];
const POSTGRES: &[&str] = &["threadle-postgres", "threadle-postgres-python"];
/// The measures that the peers have too, which are taken when none is named.
const SHARED: [&str; 4] = ["throughput", "latency", "growth", "footprint"];

const MEASURES: &[Measure] = &[
    Measure {
        name: "throughput",
        peers: PEERS,
        take: |bench| Box::pin(review_loop::throughput(bench)),
    },
    Measure { name: "latency", peers: PEERS, take: |bench| Box::pin(review_loop::latency(bench)) },
    Measure { name: "growth", peers: PEERS, take: |bench| Box::pin(review_loop::growth(bench)) },
    Measure {
        name: "footprint",
        peers: PEERS,
        take: |bench| Box::pin(review_loop::footprint(bench)),
    },
    Measure {
        name: "throughput",
        peers: POSTGRES,
        take: |bench| Box::pin(review_loop::throughput(bench)),
    },
    Measure {
        name: "latency",
        peers: POSTGRES,
        take: |bench| Box::pin(review_loop::latency(bench)),
    },
    Measure {
        name: "slow-agents",
        peers: &["threadle-postgres"],
        take: |bench| Box::pin(scale::slow_agents(bench)),
    },
    Measure {
        name: "throughput",
        peers: bus::PEERS,
        take: |bench| Box::pin(bus::throughput(bench)),
    },
    Measure {
        name: "latency",
        peers: bus::UNPIPELINED,
        take: |bench| Box::pin(bus::latency(bench)),
    },
    Measure { name: "long-thread", peers: RUST, take: |bench| Box::pin(scale::long_thread(bench)) },
    Measure { name: "large-store", peers: RUST, take: |bench| Box::pin(scale::large_store(bench)) },
    Measure {
        name: "idle-threads",
        peers: RUST,
        take: |bench| Box::pin(scale::idle_threads(bench)),
    },
    Measure { name: "fan-out", peers: RUST, take: |bench| Box::pin(plans::fan_out(bench)) },
    Measure { name: "first-token", peers: RUST, take: |bench| Box::pin(chat::first_token(bench)) },
    Measure { name: "many-chats", peers: RUST, take: |bench| Box::pin(chat::many_chats(bench)) },
    Measure { name: "newest-page", peers: RUST, take: |bench| Box::pin(chat::newest_page(bench)) },
    Measure {
        name: "coding-agent",
        peers: RUST,
        take: |bench| Box::pin(coding_agent::warm_step(bench)),
    },
    Measure { name: "status", peers: RUST, take: |bench| Box::pin(status::listing(bench)) },
    Measure { name: "supervisor", peers: RUST, take: |bench| Box::pin(status::supervisor(bench)) },
    Measure { name: "import", peers: RUST, take: |bench| Box::pin(import::long_log(bench)) },
    Measure {
        name: "step-cost",
        peers: &["threadle-postgres-apart"],
        take: |bench| Box::pin(step_cost::step_cost(bench)),
    },
    Measure { name: "console", peers: RUST, take: |bench| Box::pin(console::pages(bench)) },
    Measure { name: "overload", peers: RUST, take: |bench| Box::pin(overload::overload(bench)) },
    Measure { name: "syncs", peers: RUST, take: |bench| Box::pin(syncs::syncs(bench)) },
];

/// Prints one JSON line for each result.
#[derive(Parser)]
#[command(after_help = names())]
struct Arguments {
    /// Peers and measures to run. By default, all of Threadle's peers and the shared measures
    names: Vec<String>,
    /// Run the other systems too, and print Threadle's ratios to the best of them
    #[arg(long)]
    compare: bool,
    /// How often to take each measure. Ratios are between medians
    #[arg(long, default_value_t = 1)]
    rounds: u32,
    /// The folder with Threadle's binaries. By default they are built
    #[arg(long, value_name = "DIR")]
    bin: Option<PathBuf>,
    /// Play a part in another benchmark process's measure
    #[arg(long, hide = true)]
    play: Option<String>,
}

fn names() -> String {
    let (measures, others) = (measures(), compare::others().join(", "));
    format!(
        "Measures: {}\nPeers: {}\nWith --compare: {others}",
        measures.join(", "),
        peers().join(", ")
    )
}

fn measures() -> Vec<&'static str> {
    let others = MEASURES.iter().map(|measure| measure.name).filter(|name| !SHARED.contains(name));
    SHARED.into_iter().chain(others).collect()
}

fn peers() -> Vec<&'static str> {
    let mut peers: Vec<_> = MEASURES.iter().flat_map(|measure| measure.peers).copied().collect();
    peers.sort_unstable();
    peers.dedup();
    peers
}

/// Those of `all` that were named, or else the default.
fn chosen<'a>(names: &[String], all: &[&'a str], default: &[&'a str]) -> Vec<&'a str> {
    let named: Vec<_> =
        all.iter().copied().filter(|it| names.iter().any(|name| name == it)).collect();
    if named.is_empty() { default.to_vec() } else { named }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    match arguments.play.as_deref() {
        Some("worker") => return agent::work().await,
        Some("slow-worker") => return agent::work_slowly().await,
        Some("consumer") => return bus::consume().await,
        Some("coding-agent") => return coding_agent::play(),
        Some(other) => bail!("there is no part named {other}"),
        None => {}
    }
    let (names, all_peers) = (&arguments.names, peers());
    let (all_measures, all_others) = (measures(), compare::others());
    let known = [&all_peers[..], &all_measures, &all_others].concat();
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no peer or measure named {unknown}; --help lists them");
    }
    let (peers, measures) =
        (chosen(names, &all_peers, &all_peers), chosen(names, &all_measures, &SHARED));
    let (programs, report) = (Programs::new(arguments.bin)?, Report::default());
    for _ in 0..arguments.rounds {
        for measure in MEASURES.iter().filter(|measure| measures.contains(&measure.name)) {
            for &peer in measure.peers.iter().filter(|peer| peers.contains(peer)) {
                (measure.take)(&Bench { programs: &programs, peer, report: &report }).await?;
            }
        }
        if arguments.compare {
            let shared: Vec<_> =
                measures.iter().copied().filter(|measure| SHARED.contains(measure)).collect();
            compare::run_others(&chosen(names, &all_others, &all_others), &shared, &report)?;
        }
    }
    if arguments.compare {
        compare::print_ratios(&report);
    }
    Ok(())
}
