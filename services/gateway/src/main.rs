use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    threadle_service::run_program(
        "threadle-gateway",
        env!("CARGO_PKG_DESCRIPTION"),
        7463,
        async |host| Ok(threadle_gateway::router(host, host.connect(&host.config.services.step)?)),
    )
}
