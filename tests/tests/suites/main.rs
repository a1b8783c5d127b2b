//! The suites that run Threadle's real binaries. Each module is one subject.

mod common;
mod deployments;
mod messages;
