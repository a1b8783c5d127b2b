//! Writes a messages request, marked so that the provider caches all of it for the next one.

use serde_json::{Value, json};
use threadle_config::Llm;
use threadle_record::Reasoning;

use crate::history::{self, Block, Turn};
use crate::openai::CALL_SIGNATURE;
use crate::quirk::{Quirk, Quirks};
use crate::schema::Fitted;
use crate::{Request, Tool, add_settings};

/// The API requires a limit, and reasoning counts against it.
const DEFAULT_MAX_TOKENS: u32 = 16_384;

pub(crate) fn body(
    llm: &Llm,
    request: Request<'_>,
    schema: Option<Fitted>,
    quirks: &Quirks,
) -> Value {
    let max_tokens = llm.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
    let mut body = json!({ "model": llm.model, "stream": llm.stream, "max_tokens": max_tokens });
    if !history::is_blank(request.system) {
        body["system"] = json!([text(request.system)]);
        cache_up_to_end(&mut body["system"]);
    }
    let turns = history::turns(request.messages, quirks).into_iter();
    let mut messages: Vec<_> = turns.map(|turn| message(turn, quirks)).collect();
    // The provider looks only twenty blocks back from a mark, which a dozen calls and their results
    // exceed. So the end of the request before this one is marked again.
    for from_user in messages.iter_mut().rev().step_by(2).take(2) {
        cache_up_to_end(&mut from_user["content"]);
    }
    body["messages"] = messages.into();
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect();
    }
    add_settings(&mut body, llm);
    if let Some(Fitted { schema, .. }) = schema {
        // The operator's `params` may have set `effort` in the same object.
        let mut config = body["output_config"].as_object().cloned().unwrap_or_default();
        config.insert("format".into(), json!({ "type": "json_schema", "schema": schema }));
        body["output_config"] = config.into();
    }
    body
}

fn tool(Tool { name, description, parameters }: &Tool) -> Value {
    json!({ "name": name, "description": description, "input_schema": parameters })
}

fn message(turn: Turn<'_>, quirks: &Quirks) -> Value {
    let (role, content): (_, Vec<_>) = match turn {
        Turn::Assistant(mut blocks) => {
            if quirks.contains(&Quirk::DropReasoning) {
                blocks.retain(|block| !matches!(block, Block::Reasoning(_)));
            }
            ("assistant", blocks.into_iter().filter_map(block).collect())
        }
        Turn::User(user) => {
            let results = user.outcomes.iter().map(|outcome| {
                json!({
                    "type": "tool_result",
                    "tool_use_id": outcome.id,
                    "content": outcome.text(),
                    "is_error": outcome.is_error(),
                })
            });
            ("user", results.chain((!user.text.is_empty()).then(|| text(&user.text))).collect())
        }
    };
    Value::from_iter([("role", Value::from(role)), ("content", content.into())])
}

fn block(block: Block<'_>) -> Option<Value> {
    Some(match block {
        Block::Text(words) => text(&words),
        Block::Reasoning(Reasoning { redacted, .. }) if !redacted.is_empty() => {
            json!({ "type": "redacted_thinking", "data": redacted })
        }
        // It came from another provider, or was cut off, and would be refused.
        Block::Reasoning(Reasoning { signature, .. })
            if signature.is_empty() || signature.starts_with(CALL_SIGNATURE) =>
        {
            return None;
        }
        Block::Reasoning(Reasoning { text, signature, .. }) => {
            json!({ "type": "thinking", "thinking": text, "signature": signature })
        }
        Block::Call { id, name, arguments } => {
            json!({ "type": "tool_use", "id": id, "name": name, "input": arguments })
        }
    })
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn cache_up_to_end(blocks: &mut Value) {
    if let Some(last) = blocks.as_array_mut().and_then(|blocks| blocks.last_mut()) {
        last["cache_control"] = json!({ "type": "ephemeral" });
    }
}
