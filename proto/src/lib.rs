//! Threadle's gRPC contracts and their Rust bindings. The `.proto` files are the reference.

mod problem;
mod well_known;

pub use problem::Problem;
pub use well_known::{output_struct, timestamp};

/// The messages, clients and servers of `threadle.v1`. Messages serialize as proto3 JSON.
#[allow(clippy::all, reason = "generated")]
pub mod pb {
    include!(concat!(env!("OUT_DIR"), "/threadle.v1.rs"));
    include!(concat!(env!("OUT_DIR"), "/threadle.v1.serde.rs"));
    pub use pbjson_types::{Duration, Struct, Timestamp};
}

/// The encoded `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Every call, such as `ThreadService/RunThread`, in order.
pub const METHODS: &[&str] = include!(concat!(env!("OUT_DIR"), "/methods.rs"));

/// The largest gRPC message that a client or a server accepts. A step holds its reply several
/// times over, and the limits that users meet are checked on the texts themselves.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;
