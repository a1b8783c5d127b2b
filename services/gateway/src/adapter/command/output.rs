//! Reads a program's two outputs as they come, in bounded memory.

use threadle_proto::pb::activity::Kind;
use threadle_service::problems;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::sync::CancellationToken;

use crate::live::Live;
use crate::outcome::Fault;

/// How much of the end of standard error a failure quotes.
const ERROR_BYTES: usize = 1000;

/// A pipe's bytes as text. A character may be split between two reads.
struct Texts<'a, Pipe> {
    pipe: Pipe,
    over: &'a CancellationToken,
    decoder: encoding_rs::Decoder,
    buffer: Vec<u8>,
    ended: bool,
}

impl<'a, Pipe: AsyncRead + Unpin> Texts<'a, Pipe> {
    fn new(pipe: Pipe, over: &'a CancellationToken) -> Self {
        Self {
            pipe,
            over,
            decoder: encoding_rs::UTF_8.new_decoder(),
            buffer: vec![0; 64 << 10],
            ended: false,
        }
    }

    async fn next(&mut self) -> Option<String> {
        if self.ended {
            return None;
        }
        let read = self.over.run_until_cancelled(self.pipe.read(&mut self.buffer)).await;
        let length = read.and_then(Result::ok).unwrap_or(0);
        self.ended = length == 0;
        let mut text = String::with_capacity(self.decoder.max_utf8_buffer_length(length)?);
        let _ = self.decoder.decode_to_string(&self.buffer[..length], &mut text, self.ended);
        text.shrink_to_fit();
        Some(text)
    }
}

pub async fn reply(
    stdout: impl AsyncRead + Unpin,
    over: &CancellationToken,
    limit: usize,
    live: &Live,
) -> Result<String, Fault> {
    let (mut texts, mut reply) = (Texts::new(stdout, over), String::new());
    while let Some(text) = texts.next().await {
        problems::check_size("its reply", reply.len() + text.len(), limit)?;
        if !text.is_empty() {
            reply += &text;
            live.show(Kind::Text(text));
        }
    }
    Ok(reply)
}

/// Shows the latest line as progress, and returns the end of it all.
pub async fn errors(
    stderr: impl AsyncRead + Unpin,
    over: &CancellationToken,
    live: &Live,
) -> String {
    let (mut texts, mut tail) = (Texts::new(stderr, over), String::new());
    while let Some(text) = texts.next().await {
        tail += &text;
        tail.drain(..tail.ceil_char_boundary(tail.len().saturating_sub(ERROR_BYTES)));
        if !text.trim().is_empty()
            && let Some(line) = tail.trim_end().rsplit(['\n', '\r']).next()
        {
            live.show(Kind::Progress(line.to_owned()));
        }
    }
    tail.trim().to_owned()
}
