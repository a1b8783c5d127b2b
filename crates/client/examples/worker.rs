//! Serves the agent `reviewer` for `examples/review.yaml`: it asks for changes once, then approves.
//!
//! Declare it in the config file with `[agents.reviewer]` and `kind = "worker"`, start
//! `threadle serve`, and then `cargo run -p threadle-client --example worker`.

use threadle_client::{Client, Problem, Reply, Turn, Worker};

#[tokio::main]
async fn main() -> Result<(), Problem> {
    let worker = Worker::new("reviewer", |turn: Turn| async move {
        turn.progress("reading the draft").await;
        Ok(match turn.role_turns() {
            0 => Reply::status("rejected").field("changes", "Give an example."),
            _ => Reply::status("approved").field("verdict", "It reads well."),
        })
    });
    worker.concurrency(8).run_until(&Client::from_env()?, tokio::signal::ctrl_c()).await
}
