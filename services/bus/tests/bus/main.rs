//! The bus, as its callers and its operator meet it.
//!
//! The tests of Redis start servers of their own, from the programs that `tests/run` names.

mod access;
mod contract;
mod embedded;
mod harness;
mod kills;
mod redis_faults;
mod redis_setup;
mod servers;
