//! The messages of a chat or of a step's turn, with each tool call beside its result.

use std::collections::HashMap;

use askama::Template;
use threadle_client::pb::{self, MessageRole};

use super::markdown;
use super::show::{self, Html};
use super::timeline::Entry;

/// How much of a tool's arguments, and of its result, is shown.
pub const TOOL_CHARACTERS: usize = 4000;

#[derive(Template)]
#[template(path = "parts/message.html")]
struct MessageCard<'a> {
    key: String,
    message: &'a pb::Message,
    tools: Vec<Html>,
}

#[derive(Template)]
#[template(path = "parts/tool.html")]
struct ToolCard<'a> {
    call: &'a pb::ToolCall,
    result: Option<&'a pb::Message>,
}

pub fn tool(call: &pb::ToolCall, result: Option<&pb::Message>) -> Html {
    Html::of(&ToolCard { call, result })
}

/// `messages` are oldest first. `scope` keeps their ids apart from those of other transcripts.
pub fn entries(scope: &str, messages: &[pb::Message]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for turn in messages.chunk_by(|one, next| one.turn == next.turn) {
        // A model may use an id again, so results are paired only with the message before them.
        let groups = turn.chunk_by(|_, next| next.role() == MessageRole::Tool);
        for (index, group) in groups.enumerate() {
            let results: HashMap<_, _> = group.iter().map(|it| (&it.tool_call_id, it)).collect();
            let message = &group[0];
            let paired = |call: &pb::ToolCall| tool(call, results.get(&call.id).copied());
            let tools = match message.role() {
                // Their calls are on the page before.
                MessageRole::Tool => {
                    let call = pb::ToolCall { name: "result".to_owned(), ..Default::default() };
                    group.iter().map(|result| tool(&call, Some(result))).collect()
                }
                _ => message.tool_calls.iter().map(paired).collect(),
            };
            let card =
                MessageCard { key: format!("{scope}-{}-{index}", message.turn), message, tools };
            entries.push(Entry { at: message.created_at, html: Html::of(&card) });
        }
    }
    entries
}

/// `3 tool calls: read, shell`, or nothing if there were none.
pub fn tool_summary(messages: &[pb::Message]) -> String {
    let mut names: Vec<_> =
        messages.iter().flat_map(|it| &it.tool_calls).map(|call| call.name.as_str()).collect();
    if names.is_empty() {
        return String::new();
    }
    let calls = show::count(names.len(), "tool call");
    names.sort_unstable();
    names.dedup();
    format!("{calls}: {}", show::clip(&names.join(", "), 60))
}
