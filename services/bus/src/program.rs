//! The program `threadle-bus`, which runs this service apart from the others.

use std::process::ExitCode;

use crate::Bus;

/// Serves until a signal arrives, and returns the code to exit with.
pub fn main() -> ExitCode {
    threadle_service::run_program(
        "threadle-bus",
        env!("CARGO_PKG_DESCRIPTION"),
        7464,
        async |host| {
            let bus = Bus::new(host);
            // A Redis that is down may come up, but one that is set up wrongly needs its operator.
            match bus.check().await {
                Err(problem) if !problem.is_transient() => Err(problem.into()),
                _ => Ok(bus.router()),
            }
        },
    )
}
