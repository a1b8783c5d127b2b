//! Claude Code's log, `~/.claude/projects/FOLDER/SESSION.jsonl`.

use serde_json::Value;
use threadle_client::pb::{self, MessageRole};

use crate::parse::{
    Entry, Origin, content, count, growth, items, message, text, tool_call, tool_result,
};

pub const SOURCE: &str = "claude-code";

/// Each block of a reply is a record of its own, which repeats the reply's id and usage.
#[derive(Default)]
pub struct Claude {
    reply: String,
    usage: pb::Usage,
}

impl Claude {
    pub const KINDS: &[&str] = &["user", "assistant", "attachment"];

    pub fn read(&mut self, record: &Value, origin: &mut Option<Origin>) -> Entry {
        let id = text(&record["sessionId"]).trim();
        // A side chain is a subagent's work, whose result is in the session as that of a tool.
        if id.is_empty() || record["isSidechain"] == true || record["isMeta"] == true {
            return Entry::default();
        }
        origin.get_or_insert_with(|| Origin {
            source: SOURCE,
            id: id.to_owned(),
            directory: text(&record["cwd"]).to_owned(),
        });
        let (said, attachment) = (&record["message"], &record["attachment"]);
        match text(&record["type"]) {
            "assistant" => self.reply(said),
            "user" if record["isCompactSummary"] == true => {
                message(MessageRole::System, content(&said["content"])).into()
            }
            "user" => results_and_prompt(&said["content"]),
            // What the user typed while the agent was at work.
            _ if attachment["type"] == "queued_command" && attachment["isMeta"] != true => {
                results_and_prompt(&attachment["prompt"])
            }
            _ => Entry::default(),
        }
    }

    fn reply(&mut self, said: &Value) -> Entry {
        let mut reply = message(MessageRole::Assistant, content(&said["content"]));
        for block in items(&said["content"]) {
            reply.reasoning += text(&block["thinking"]);
            if block["type"] == "tool_use" {
                let (name, arguments) = (text(&block["name"]), block["input"].to_string());
                reply.tool_calls.push(tool_call(&block["id"], name, arguments));
            }
        }
        if said["id"] != self.reply {
            *self = Self { reply: text(&said["id"]).to_owned(), usage: pb::Usage::default() };
        }
        let count = |name: &str| count(&said["usage"][name]);
        let read = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        let total = pb::Usage {
            input_tokens: read.map(count).into_iter().fold(0, u64::saturating_add),
            output_tokens: count("output_tokens"),
            cached_tokens: count("cache_read_input_tokens"),
        };
        Entry { usage: growth(&mut self.usage, total), ..reply.into() }
    }
}

fn results_and_prompt(blocks: &Value) -> Entry {
    let results = items(blocks).iter().filter(|block| block["type"] == "tool_result");
    let results = results.map(|block| pb::Message {
        is_error: block["is_error"] == true,
        ..tool_result(&block["tool_use_id"], &block["content"])
    });
    let prompt = message(MessageRole::User, typed(content(blocks)));
    Entry { messages: results.chain([prompt]).collect(), ..Entry::default() }
}

/// A slash command as it was typed, and nothing of what the terminal or a background task printed.
fn typed(prompt: String) -> String {
    let tagged = |tag: &str| {
        let (_, rest) = prompt.split_once(&format!("<{tag}>"))?;
        Some(rest.split_once(&format!("</{tag}>"))?.0)
    };
    if prompt.starts_with("<local-command-") || prompt.starts_with("<task-notification>") {
        String::new()
    } else if prompt.starts_with("<command-")
        && let Some(name) = tagged("command-name")
    {
        format!("{name} {}", tagged("command-args").unwrap_or_default()).trim().to_owned()
    } else {
        prompt
    }
}
