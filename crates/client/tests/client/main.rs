//! The SDK against a server that each test plays by hand, through the real gRPC codec.

mod calls;
mod server;
mod worker;
