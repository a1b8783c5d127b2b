//! The program `threadle-gateway`, which runs this service apart from the others.

use std::process::ExitCode;

/// Serves until a signal arrives, and returns the code to exit with.
pub fn main() -> ExitCode {
    threadle_service::run_program(
        "threadle-gateway",
        env!("CARGO_PKG_DESCRIPTION"),
        7463,
        async |host| {
            let services = &host.config.services;
            let mut extensions = crate::operating_tools(&host.connect(&services.thread)?);
            extensions.insert("bus", crate::bus_tools(host.connect(&services.bus)?));
            Ok(crate::router(host, host.connect(&services.step)?, extensions))
        },
    )
}
