//! A reply as OpenAI's Responses API streams it. Reasoning is left out.

use serde_json::json;

use crate::Seen;
use crate::answer::{Piece, Reply, halves};
use crate::anthropic::event;
use crate::response::Frame;

pub(crate) fn streamed(reply: &Reply, seen: &Seen) -> Vec<Frame> {
    let response = format!("resp_{}", seen.number);
    let mut frames = vec![event("response.created", json!({ "response": { "id": response } }))];
    for (index, piece) in reply.pieces.iter().enumerate() {
        let id = format!("item_{}_{index}", seen.number);
        let item = match piece {
            Piece::Text(text) => {
                let mut item =
                    json!({ "type": "message", "id": id, "role": "assistant", "content": [] });
                frames.push(event("response.output_item.added", json!({ "item": item })));
                let delta = |half| json!({ "item_id": id, "delta": half });
                frames.extend(
                    halves(text).map(|half| event("response.output_text.delta", delta(half))),
                );
                item["content"] = json!([{ "type": "output_text", "text": text }]);
                item
            }
            Piece::ToolCall { name, arguments } => {
                let arguments = arguments.to_string();
                json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments })
            }
            Piece::Break(what) => {
                frames.push(Frame::Break(what.clone()));
                continue;
            }
            Piece::Reasoning { .. } | Piece::Redacted(_) => continue,
        };
        frames.push(event("response.output_item.done", json!({ "item": item })));
    }
    let usage = json!({
        "input_tokens": reply.input_tokens,
        "input_tokens_details": { "cached_tokens": reply.cached_tokens },
        "output_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens.saturating_add(reply.output_tokens),
    });
    frames.push(event(
        "response.completed",
        json!({ "response": { "id": response, "usage": usage } }),
    ));
    frames
}
