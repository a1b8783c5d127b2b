//! Serves the agent `reviewer` for `examples/review.yaml`: it asks for changes once, then approves.
//!
//! Declare it in the config file with `[agents.reviewer]` and `kind = "worker"`, start
//! `threadle serve`, and then `cargo run -p threadle-client --example worker`.

use threadle_client::{Client, Reply, Turn, Worker};
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let worker = Worker::new("reviewer", |turn: Turn| async move {
        turn.progress("reading the draft").await;
        Ok(match turn.role_turns() {
            0 => Reply::status("rejected").field("changes", "Give an example."),
            _ => Reply::status("approved").field("verdict", "It reads well."),
        })
    });
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    };
    Ok(worker.concurrency(8).run_until(&Client::from_env()?, stop).await?)
}
