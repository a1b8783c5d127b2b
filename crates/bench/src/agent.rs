//! The review loop's agent as a Rust worker. It does the same work as the peers' agents.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use shake::Shake128;
use shake::digest::ExtendableOutput;
use threadle_client::{Client, Reply, Turn, Worker};

const TEXT_BYTES: usize = 2048;
const WORDS_PER_TEXT: usize = 360;
const VOCABULARY_SIZE: usize = 4096;

static VOCABULARY: LazyLock<Vec<String>> =
    LazyLock::new(|| (0..VOCABULARY_SIZE).map(pseudo_word).collect());

fn shake<const BYTES: usize>(seed: &str) -> [u8; BYTES] {
    let mut digest = [0; BYTES];
    Shake128::digest_xof(seed, &mut digest);
    digest
}

fn pseudo_word(number: usize) -> String {
    let [length, letters @ ..] = shake::<10>(&format!("word/{number}"));
    letters
        .iter()
        .take(usize::from(3 + length % 7))
        .map(|letter| char::from(b'a' + letter % 26))
        .collect()
}

/// `step` counts from zero.
pub fn text_of(thread: &str, step: u32) -> String {
    let digest = shake::<{ 2 * WORDS_PER_TEXT }>(&format!("{thread}/{step}"));
    let word = |pick: &[u8; 2]| {
        VOCABULARY[usize::from(u16::from_le_bytes(*pick)) % VOCABULARY_SIZE].as_str()
    };
    let mut text = digest.as_chunks().0.iter().map(word).collect::<Vec<_>>().join(" ");
    text.truncate(TEXT_BYTES);
    text
}

fn answer(turn: &Turn) -> Reply {
    let started_ms =
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64() * 1e3;
    let Some(context) = &turn.context else { return Reply::status("done") };
    let is_last = context.labels.get("steps").and_then(|steps| steps.parse().ok())
        == Some(context.step_number);
    let status = match turn.role() {
        _ if is_last => "done",
        "developer" => "submitted",
        "reviewer" => "rejected",
        _ => "done",
    };
    Reply::status(status)
        .field("started_ms", started_ms)
        .body(text_of(&context.thread_id, context.step_number - 1))
}

pub async fn work() -> anyhow::Result<()> {
    let worker = Worker::new("agent", |turn: Turn| async move { Ok(answer(&turn)) });
    Ok(worker.concurrency(64).run(&Client::from_env()?).await?)
}

/// Takes a second over each turn, as a model might, and any number of turns at once.
pub async fn work_slowly() -> anyhow::Result<()> {
    let worker = Worker::new("agent", |turn: Turn| async move {
        let reply = answer(&turn);
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(reply)
    });
    Ok(worker.concurrency(100_000).run(&Client::from_env()?).await?)
}
