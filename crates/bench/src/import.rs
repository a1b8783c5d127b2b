//! Importing a long log: whether memory stays the same at ten times the size.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::ensure;
use futures::TryStreamExt;
use serde_json::json;
use threadle_client::pb;

use crate::Bench;
use crate::deployment::{Deployment, memory_mib};

const WORKLOAD: &str = "import";

pub async fn long_log(bench: &Bench<'_>) -> anyhow::Result<()> {
    for megabytes in [20, 200] {
        let deployment = Deployment::together(bench.programs, "").await?;
        let messages = write_log(&deployment.path("log.jsonl"), megabytes * 1_000_000)?;
        let record = |measure: &str, value, unit| {
            bench.record(WORKLOAD, &format!("{measure}_{megabytes}mb"), value, unit);
        };
        let (seconds, peak) = import(bench, &deployment).await?;
        record("import", seconds, "s");
        record("importer_peak", peak, "MiB");
        record("server_peak", deployment.memory_mib("status", "VmHWM")?, "MiB");
        record("import_again", import(bench, &deployment).await?.0, "s");
        let client = deployment.client()?;
        let sessions: Vec<_> =
            client.sessions(pb::ListSessionsRequest::default()).try_collect().await?;
        let counts: Vec<_> = sessions.iter().map(|session| session.message_count).collect();
        ensure!(counts == [messages], "{messages} messages were imported as {counts:?}");
    }
    Ok(())
}

/// The seconds that it took, and the most memory that the command had.
async fn import(bench: &Bench<'_>, deployment: &Deployment) -> anyhow::Result<(f64, f64)> {
    let (mut command, start) = (deployment.command(bench.programs.threadle()), Instant::now());
    let mut child = command.args(["import", "log.jsonl"]).stdout(Stdio::null()).spawn()?;
    let (id, mut peak) = (child.id().unwrap_or_default(), 0.0);
    loop {
        peak = memory_mib(id, "status", "VmHWM").unwrap_or(peak);
        if let Ok(status) = tokio::time::timeout(Duration::from_millis(5), child.wait()).await {
            ensure!(status?.success(), "the import failed");
            return Ok((start.elapsed().as_secs_f64(), peak));
        }
    }
}

/// Claude Code's records, all of them conversation: turns of five calls, each with a result of
/// 4 KB that compresses badly. Returns how many messages there are.
fn write_log(path: &Path, bytes: u64) -> anyhow::Result<u64> {
    let (mut file, mut random) = (BufWriter::new(File::create(path)?), fastrand::Rng::with_seed(1));
    let mut count = 0;
    while fs::metadata(path)?.len() < bytes {
        let mut turn = vec![("user", json!(format!("Task {count}")))];
        for call in 0..5 {
            let (id, input) =
                (format!("call_{count}_{call}"), json!({ "file_path": "src/cart.rs" }));
            let output: String = (0..4000).map(|_| random.alphanumeric()).collect();
            turn.push((
                "assistant",
                json!([{ "type": "tool_use", "id": id, "name": "Read", "input": input }]),
            ));
            turn.push((
                "user",
                json!([{ "type": "tool_result", "tool_use_id": id, "content": output }]),
            ));
        }
        turn.push(("assistant", json!("Done.")));
        for (kind, content) in turn {
            let message = json!({ "content": content });
            let record =
                json!({ "type": kind, "sessionId": "s", "cwd": "/shop", "message": message });
            writeln!(file, "{record}")?;
            count += 1;
        }
    }
    file.flush()?;
    Ok(count)
}
