//! A request as the server received it, with helpers that read both APIs alike.

use std::collections::BTreeMap;

use axum::extract::Request;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    OpenAi,
    Anthropic,
    /// Only streamed.
    Responses,
    /// Only streamed.
    Gemini,
}

#[derive(Clone, Debug)]
pub struct Seen {
    /// How many requests came before this one.
    pub number: usize,
    pub api: Api,
    pub path: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

impl Seen {
    pub(crate) async fn read(request: Request) -> Option<Self> {
        let (head, body) = request.into_parts();
        let path = head.uri.path().to_owned();
        let endpoints = [
            ("/chat/completions", Api::OpenAi),
            ("/messages", Api::Anthropic),
            ("/responses", Api::Responses),
            (":streamGenerateContent", Api::Gemini),
        ];
        let (_, api) = endpoints.into_iter().find(|(end, _)| path.ends_with(end))?;
        let headers = head.headers.iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        let body = serde_json::from_slice(&axum::body::to_bytes(body, usize::MAX).await.ok()?);
        Some(Self { number: 0, api, path, headers: headers.collect(), body: body.ok()? })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn is_streamed(&self) -> bool {
        self.body["stream"] == true || self.api == Api::Gemini
    }

    /// The schema that the request asks the reply to follow.
    pub fn json_schema(&self) -> Option<&Value> {
        self.body.pointer(match self.api {
            Api::OpenAi => "/response_format/json_schema/schema",
            Api::Anthropic => "/output_config/format/schema",
            Api::Responses => "/text/format/schema",
            Api::Gemini => "/generationConfig/responseJsonSchema",
        })
    }

    /// The messages, calls and results, as the request has them.
    pub fn conversation(&self) -> &Value {
        &self.body[match self.api {
            Api::OpenAi | Api::Anthropic => "messages",
            Api::Responses => "input",
            Api::Gemini => "contents",
        }]
    }

    pub fn system(&self) -> String {
        let first = &self.body["messages"][0];
        text_of(if first["role"] == "system" { &first["content"] } else { &self.body["system"] })
    }

    /// The role and the text of every message but the system prompt.
    pub fn messages(&self) -> Vec<(String, String)> {
        let all = self.body["messages"].as_array().into_iter().flatten();
        all.filter(|message| message["role"] != "system")
            .map(|message| (text_of(&message["role"]), text_of(&message["content"])))
            .collect()
    }

    /// The system prompt and every message, joined by line breaks.
    pub fn all_text(&self) -> String {
        let messages = self.messages().into_iter().map(|(_, text)| text);
        std::iter::once(self.system()).chain(messages).collect::<Vec<_>>().join("\n")
    }

    pub fn last_user_text(&self) -> String {
        let last = self.messages().into_iter().rfind(|(role, _)| role == "user");
        last.map(|(_, text)| text).unwrap_or_default()
    }
}

fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(text_of).collect(),
        Value::Object(block) => {
            block.get("text").or(block.get("content")).map(text_of).unwrap_or_default()
        }
        _ => String::new(),
    }
}
