//! Turns an agent's updates into Threadle's messages. It is pure.
//!
//! Whatever the agent sends, each call is recorded once and is followed at once by its result, so
//! that any model can take the session over.

use std::collections::HashSet;

use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, MessageId, Plan, PlanEntryStatus, SessionUpdate,
    ToolCall as Reported, ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate,
};
use serde_json::{Value, json};
use threadle_record::{Message, Part, Reasoning, Speaker, ToolCall, ToolResult};

const NO_RESULT: &str = "The agent reported no result.";
const INTERRUPTED: &str = "The turn was interrupted, so this call may or may not have run.";

/// Something to show as it happens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shown {
    Text(String),
    Reasoning(String),
    Progress(String),
    Call(ToolCall),
    /// A call is over, and it is among the messages from now on.
    Result {
        name: String,
        result: ToolResult,
    },
}

#[derive(Default)]
pub struct Recorder {
    /// Finished messages that nobody has taken yet.
    pub messages: Vec<Message>,
    pub shown: Vec<Shown>,
    /// What was said before the calls that are open.
    lead: Vec<Part>,
    /// What was said since.
    saying: Vec<Part>,
    message_id: Option<MessageId>,
    /// Each with whether it has been shown.
    open: Vec<(Reported, bool)>,
    finished: HashSet<ToolCallId>,
}

impl Recorder {
    pub fn update(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => self.say(chunk),
            SessionUpdate::AgentThoughtChunk(chunk) => self.think(text_of(&chunk.content)),
            SessionUpdate::ToolCall(call) => {
                // Some agents announce a call before its arguments have streamed in.
                let is_whole = call.raw_input.is_none();
                self.call(call.into(), is_whole);
            }
            SessionUpdate::ToolCallUpdate(update) => {
                let is_whole = update.fields.raw_input.is_some();
                self.call(update, is_whole);
            }
            SessionUpdate::Plan(plan) => self.plan(&plan),
            SessionUpdate::UsageUpdate(usage) => {
                let line = format!("{} of {} tokens of context used", usage.used, usage.size);
                self.shown.push(Shown::Progress(line));
            }
            SessionUpdate::Notice(notice) => self.shown.push(Shown::Progress(notice.title)),
            _ => {}
        }
    }

    /// Describes a call for which the agent asks permission, with all that is known of it.
    pub fn permission(&mut self, update: ToolCallUpdate) -> String {
        let id = update.tool_call_id.clone();
        let known = self.open.iter().find(|(call, _)| call.tool_call_id == id);
        let is_known = known.is_some();
        let mut call = known.map_or_else(|| Reported::new(id, ""), |(call, _)| call.clone());
        call.update(update.fields.clone());
        // Hermes asks under an id of which it never speaks again.
        if is_known {
            self.call(update, true);
        }
        let details = match &call.raw_input {
            Some(Value::Object(fields)) => fields.iter().map(readable).collect(),
            Some(input) => input.to_string(),
            None => content_text(&call.content),
        };
        format!("{}\n{details}", call.title).trim().to_owned()
    }

    pub fn is_calling(&self) -> bool {
        !self.open.is_empty()
    }

    /// The calls that have no result yet, as messages.
    pub fn open_calls(&self) -> impl Iterator<Item = ToolCall> {
        self.open.iter().map(|(call, _)| recorded(call))
    }

    /// Closes every open call, and returns what was said after the last.
    pub fn finish(&mut self, interrupted: bool) -> Message {
        for (call, was_shown) in std::mem::take(&mut self.open) {
            let text = if interrupted { INTERRUPTED } else { NO_RESULT };
            self.record(recorded(&call), was_shown, text.to_owned(), interrupted);
        }
        Message { interrupted, ..Message::of(Speaker::Assistant, std::mem::take(&mut self.saying)) }
    }

    fn say(&mut self, chunk: ContentChunk) {
        let mut text = text_of(&chunk.content);
        let is_new = chunk.message_id.is_some() && chunk.message_id != self.message_id;
        self.message_id = chunk.message_id.or(self.message_id.take());
        match self.saying.last_mut() {
            Some(Part::Text(said)) => {
                if is_new {
                    text.insert_str(0, "\n\n");
                }
                said.push_str(&text);
            }
            _ => {
                text = text.trim_start_matches('\n').to_owned();
                self.saying.push(Part::Text(text.clone()));
            }
        }
        self.shown.push(Shown::Text(text));
    }

    fn think(&mut self, text: String) {
        match self.saying.last_mut() {
            Some(Part::Reasoning(thought)) => thought.text.push_str(&text),
            _ => {
                let thought = Reasoning { text: text.clone(), ..Reasoning::default() };
                self.saying.push(Part::Reasoning(thought));
            }
        }
        self.shown.push(Shown::Reasoning(text));
    }

    fn call(&mut self, update: ToolCallUpdate, is_whole: bool) {
        let id = update.tool_call_id;
        if self.finished.contains(&id) {
            return;
        }
        let index = self.open.iter().position(|(call, _)| call.tool_call_id == id);
        let index = index.unwrap_or_else(|| {
            self.lead.append(&mut self.saying);
            self.open.push((Reported::new(id.clone(), ""), false));
            self.open.len() - 1
        });
        let (call, was_shown) = &mut self.open[index];
        call.update(update.fields);
        if matches!(call.status, ToolCallStatus::Completed | ToolCallStatus::Failed) {
            let (call, was_shown) = self.open.remove(index);
            self.finished.insert(id);
            self.record(
                recorded(&call),
                was_shown,
                output(&call),
                call.status == ToolCallStatus::Failed,
            );
        } else if !*was_shown && (is_whole || call.status == ToolCallStatus::InProgress) {
            *was_shown = true;
            self.shown.push(Shown::Call(recorded(call)));
        }
    }

    /// A plan is recorded as a call, which is how a model makes one.
    fn plan(&mut self, plan: &Plan) {
        let lines = plan.entries.iter().map(|entry| {
            let mark = match entry.status {
                PlanEntryStatus::Completed => 'x',
                PlanEntryStatus::InProgress => '>',
                _ => ' ',
            };
            format!("[{mark}] {}", entry.content)
        });
        let id = format!("plan_{}", self.finished.len());
        self.finished.insert(id.clone().into());
        // What is being said stays where it is, since a plan may be ticked off after the reply.
        let call = ToolCall { id, name: "plan".to_owned(), arguments: "{}".to_owned() };
        self.record(call, false, lines.collect::<Vec<_>>().join("\n"), false);
    }

    fn record(&mut self, call: ToolCall, was_shown: bool, text: String, is_error: bool) {
        let result = ToolResult { call_id: call.id.clone(), text, is_error };
        if !was_shown {
            self.shown.push(Shown::Call(call.clone()));
        }
        self.shown.push(Shown::Result { name: call.name.clone(), result: result.clone() });
        let mut parts = std::mem::take(&mut self.lead);
        parts.push(Part::ToolCall(call));
        self.messages.push(Message::of(Speaker::Assistant, parts));
        self.messages.push(Message::of(Speaker::Tool, vec![Part::ToolResult(result)]));
    }
}

