//! The console's two heaviest pages, fetched whole over HTTP.

use std::time::Instant;

use anyhow::ensure;
use futures::{StreamExt, TryStreamExt, stream};
use threadle_client::pb;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::Bench;
use crate::report::median;
use crate::review_loop::{CONCURRENT_THREADS, Engine};

const SIZE: u32 = 10_000;
const FETCHES: usize = 21;

/// A thread of 10,000 steps, and the overview once 10,000 more threads are all in progress.
pub async fn pages(bench: &Bench<'_>) -> anyhow::Result<()> {
    let engine = Engine::start(bench).await?;
    let path = format!("/threads/{}", engine.run_thread(SIZE).await?);
    measure(bench, &engine, "thread_page", &path, &format!(">step {SIZE}<")).await?;

    let start = |_| {
        let thread = Some(Engine::new_thread(2));
        engine.client.start(pb::StartThreadRequest { thread, ..Default::default() })
    };
    let starting = stream::iter(0..SIZE).map(start).buffer_unordered(CONCURRENT_THREADS);
    starting.try_for_each(async |_| Ok(())).await?;
    let all = format!("{SIZE} in progress");
    measure(bench, &engine, "overview", "/", &all).await?;
    measure(bench, &engine, "overview_search", "/?search=round", &all).await
}

/// Records the first fetch, and the median. Each is on a new connection, and must hold `expected`.
async fn measure(
    bench: &Bench<'_>,
    engine: &Engine,
    name: &str,
    path: &str,
    expected: &str,
) -> anyhow::Result<()> {
    let address = &engine.deployment.console;
    let token = std::fs::read_to_string(engine.deployment.path("data/token"))?;
    let request =
        format!("GET {path} HTTP/1.0\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n\r\n");
    let mut times = Vec::new();
    for _ in 0..FETCHES {
        let (start, mut page) = (Instant::now(), String::new());
        let mut connection = TcpStream::connect(address).await?;
        connection.write_all(request.as_bytes()).await?;
        connection.read_to_string(&mut page).await?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
        ensure!(page.contains(expected), "{path} lacks {expected:?}: {page:.400}");
    }
    bench.record("console", &format!("{name}_first"), times[0], "ms");
    bench.record("console", name, median(times).unwrap_or_default(), "ms");
    Ok(())
}
