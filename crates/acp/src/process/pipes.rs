//! A child's three pipes: lines of JSON in and out, and the end of what it writes to its errors.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agent_client_protocol::RawJsonRpcMessage;
use futures::{Sink, Stream, sink, stream};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio_util::task::AbortOnDropHandle;

use crate::error::excerpt;

/// Room for the largest reply that the config allows.
const LINE_BYTES: u64 = 512 << 20;
const ERROR_BYTES: usize = 500;

pub struct Pipes {
    /// How it broke the protocol. Its output is not read past that.
    fault: Arc<OnceLock<String>>,
    errors: Arc<Mutex<Vec<u8>>>,
    reading_errors: AbortOnDropHandle<()>,
}

impl Pipes {
    pub fn take(
        child: &mut Child,
    ) -> (
        Self,
        impl Sink<String, Error = io::Error> + Send + use<>,
        impl Stream<Item = io::Result<String>> + Send + use<>,
    ) {
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.expect("all three were piped");
        let (fault, errors) = (Arc::<OnceLock<String>>::default(), Arc::default());
        let reading = tokio::spawn(keep_end(stderr, Arc::clone(&errors)));
        let incoming = stream::unfold(
            (BufReader::new(stdout), Arc::clone(&fault)),
            |(mut stdout, fault)| async move {
                // The library reads all that is ready before it handles any, with no limit.
                tokio::task::yield_now().await;
                let line = read(&mut stdout).await.map_err(|cause| fault.set(cause)).ok()??;
                Some((Ok(line), (stdout, fault)))
            },
        );
        let pipes = Self { fault, errors, reading_errors: AbortOnDropHandle::new(reading) };
        (pipes, sink::unfold(stdin, write), incoming)
    }

    pub fn fault(&self) -> Option<&String> {
        self.fault.get()
    }

    pub async fn errors(self, patience: Duration) -> String {
        let _ = tokio::time::timeout(patience, self.reading_errors).await;
        excerpt(&String::from_utf8_lossy(&self.errors.lock()))
    }
}

async fn write(mut stdin: ChildStdin, mut line: String) -> io::Result<ChildStdin> {
    line.push('\n');
    // If it has died, the end of its output says so, and with a better reason.
    let _ = stdin.write_all(line.as_bytes()).await;
    Ok(stdin)
}

async fn read(stdout: &mut BufReader<ChildStdout>) -> Result<Option<String>, String> {
    loop {
        let mut bytes = Vec::new();
        let count = stdout.take(LINE_BYTES).read_until(b'\n', &mut bytes).await;
        // Half a line is what a crash leaves.
        if count.unwrap_or(0) < LINE_BYTES as usize && !bytes.ends_with(b"\n") {
            return Ok(None);
        }
        let line = String::from_utf8_lossy(&bytes);
        match line.trim() {
            "" => {}
            line if serde_json::from_str::<RawJsonRpcMessage>(line).is_ok() => {
                return Ok(Some(line.to_owned()));
            }
            noise => {
                let noise = excerpt(noise);
                return Err(format!("wrote something other than ACP to standard output: {noise}"));
            }
        }
    }
}

async fn keep_end(mut stderr: ChildStderr, end: Arc<Mutex<Vec<u8>>>) {
    let mut buffer = vec![0; 8192];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        let mut end = end.lock();
        end.extend(&buffer[..count]);
        let excess = end.len().saturating_sub(ERROR_BYTES);
        end.drain(..excess);
    }
}
