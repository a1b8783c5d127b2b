//! Keeps the start and the end of a program's output, in bounded memory.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};

pub struct Clip {
    half: usize,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Clip {
    pub fn new(bytes: usize) -> Self {
        Self { half: bytes / 2, kept: Mutex::default() }
    }

    /// Reads to the end. What was read before a cancellation is kept.
    pub async fn drain(&self, mut source: impl AsyncRead + Unpin) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = source.read(&mut buffer).await {
            self.push(&buffer[..count]);
        }
    }

    fn push(&self, bytes: &[u8]) {
        let mut kept = self.kept.lock();
        let (head, tail) = bytes.split_at(bytes.len().min(self.half - kept.head.len()));
        kept.head.extend(head);
        kept.tail.extend(tail);
        let excess = kept.tail.len().saturating_sub(self.half);
        kept.tail.drain(..excess);
        kept.dropped += excess;
    }

    pub fn text(&self) -> String {
        let kept = self.kept.lock();
        let mut bytes = kept.head.clone();
        if kept.dropped > 0 {
            bytes.extend(format!("\n[{} bytes left out]\n", kept.dropped).bytes());
        }
        bytes.extend(&kept.tail);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
