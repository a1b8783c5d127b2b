use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    threadle_service::run_program(
        "threadle-step",
        env!("CARGO_PKG_DESCRIPTION"),
        7462,
        async |host| {
            let store = threadle_step::open(host).await?;
            store.serve_others(host);
            Ok(threadle_step::router(store))
        },
    )
}
