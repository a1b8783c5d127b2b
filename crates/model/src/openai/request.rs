//! Writes a chat completions request.

use serde_json::{Value, json};
use threadle_config::Llm;

use crate::history::{self, Block, Turn};
use crate::schema::Fitted;
use crate::{Request, Tool, add_settings};

pub(crate) fn body(
    llm: &Llm,
    request: Request<'_>,
    schema: Option<Fitted>,
    is_openai: bool,
) -> Value {
    let mut body = json!({ "model": llm.model, "stream": llm.stream });
    body["messages"] = messages(request).into();
    if llm.stream {
        body["stream_options"] = json!({ "include_usage": true });
    }
    if let Some(tokens) = llm.max_tokens {
        // OpenAI's newer models refuse the old name, and many other servers know only that one.
        body[if is_openai { "max_completion_tokens" } else { "max_tokens" }] = tokens.into();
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

fn messages(request: Request<'_>) -> Vec<Value> {
    let mut messages = Vec::new();
    if !history::is_blank(request.system) {
        messages.push(json!({ "role": "system", "content": request.system }));
    }
    for turn in history::turns(request.messages) {
        match turn {
            Turn::Assistant(blocks) => messages.push(assistant(blocks)),
            Turn::User(user) => {
                messages.extend(user.outcomes.iter().map(|outcome| {
                    json!({ "role": "tool", "tool_call_id": outcome.id, "content": outcome.text() })
                }));
                if !user.text.is_empty() {
                    messages.push(json!({ "role": "user", "content": user.text }));
                }
            }
        }
    }
    messages
}

fn assistant(blocks: Vec<Block<'_>>) -> Value {
    let (mut content, mut calls) = (String::new(), Vec::new());
    for block in blocks {
        match block {
            Block::Text(text) => content += &text,
            // This API has no field for it, and strict servers refuse fields that they do not know.
            Block::Reasoning(_) => {}
            Block::Call { id, name, arguments } => {
                let function = json!({ "name": name, "arguments": arguments.to_string() });
                calls.push(json!({ "id": id, "type": "function", "function": function }));
            }
        }
    }
    let content = (!content.is_empty()).then_some(content);
    let mut message = json!({ "role": "assistant", "content": content });
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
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
        let text = "[agents.a]\nkind = 'llm'\nmodel = 'openai/gpt'\nmax_tokens = 9";
        let config = Config::parse(text, Path::new("/config.toml"), "/data".into()).unwrap();
        let AgentKind::Llm(llm) = &config.agent("a").unwrap().kind else { panic!() };
        let endpoint = Endpoint::new(&llm.provider, Api::OpenAi).unwrap();
        let request =
            Request { system: "", messages: &[], tools: &[], json_schema: None, max_bytes: 9 };
        body(llm, request, crate::schema::fit(schema, &endpoint).ok(), endpoint.is_openai())
    }

    #[test]
    fn openai_itself_gets_its_own_token_limit_and_an_object_at_the_root() {
        let branch =
            json!({ "properties": { "$status": { "const": "ok" } }, "required": ["$status"] });
        let body = body_for_openai(&json!({ "oneOf": [branch] }));
        assert_eq!((&body["max_completion_tokens"], body.get("max_tokens")), (&json!(9), None));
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