fn recorded(call: &Reported) -> ToolCall {
    let kind = json!(call.kind);
    let name = call.name.as_deref().or(kind.as_str()).unwrap_or_default();
    let arguments = match &call.raw_input {
        Some(input) if input.as_object().is_some_and(|it| !it.is_empty()) => input.clone(),
        _ => json!({ "title": call.title }),
    };
    let id = call.tool_call_id.to_string();
    ToolCall { id, name: name.to_owned(), arguments: arguments.to_string() }
}

/// An argument as a person can check it. Its lines are indented, so none can pass for another's name.
fn readable((name, value): (&String, &Value)) -> String {
    let name = name.escape_debug();
    match value.as_str() {
        Some(text) if text.contains('\n') => {
            format!("{name}:\n    {}\n", text.replace('\n', "\n    "))
        }
        Some(text) => format!("{name}: {text}\n"),
        None => format!("{name}: {value}\n"),
    }
}

fn output(call: &Reported) -> String {
    match (&call.raw_output, content_text(&call.content)) {
        (Some(Value::String(text)), _) => text.clone(),
        (Some(raw), text) if text.is_empty() => raw.to_string(),
        (_, text) => text,
    }
}

fn content_text(content: &[ToolCallContent]) -> String {
    let texts = content.iter().filter_map(|content| match content {
        ToolCallContent::Content(content) => Some(text_of(&content.content)),
        ToolCallContent::Diff(diff) => Some(format!("{}:\n{}", diff.path.display(), diff.new_text)),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

fn text_of(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(text) => text.text.clone(),
        ContentBlock::ResourceLink(link) => link.uri.clone(),
        ContentBlock::Image(_) => "[an image]".to_owned(),
        _ => "[an attachment]".to_owned(),
    }
}

#[cfg(test)]
mod tests;
