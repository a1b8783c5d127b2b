//! The Rust SDK for Threadle: a [`Client`] drives threads, and a [`Worker`] serves an agent's turns.
//!
//! Requests and results are the generated messages in [`pb`], and every error is a [`Problem`].
//!
//! ```no_run
//! use threadle_client::{Client, pb};
//!
//! # async fn example() -> Result<(), threadle_client::Problem> {
//! let client = Client::from_env()?;
//! let thread = pb::NewThread {
//!     workflow: Some(pb::new_thread::Workflow::WorkflowName("review".into())),
//!     prompt: "Explain leases".into(),
//!     ..Default::default()
//! };
//! let request = pb::RunThreadRequest { thread: Some(thread), ..Default::default() };
//! let thread = client.run(request).result().await?.thread.unwrap_or_default();
//! for step in client.steps(&thread.id).await? {
//!     println!("{}: {}", step.role, step.body);
//! }
//! # Ok(())
//! # }
//! ```

mod backoff;
#[doc(hidden)]
pub mod body;
mod bus;
mod client;
mod discover;
mod events;
mod mux;
mod plans;
mod reads;
mod replicas;
mod sessions;
mod status;
mod store;
mod threads;
mod tokens;
mod transport;
mod worker;

pub use bus::{Mailbox, Subscription};
pub use client::Client;
pub use events::{AskEvents, Events, ThreadEvents};
pub use mux::{Exchange, Mux, Tagged};
pub use plans::PlanEvents;
pub use reads::Pages;
#[doc(hidden)]
pub use replicas::LEDGER_CONTACT;
pub use sessions::{BtwEvents, SessionEvents};
pub use threadle_proto::{Problem, pb};
pub use tokens::fill_secret;
pub use tonic::transport::Identity;
pub use transport::{Endpoint, Transport};
pub use worker::{Reply, Turn, TurnError, Worker};
