//! The SDK against a server that each test plays by hand, through the real gRPC codec.

mod calls;
mod chat;
mod server;
mod worker;
