//! The program `threadle-step`, which runs this service apart from the others.

use std::process::ExitCode;

/// Serves until a signal arrives, and returns the code to exit with.
pub fn main() -> ExitCode {
    threadle_service::run_program(
        "threadle-step",
        env!("CARGO_PKG_DESCRIPTION"),
        7462,
        async |host| {
            let store = crate::open(host).await?;
            store.serve_others(host);
            Ok(crate::router(store))
        },
    )
}
