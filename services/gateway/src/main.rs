use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    threadle_service::run_program(
        "threadle-gateway",
        env!("CARGO_PKG_DESCRIPTION"),
        7463,
        async |host| {
            let services = &host.config.services;
            let mut extensions =
                threadle_gateway::operating_tools(&host.connect(&services.thread)?);
            extensions.insert("bus", threadle_gateway::bus_tools(host.connect(&services.bus)?));
            Ok(threadle_gateway::router_with(host, host.connect(&services.step)?, extensions))
        },
    )
}
