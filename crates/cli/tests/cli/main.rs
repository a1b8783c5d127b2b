//! The `threadle` binary, run as a user runs it. `INSTA_UPDATE=always` rewrites the snapshots.

mod bus;
mod chat;
mod docs;
mod home;
mod processes;
mod releases;
mod schemas;
mod server;
mod setup;
mod steps;
#[cfg(target_os = "linux")]
mod terminal;
mod threads;
mod workflows;
