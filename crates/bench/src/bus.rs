//! The peers' bus workload, through gRPC: 256-byte messages from this process to a consumer in
//! another, which acknowledges each. Every message has an id, which the bus remembers.

use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tempfile::TempDir;
use threadle_client::{Client, Mailbox, pb};
use tokio::process::{Child, Command};

use crate::Bench;
use crate::deployment::{Deployment, data_folder};

/// Those that send one message at a time, and then those that send [`PIPELINE_DEPTH`].
pub const PEERS: &[&str] = &[
    "threadle-bus-sqlite",
    "threadle-bus-redis",
    "threadle-bus-sqlite-pipelined",
    "threadle-bus-redis-pipelined",
];
pub const UNPIPELINED: &[&str] = PEERS.split_at(2).0;

const WORKLOAD: &str = "bus";
const MESSAGE_BYTES: usize = 256;
const PIPELINE_DEPTH: usize = 256;
const WARM_UP_ROUND_TRIPS: usize = 100;
const RUN_TIME: Duration = Duration::from_secs(3);
const CONSUMER: &str = "consumer";

pub async fn throughput(bench: &Bench<'_>) -> anyhow::Result<()> {
    let producer = Producer::start(bench).await?;
    let batch = if bench.peer.ends_with("pipelined") { PIPELINE_DEPTH } else { 1 };
    let (data, start, mut sent) = (message('d'), Instant::now(), 0);
    while start.elapsed() < RUN_TIME {
        producer.mailbox.send_all(vec![data.clone(); batch]).await?;
        sent += batch;
    }
    let received = producer.query_count().await?;
    ensure!(received == sent, "{sent} messages sent, {received} received");
    bench.record(WORKLOAD, "throughput", sent as f64 / start.elapsed().as_secs_f64(), "messages/s");
    Ok(())
}

pub async fn latency(bench: &Bench<'_>) -> anyhow::Result<()> {
    let producer = Producer::start(bench).await?;
    let (start, mut samples) = (Instant::now(), Vec::new());
    while start.elapsed() < RUN_TIME {
        let sent_at = Instant::now();
        producer.query_count().await?;
        samples.push(sent_at.elapsed());
    }
    samples.sort();
    for percent in [50, 99] {
        let millis = samples[samples.len() * percent / 100].as_secs_f64() * 1e3;
        bench.record(WORKLOAD, &format!("round_trip_p{percent}"), millis, "ms");
    }
    Ok(())
}

/// Counts messages, and answers a request with its count.
pub async fn consume() -> anyhow::Result<()> {
    let mailbox = Client::from_env()?.mailbox(CONSUMER);
    // As much as the peers hold: what one read returns, while they acknowledge the one before.
    let mut subscription = mailbox.subscribe(&[], 2 * PIPELINE_DEPTH as u32).await?;
    let mut count = 0_usize;
    loop {
        let delivery = subscription.next().await?;
        let message = delivery.message.context("a delivery has no message")?;
        if message.reply_by.is_some() {
            mailbox.reply(&message, format!("{count:MESSAGE_BYTES$}")).await?;
        } else {
            count += 1;
        }
        subscription.acknowledge(delivery.delivery_id);
    }
}

fn message(letter: char) -> pb::BusMessage {
    let payload_json = format!("\"{}\"", letter.to_string().repeat(MESSAGE_BYTES - 2));
    pb::BusMessage { recipient: CONSUMER.into(), payload_json, ..Default::default() }
}

struct Producer {
    mailbox: Mailbox,
    _deployment: Deployment,
    _redis: Option<Redis>,
}

impl Producer {
    async fn start(bench: &Bench<'_>) -> anyhow::Result<Self> {
        let redis = if bench.peer.contains("redis") { Some(Redis::start().await?) } else { None };
        let config =
            redis.as_ref().map(|redis| format!("bus.url = 'redis://127.0.0.1:{}'", redis.port));
        let mut deployment =
            Deployment::together(bench.programs, &config.unwrap_or_default()).await?;
        deployment.keep(deployment.command(std::env::current_exe()?).args(["--play", CONSUMER]))?;
        let mailbox = deployment.client()?.mailbox("producer");
        let producer = Self { mailbox, _deployment: deployment, _redis: redis };
        for _ in 0..WARM_UP_ROUND_TRIPS {
            producer.query_count().await?;
        }
        Ok(producer)
    }

    async fn query_count(&self) -> anyhow::Result<usize> {
        let reply = self.mailbox.request(message('q'), Duration::from_secs(60)).await?;
        Ok(reply.payload_json.trim().parse()?)
    }
}

/// Started as the peers start theirs.
struct Redis {
    _server: Child,
    _folder: TempDir,
    port: u16,
}

impl Redis {
    async fn start() -> anyhow::Result<Self> {
        let (folder, port) =
            (data_folder()?, TcpListener::bind("127.0.0.1:0")?.local_addr()?.port());
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
        command.args(["--appendonly", "yes", "--appendfsync", "always"]);
        command.current_dir(folder.path()).stdout(Stdio::null()).kill_on_drop(true);
        let mut server = command.spawn().context("this measure needs redis-server on PATH")?;
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            ensure!(server.try_wait()?.is_none(), "Redis did not start");
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(Self { _server: server, _folder: folder, port })
    }
}
