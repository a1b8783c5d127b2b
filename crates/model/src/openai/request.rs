//! Writes a chat completions request.

use serde_json::{Value, json};
use threadle_config::Llm;

use super::CALL_SIGNATURE;
use crate::history::{self, Block, Turn};
use crate::quirk::{Quirk, Quirks};
use crate::schema::Fitted;
use crate::{Request, Tool, add_settings};

/// Gemini's documented stand-in, for a call that it did not make itself.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub(crate) fn body(
    llm: &Llm,
    request: Request<'_>,
    schema: Option<Fitted>,
    quirks: &Quirks,
) -> Value {
    let mut body = json!({ "model": llm.model, "stream": llm.stream });
    body["messages"] = messages(request, quirks).into();
    if llm.stream && !quirks.contains(&Quirk::NoStreamOptions) {
        body["stream_options"] = json!({ "include_usage": true });
    }
    if let Some(tokens) = llm.max_tokens {
        let is_renamed = quirks.contains(&Quirk::CompletionTokens);
        body[if is_renamed { "max_completion_tokens" } else { "max_tokens" }] = tokens.into();
    }
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect();
    }
    add_settings(&mut body, llm);
    if let Some(Fitted { schema, strict, .. }) = schema {
        let format = json!({ "name": "reply", "strict": strict, "schema": schema });
        body["response_format"] = json!({ "type": "json_schema", "json_schema": format });
    }
    body
}

fn tool(Tool { name, description, parameters }: &Tool) -> Value {
    let function = json!({ "name": name, "description": description, "parameters": parameters });
    json!({ "type": "function", "function": function })
}

fn messages(request: Request<'_>, quirks: &Quirks) -> Vec<Value> {
    let mut messages = Vec::new();
    if !history::is_blank(request.system) {
        messages.push(json!({ "role": "system", "content": request.system }));
    }
    for turn in history::turns(request.messages, quirks) {
        match turn {
            Turn::Assistant(blocks) => messages.push(assistant(blocks, quirks)),
            Turn::User(user) => {
                messages.extend(user.outcomes.iter().map(|outcome| {
                    json!({ "role": "tool", "tool_call_id": outcome.id, "content": outcome.text() })
                }));
                if user.text.is_empty() {
                    continue;
                }
                if !user.outcomes.is_empty() && quirks.contains(&Quirk::ReplyAfterResults) {
                    messages
                        .push(assistant(vec![Block::Text("I have the results.".into())], quirks));
                }
                messages.push(json!({ "role": "user", "content": user.text }));
            }
        }
    }
    messages
}

fn assistant(blocks: Vec<Block<'_>>, quirks: &Quirks) -> Value {
    let (mut content, mut thought, mut calls) = (String::new(), String::new(), Vec::new());
    let mut signature = None;
    for block in blocks {
        match block {
            Block::Text(text) => content += &text,
            Block::Reasoning(reasoning) => {
                thought += &reasoning.text;
                signature = reasoning.signature.strip_prefix(CALL_SIGNATURE);
            }
            Block::Call { id, name, arguments } => {
                let function = json!({ "name": name, "arguments": arguments.to_string() });
                let mut call = json!({ "id": id, "type": "function", "function": function });
                // Of calls that are made together, only the first needs one.
                let signature = signature.take().or(calls.is_empty().then_some(UNSIGNED));
                if signature.is_some() && quirks.contains(&Quirk::SignCalls) {
                    call["extra_content"] = json!({ "google": { "thought_signature": signature } });
                }
                calls.push(call);
            }
        }
    }
    let content = (!content.is_empty()).then_some(content);
    let mut message = json!({ "role": "assistant", "content": content });
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    if quirks.contains(&Quirk::EchoReasoning) {
        // An empty text counts as none.
        message["reasoning_content"] = if thought.is_empty() { " " } else { &thought }.into();
    }
    message
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use threadle_config::{AgentKind, Api, Config};

    use super::*;
    use crate::transport::Endpoint;

    fn body_for_openai(schema: &Value) -> Value {
        let text = "[agents.a]\nkind = 'llm'\nmodel = 'openai/gpt'";
        let config = Config::parse(text, Path::new("/config.toml"), "/data".into()).unwrap();
        let AgentKind::Llm(llm) = &config.agent("a").unwrap().kind else { panic!() };
        let endpoint = Endpoint::new(&llm.provider, Api::OpenAi).unwrap();
        let request =
            Request { system: "", messages: &[], tools: &[], json_schema: None, max_bytes: 9 };
        body(llm, request, crate::schema::fit(schema, &endpoint).ok(), &Quirks::new())
    }

    #[test]
    fn openai_itself_gets_an_object_at_the_root() {
        let branch =
            json!({ "properties": { "$status": { "const": "ok" } }, "required": ["$status"] });
        let body = body_for_openai(&json!({ "oneOf": [branch] }));
        let format = &body["response_format"]["json_schema"];
        assert_eq!(
            (&format["schema"]["type"], &format["strict"]),
            (&json!("object"), &json!(true))
        );
    }

    #[test]
    fn a_schema_with_an_optional_property_is_not_strict() {
        let body = body_for_openai(&json!({ "properties": { "note": { "type": "string" } } }));
        assert_eq!(body["response_format"]["json_schema"]["strict"], false);
    }
}
