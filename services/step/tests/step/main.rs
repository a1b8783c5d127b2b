//! Tests of the crate alone. Having any also makes `cargo test` build the binary, which the
//! suites in the top-level `tests` run.

#[macro_use]
mod contract;
mod postgres;
mod program;
mod sqlite;
