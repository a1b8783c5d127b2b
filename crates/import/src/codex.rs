//! Codex's log, `~/.codex/sessions/YEAR/MONTH/DAY/rollout-….jsonl`.
//!
//! Its `response_item` records are the conversation. Its events repeat them for its own screen, so
//! only their token counts are read.

use serde_json::{Value, json};
use threadle_client::pb::{self, MessageRole};

use crate::parse::{
    Entry, Origin, content, count, growth, items, message, text, tool_call, tool_result,
};

const SOURCE: &str = "codex";

/// How the messages begin that Codex itself sends in the user's name.
const PREAMBLES: [&str; 3] =
    ["<environment_context>", "<user_instructions>", "# AGENTS.md instructions"];

#[derive(Default)]
pub struct Codex {
    usage: pb::Usage,
}

impl Codex {
    pub const KINDS: &[&str] = &["session_meta", "response_item", "compacted", "event_msg"];

    pub fn read(&mut self, record: &Value, origin: &mut Option<Origin>) -> Entry {
        let payload = &record["payload"];
        let (id, totals) = (text(&payload["id"]).trim(), &payload["info"]["total_token_usage"]);
        match text(&record["type"]) {
            // A fork's log goes on with a copy of its parent's, so the first one counts.
            "session_meta" if origin.is_none() && !id.is_empty() => {
                let directory = text(&payload["cwd"]).to_owned();
                *origin = Some(Origin { source: SOURCE, id: id.to_owned(), directory });
                Entry::default()
            }
            // What was written for a compaction comes again in its `compacted` record.
            "response_item" if record["metadata"]["compaction_output"] != true => {
                item(payload).map(Entry::from).unwrap_or_default()
            }
            "compacted" => message(MessageRole::System, content(&payload["message"])).into(),
            "event_msg" if totals.is_object() => {
                let total = pb::Usage {
                    input_tokens: count(&totals["input_tokens"]),
                    output_tokens: count(&totals["output_tokens"]),
                    cached_tokens: count(&totals["cached_input_tokens"]),
                };
                Entry { usage: growth(&mut self.usage, total), ..Entry::default() }
            }
            _ => Entry::default(),
        }
    }
}

fn item(item: &Value) -> Option<pb::Message> {
    let assistant = message(MessageRole::Assistant, String::new());
    let name = text(&item["name"]);
    let call = |name: &str, arguments: String| pb::Message {
        tool_calls: vec![tool_call(&item["call_id"], name, arguments)],
        ..assistant.clone()
    };
    Some(match (text(&item["type"]), text(&item["role"])) {
        ("message", "assistant") => pb::Message { content: content(&item["content"]), ..assistant },
        ("message", "user") => message(MessageRole::User, typed(item)?),
        // A hosted model logs a summary of its reasoning, and an open one the text itself.
        ("reasoning", _) => {
            let part = if items(&item["content"]).is_empty() { "summary" } else { "content" };
            pb::Message { reasoning: content(&item[part]), ..assistant }
        }
        ("function_call", _) => call(name, text(&item["arguments"]).to_owned()),
        ("custom_tool_call", _) => call(name, json!({ "input": item["input"] }).to_string()),
        ("local_shell_call", _) => call("local_shell", item["action"].to_string()),
        ("function_call_output" | "custom_tool_call_output", _) => {
            tool_result(&item["call_id"], &item["output"])
        }
        _ => return None,
    })
}

/// `None` if no person wrote it.
fn typed(item: &Value) -> Option<String> {
    let kinds = items(&item["internal_chat_message_metadata_passthrough"]["content_item_kinds"]);
    let is_users = |kind: &Value| text(kind).starts_with("user.") || kind == "unknown";
    let prompt = content(&item["content"]);
    let is_preamble = PREAMBLES.iter().any(|start| prompt.starts_with(start));
    (!is_preamble && (kinds.is_empty() || kinds.iter().any(is_users))).then_some(prompt)
}
