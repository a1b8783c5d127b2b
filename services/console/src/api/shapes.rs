//! The JSON of the chat API. The OpenAPI document is made from these types and their comments.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use threadle_client::pb;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSession {
    /// A configured agent, or PROVIDER/MODEL. By default, the config's `default_agent`.
    #[schemars(example = &"rehearsal")]
    pub agent_name: Option<String>,
    /// Standing instructions, which follow the agent's own system prompt.
    pub instructions: Option<String>,
    /// At most 32 entries, each of at most 4 KiB.
    pub metadata: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    #[schemars(length(min = 1), example = &"Hello.")]
    pub content: String,
    /// Cancel the running turn, instead of waiting for it.
    #[serde(default)]
    pub interrupt: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Paging {
    /// Zero stands for 100, and more than 1,000 for that. A page also ends at a megabyte.
    #[schemars(range(max = u32::MAX))]
    pub page_size: u32,
    /// The `next_page_token` of the page before.
    pub page_token: String,
    /// Start at the newest message and go back.
    pub newest_first: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Session {
    session_id: String,
    agent_name: String,
    status: Status,
    /// The start of the first message.
    title: String,
    metadata: BTreeMap<String, String>,
    /// A turn is running.
    busy: bool,
    message_count: u64,
    usage: Usage,
    /// Open the WebSocket with this to get all that happens from now on.
    cursor: u64,
    #[schemars(with = "Time")]
    created_at: pb::Timestamp,
    #[schemars(with = "Time")]
    updated_at: pb::Timestamp,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Status {
    Active,
    Paused,
    Closed,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Reply {
    session_id: String,
    /// The agent's last message, or as much of it as was written.
    content: String,
    /// The number of the turn, from 1.
    turn: u32,
    /// The turn was cancelled, or a crash ended it.
    interrupted: bool,
    /// Every message of the turn after the user's.
    messages: Vec<Message>,
    usage: Usage,
}

#[derive(Serialize, JsonSchema)]
pub struct MessagePage {
    messages: Vec<Message>,
    /// Empty on the last page.
    next_page_token: String,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Message {
    role: Role,
    content: String,
    turn: u32,
    /// The tools that an assistant's message calls.
    tool_calls: Vec<ToolCall>,
    /// For a tool's message, the call that it answers.
    tool_call_id: String,
    is_error: bool,
    interrupted: bool,
    #[schemars(with = "Time")]
    created_at: pb::Timestamp,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Role {
    User,
    Assistant,
    System,
    Tool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ToolCall {
    id: String,
    name: String,
    /// JSON text, as the model wrote it.
    arguments: String,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    /// The part of `input_tokens` that came from the provider's cache.
    cached_tokens: u64,
}

/// How a timestamp is written.
struct Time;

impl JsonSchema for Time {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "format": "date-time" })
    }
}

impl From<pb::Session> for Session {
    fn from(session: pb::Session) -> Self {
        Self {
            status: match session.state() {
                pb::SessionState::Active | pb::SessionState::Unspecified => Status::Active,
                pb::SessionState::Paused => Status::Paused,
                pb::SessionState::Closed => Status::Closed,
            },
            session_id: session.id,
            agent_name: session.agent,
            title: session.title,
            metadata: session.metadata,
            busy: session.busy,
            message_count: session.message_count,
            usage: session.usage.unwrap_or_default().into(),
            cursor: session.cursor,
            created_at: session.created_at.unwrap_or_default(),
            updated_at: session.updated_at.unwrap_or_default(),
        }
    }
}

impl From<pb::ChatReply> for Reply {
    fn from(reply: pb::ChatReply) -> Self {
        Self {
            session_id: reply.session_id,
            content: reply.answer,
            turn: reply.turn,
            interrupted: reply.interrupted,
            messages: reply.messages.into_iter().map(Into::into).collect(),
            usage: reply.usage.unwrap_or_default().into(),
        }
    }
}

impl From<pb::ListMessagesResponse> for MessagePage {
    fn from(
        pb::ListMessagesResponse { messages, next_page_token }: pb::ListMessagesResponse,
    ) -> Self {
        Self { messages: messages.into_iter().map(Into::into).collect(), next_page_token }
    }
}

impl From<pb::Message> for Message {
    fn from(message: pb::Message) -> Self {
        Self {
            role: match message.role() {
                pb::MessageRole::User => Role::User,
                pb::MessageRole::Assistant => Role::Assistant,
                pb::MessageRole::System | pb::MessageRole::Unspecified => Role::System,
                pb::MessageRole::Tool => Role::Tool,
            },
            content: message.content,
            turn: message.turn,
            tool_calls: message.tool_calls.into_iter().map(Into::into).collect(),
            tool_call_id: message.tool_call_id,
            is_error: message.is_error,
            interrupted: message.interrupted,
            created_at: message.created_at.unwrap_or_default(),
        }
    }
}

impl From<pb::ToolCall> for ToolCall {
    fn from(pb::ToolCall { id, name, arguments_json }: pb::ToolCall) -> Self {
        Self { id, name, arguments: arguments_json }
    }
}

impl From<pb::Usage> for Usage {
    fn from(pb::Usage { input_tokens, output_tokens, cached_tokens }: pb::Usage) -> Self {
        Self { input_tokens, output_tokens, cached_tokens }
    }
}
