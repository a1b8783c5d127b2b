//! The Rust SDK for Threadle.

mod transport;

pub use threadle_proto::{Problem, pb};
pub use transport::{Endpoint, Transport};
