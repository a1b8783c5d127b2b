//! What a script answers, in terms that fit both APIs.

use serde_json::Value;

use crate::Gate;

/// An answer. Start with a constructor, and add more to a reply with the `and_` methods.
///
/// A reply reports 10 input tokens and 5 output tokens unless [`Answer::usage`] says otherwise.
#[derive(Clone, Debug)]
pub struct Answer {
    pub(crate) form: Form,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) reply: Reply,
}

#[derive(Clone, Debug)]
pub(crate) enum Form {
    Reply,
    Error(u16, String),
    Raw(u16, Vec<Vec<u8>>),
}

#[derive(Clone, Debug)]
pub(crate) struct Reply {
    pub pieces: Vec<Piece>,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_tokens: u64,
    pub truncated: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Text(String),
    Reasoning { text: String, signature: String },
    Redacted(String),
    ToolCall { name: String, arguments: Value },
    Break(Break),
}

/// Something that happens to the connection between two pieces.
#[derive(Clone, Debug)]
pub(crate) enum Break {
    Wait(Gate),
    Drop,
}

impl Answer {
    /// A reply with nothing in it yet.
    pub fn empty() -> Self {
        let reply = Reply {
            pieces: Vec::new(),
            input_tokens: 10,
            output_tokens: 5,
            cached_tokens: 0,
            truncated: false,
        };
        Self { form: Form::Reply, headers: Vec::new(), reply }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::empty().and_text(text)
    }

    pub fn tool_call(name: &str, arguments: Value) -> Self {
        Self::empty().and_tool_call(name, arguments)
    }

    /// Only the Anthropic API carries the signature.
    pub fn reasoning(text: &str, signature: &str) -> Self {
        Self::empty().and_reasoning(text, signature)
    }

    /// Streams `before`, waits for the gate, then streams `after`. Unstreamed, all of it waits.
    pub fn held(before: impl Into<String>, gate: &Gate, after: impl Into<String>) -> Self {
        Self::text(before).and(Piece::Break(Break::Wait(gate.clone()))).and_text(after)
    }

    /// Drops the connection without a reply.
    pub fn dropped() -> Self {
        Self::empty().and_drop()
    }

    /// An HTTP error, with the body that the request's API would give it.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self { form: Form::Error(status, message.into()), ..Self::empty() }
    }

    /// Exactly this JSON body.
    pub fn json(status: u16, body: Value) -> Self {
        Self::raw(status, [body.to_string()]).header("content-type", "application/json")
    }

    /// Exactly this event stream.
    pub fn sse(stream: impl Into<String>) -> Self {
        Self::raw(200, [stream.into()]).header("content-type", "text/event-stream")
    }

    /// Exactly these bytes, each item in an HTTP chunk of its own.
    pub fn raw(status: u16, chunks: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        let chunks = chunks.into_iter().map(Into::into).collect();
        Self { form: Form::Raw(status, chunks), ..Self::empty() }
    }

    pub fn and_text(self, text: impl Into<String>) -> Self {
        self.and(Piece::Text(text.into()))
    }

    pub fn and_tool_call(self, name: &str, arguments: Value) -> Self {
        self.and(Piece::ToolCall { name: name.to_owned(), arguments })
    }

    pub fn and_reasoning(self, text: &str, signature: &str) -> Self {
        self.and(Piece::Reasoning { text: text.to_owned(), signature: signature.to_owned() })
    }

    /// A redacted reasoning block, which only the Anthropic API carries.
    pub fn and_redacted(self, data: &str) -> Self {
        self.and(Piece::Redacted(data.to_owned()))
    }

    /// Drops the connection after what was streamed so far.
    pub fn and_drop(self) -> Self {
        self.and(Piece::Break(Break::Drop))
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// `cached` is a part of `input`.
    pub fn usage(mut self, input: u64, output: u64, cached: u64) -> Self {
        self.reply.input_tokens = input;
        self.reply.output_tokens = output;
        self.reply.cached_tokens = cached;
        self
    }

    /// Says that the reply stopped at the token limit.
    pub fn truncated(mut self) -> Self {
        self.reply.truncated = true;
        self
    }

    fn and(mut self, piece: Piece) -> Self {
        self.reply.pieces.push(piece);
        self
    }
}

impl Reply {
    /// Picks the API's word for why the reply stopped.
    pub fn stop<'a>(&self, done: &'a str, length: &'a str, tools: &'a str) -> &'a str {
        if self.truncated {
            length
        } else if self.pieces.iter().any(|piece| matches!(piece, Piece::ToolCall { .. })) {
            tools
        } else {
            done
        }
    }
}

/// Cuts a text in two, so that clients must join what they are streamed.
pub(crate) fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}
