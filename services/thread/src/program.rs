//! The program `threadle-thread`, which runs this service apart from the others.

use std::process::ExitCode;

use threadle_proto::pb::{
    agent_gateway_server, message_bus_server, session_service_server, step_service_server,
};

/// Serves until a signal arrives, and returns the code to exit with.
pub fn main() -> ExitCode {
    threadle_service::run_program(
        "threadle-thread",
        env!("CARGO_PKG_DESCRIPTION"),
        7460,
        async |host| {
            let services = &host.config.services;
            let router = crate::router(
                host,
                host.connect(&services.step)?,
                host.connect(&services.gateway)?,
                host.connect(&services.bus)?,
            )?;
            // So that a client needs only this one address.
            Ok(router
                .with_transport(message_bus_server::SERVICE_NAME, host.forward(&services.bus)?)
                .with_transport(step_service_server::SERVICE_NAME, host.forward(&services.step)?)
                .with_transport(
                    session_service_server::SERVICE_NAME,
                    host.forward(&services.gateway)?,
                )
                .with_transport(
                    agent_gateway_server::SERVICE_NAME,
                    host.forward(&services.gateway)?,
                ))
        },
    )
}
