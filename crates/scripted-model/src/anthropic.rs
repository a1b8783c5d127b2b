//! A reply as Anthropic's messages API sends it.

use serde_json::{Value, json};

use crate::Seen;
use crate::answer::{Piece, Reply, halves};
use crate::response::Frame;

pub(crate) fn whole(reply: &Reply, seen: &Seen) -> Value {
    let blocks = reply.pieces.iter().enumerate();
    let blocks = blocks.filter_map(|(index, piece)| block(piece, index, seen));
    let mut message = opening(reply, seen);
    message["content"] = blocks.collect();
    message["stop_reason"] = stop(reply).into();
    message["usage"]["output_tokens"] = reply.output_tokens.into();
    message
}

pub(crate) fn streamed(reply: &Reply, seen: &Seen) -> Vec<Frame> {
    let mut frames = vec![event("message_start", json!({ "message": opening(reply, seen) }))];
    frames.push(event("ping", json!({})));
    let mut index = 0;
    for piece in &reply.pieces {
        if let Piece::Break(event) = piece {
            frames.push(Frame::Break(event.clone()));
        }
        let Some(mut block) = block(piece, index, seen) else { continue };
        let deltas = take_deltas(&mut block).into_iter();
        frames
            .push(event("content_block_start", json!({ "index": index, "content_block": block })));
        frames.extend(
            deltas.map(|delta| {
                event("content_block_delta", json!({ "index": index, "delta": delta }))
            }),
        );
        frames.push(event("content_block_stop", json!({ "index": index })));
        index += 1;
    }
    let usage = json!({ "output_tokens": reply.output_tokens });
    let end = json!({ "delta": { "stop_reason": stop(reply) }, "usage": usage });
    frames.extend([event("message_delta", end), event("message_stop", json!({}))]);
    frames
}

fn opening(reply: &Reply, seen: &Seen) -> Value {
    json!({
        "id": format!("msg_{}", seen.number),
        "type": "message",
        "role": "assistant",
        "model": seen.body["model"],
        "content": [],
        "stop_reason": null,
        "usage": {
            "input_tokens": reply.input_tokens.saturating_sub(reply.cached_tokens),
            "cache_read_input_tokens": reply.cached_tokens,
            "output_tokens": 1,
        },
    })
}

fn block(piece: &Piece, index: usize, seen: &Seen) -> Option<Value> {
    Some(match piece {
        Piece::Text(text) => json!({ "type": "text", "text": text }),
        Piece::Reasoning { text, signature } => {
            json!({ "type": "thinking", "thinking": text, "signature": signature })
        }
        Piece::Redacted(data) => json!({ "type": "redacted_thinking", "data": data }),
        Piece::ToolCall { name, arguments } => {
            let id = format!("toolu_{}_{index}", seen.number);
            json!({ "type": "tool_use", "id": id, "name": name, "input": arguments })
        }
        Piece::Break(_) => return None,
    })
}

/// Empties a whole block, and returns the deltas that fill it again.
fn take_deltas(block: &mut Value) -> Vec<Value> {
    let mut deltas = Vec::new();
    for field in ["text", "thinking", "signature"] {
        if let Some(Value::String(text)) = block.get_mut(field) {
            let text = std::mem::take(text);
            let parts = if field == "signature" { vec![&*text] } else { halves(&text).into() };
            let kind = format!("{field}_delta");
            deltas.extend(parts.iter().map(|part| json!({ "type": kind, field: part })));
        }
    }
    if let Some(input) = block.get_mut("input") {
        let input = std::mem::replace(input, json!({})).to_string();
        let delta = |half| json!({ "type": "input_json_delta", "partial_json": half });
        deltas.extend(halves(&input).map(delta));
    }
    deltas
}

pub(crate) fn event(kind: &str, mut data: Value) -> Frame {
    data["type"] = kind.into();
    Frame::Bytes(format!("event: {kind}\ndata: {data}\n\n").into())
}

fn stop(reply: &Reply) -> &'static str {
    reply.stop("end_turn", "max_tokens", "tool_use")
}
