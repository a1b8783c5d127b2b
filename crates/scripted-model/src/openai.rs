//! A reply as OpenAI's chat completions API sends it.

use serde_json::{Value, json};

use crate::Seen;
use crate::answer::{Piece, Reply, halves};
use crate::response::Frame;

pub(crate) fn whole(reply: &Reply, seen: &Seen) -> Value {
    let (mut content, mut reasoning, mut calls) = (String::new(), String::new(), Vec::new());
    for piece in &reply.pieces {
        match piece {
            Piece::Text(text) => content += text,
            Piece::Reasoning { text, .. } => reasoning += text,
            Piece::ToolCall { name, arguments } => {
                calls.push(call(seen, calls.len(), name, &arguments.to_string()));
            }
            Piece::Redacted(_) | Piece::Break(_) => {}
        }
    }
    let mut message = json!({ "role": "assistant", "content": content });
    if !reasoning.is_empty() {
        message["reasoning_content"] = reasoning.into();
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    let choice = json!({ "index": 0, "message": message, "finish_reason": stop(reply) });
    envelope(seen, "chat.completion", json!([choice]), usage(reply))
}

pub(crate) fn streamed(reply: &Reply, seen: &Seen) -> Vec<Frame> {
    let chunk = |choices, usage| {
        let chunk = envelope(seen, "chat.completion.chunk", choices, usage);
        Frame::Bytes(format!("data: {chunk}\n\n").into())
    };
    let choice = |delta: Value, stop: Option<&str>| {
        chunk(json!([{ "index": 0, "delta": delta, "finish_reason": stop }]), Value::Null)
    };
    let texts = |field: &str, text| halves(text).map(|half| choice(json!({ field: half }), None));
    let mut frames = vec![choice(json!({ "role": "assistant", "content": null }), None)];
    let mut index = 0;
    for piece in &reply.pieces {
        match piece {
            Piece::Text(text) => frames.extend(texts("content", text)),
            Piece::Reasoning { text, .. } => frames.extend(texts("reasoning_content", text)),
            Piece::ToolCall { name, arguments } => {
                let arguments = arguments.to_string();
                let [head, tail] = halves(&arguments);
                let rest = json!({ "index": index, "function": { "arguments": tail } });
                let fragments = [call(seen, index, name, head), rest];
                frames.extend(fragments.map(|call| choice(json!({ "tool_calls": [call] }), None)));
                index += 1;
            }
            Piece::Redacted(_) => {}
            Piece::Break(event) => frames.push(Frame::Break(event.clone())),
        }
    }
    frames.push(choice(json!({}), Some(stop(reply))));
    if seen.body["stream_options"]["include_usage"] == true {
        frames.push(chunk(json!([]), usage(reply)));
    }
    frames.push(Frame::Bytes("data: [DONE]\n\n".into()));
    frames
}

fn envelope(seen: &Seen, object: &str, choices: Value, usage: Value) -> Value {
    json!({
        "id": format!("chatcmpl-{}", seen.number),
        "object": object,
        "created": 0,
        "model": seen.body["model"],
        "choices": choices,
        "usage": usage,
    })
}

fn call(seen: &Seen, index: usize, name: &str, arguments: &str) -> Value {
    json!({
        "index": index,
        "id": format!("call_{}_{index}", seen.number),
        "type": "function",
        "function": { "name": name, "arguments": arguments },
    })
}

fn stop(reply: &Reply) -> &'static str {
    reply.stop("stop", "length", "tool_calls")
}

fn usage(reply: &Reply) -> Value {
    json!({
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens.saturating_add(reply.output_tokens),
        "prompt_tokens_details": { "cached_tokens": reply.cached_tokens },
    })
}
