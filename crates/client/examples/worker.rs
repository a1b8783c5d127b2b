//! Serves the agent `reviewer`, which asks for changes once and then approves.
//!
//! Declare it in the config file with `[agents.reviewer]` and `kind = "worker"`, start
//! `threadle serve`, and then `cargo run -p threadle-client --example worker`.

use threadle_client::{Client, Problem, Reply, Turn, Worker};

#[tokio::main]
async fn main() -> Result<(), Problem> {
    let worker = Worker::new("reviewer", |turn: Turn| async move {
        turn.progress("reading the draft").await;
        Ok(match turn.role_turns() {
            0 => Reply::status("rejected").field("comments", "Give an example."),
            _ => Reply::status("approved").body("That reads well."),
        })
    });
    worker.concurrency(8).run_until(&Client::from_env()?, tokio::signal::ctrl_c()).await
}
