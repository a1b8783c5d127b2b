//! A reply as the Gemini API streams it.

use serde_json::{Value, json};

use crate::answer::{Piece, Reply};
use crate::response::Frame;

pub(crate) fn streamed(reply: &Reply) -> Vec<Frame> {
    let frame = |data: Value| Frame::Bytes(format!("data: {data}\n\n").into());
    let chunk = |part: Value| json!({ "candidates": [{ "content": { "role": "model", "parts": [part] } }] });
    let pieces = reply.pieces.iter().filter_map(|piece| {
        Some(frame(chunk(match piece {
            Piece::Text(text) => json!({ "text": text }),
            Piece::Reasoning { text, .. } => json!({ "text": text, "thought": true }),
            Piece::ToolCall { name, arguments } => {
                json!({ "functionCall": { "name": name, "args": arguments } })
            }
            Piece::Break(what) => return Some(Frame::Break(what.clone())),
            Piece::Redacted(_) => return None,
        })))
    });
    let mut last = chunk(json!({ "text": "" }));
    last["candidates"][0]["finishReason"] = reply.stop("STOP", "MAX_TOKENS", "STOP").into();
    last["usageMetadata"] = json!({
        "promptTokenCount": reply.input_tokens,
        "cachedContentTokenCount": reply.cached_tokens,
        "candidatesTokenCount": reply.output_tokens,
        "totalTokenCount": reply.input_tokens.saturating_add(reply.output_tokens),
    });
    pieces.chain([frame(last)]).collect()
}
