//! The `threadle` binary, run as a user runs it. `INSTA_UPDATE=always` rewrites the snapshots.

mod bus;
mod home;
mod processes;
mod server;
mod steps;
mod threads;
mod workflows;
