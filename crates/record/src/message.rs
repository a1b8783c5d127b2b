//! The one form in which every kind of agent's conversation is recorded.

use std::ops::AddAssign;

use crate::{Millis, Quote, canonical};

canonical! {
    /// Who a message is from.
    #[derive(Copy, Default)]
    pub enum Speaker {
        #[default]
        User = 0,
        Assistant = 1,
        System = 2,
        Tool = 3,
    }
}

canonical! {
    pub struct Message {
        pub speaker: Speaker,
        pub parts: Vec<Part>,
        /// The agent was stopped, or failed, before it finished this message.
        pub interrupted: bool,
        /// When it was written. Zero stands for the end of its turn.
        pub at: Millis,
    }
}

canonical! {
    pub enum Part {
        Text(String) = 0,
        /// Text that is stored elsewhere. Reading a session replaces it with that text.
        Quote(Quote) = 1,
        Reasoning(Reasoning) = 2,
        ToolCall(ToolCall) = 3,
        ToolResult(ToolResult) = 4,
        Summary(Summary) = 5,
        Bookmark(Bookmark) = 6,
    }
}

canonical! {
    /// Where a coding agent's own session stood after this message.
    pub struct Bookmark {
        pub agent: String,
        /// The agent's own id for the session.
        pub session: String,
        /// The agent's own name for this point, if it can fork here once the session has gone on.
        pub cursor: Option<String>,
        /// The ref that follows the session. This is its end for as long as that ref has this mark.
        pub record: String,
        pub mark: u64,
        /// The session began from our transcript.
        pub seeded: bool,
        /// A short hash of the turn's id, which changes with its prompt.
        pub turn: u64,
    }
}

canonical! {
    /// What a model is sent, from here on, in place of the earlier part of its session.
    pub struct Summary {
        pub text: String,
        /// How many of the messages before this one are still sent as they are.
        pub kept: u32,
    }
}

canonical! {
    /// A model's reasoning. Providers check signed blocks, so they are replayed exactly.
    pub struct Reasoning {
        pub text: String,
        pub signature: String,
        /// Opaque data that the provider sent in place of the text.
        pub redacted: String,
    }
}

canonical! {
    pub struct ToolCall {
        pub id: String,
        pub name: String,
        /// JSON text, as the model wrote it.
        pub arguments: String,
    }
}

canonical! {
    pub struct ToolResult {
        pub call_id: String,
        pub text: String,
        pub is_error: bool,
    }
}

canonical! {
    #[derive(Copy)]
    pub struct Usage {
        /// Every token that the model read, cached or not.
        pub input_tokens: u64,
        pub output_tokens: u64,
        /// The part of `input_tokens` that came from the provider's cache.
        pub cached_tokens: u64,
    }
}

impl Message {
    pub fn new(speaker: Speaker, text: impl Into<String>) -> Self {
        Self::of(speaker, vec![Part::Text(text.into())])
    }

    pub fn of(speaker: Speaker, parts: Vec<Part>) -> Self {
        Self { speaker, parts, interrupted: false, at: 0 }
    }

    /// The text parts, joined.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    pub fn tool_results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts.iter().filter_map(|part| match part {
            Part::ToolResult(result) => Some(result),
            _ => None,
        })
    }

    pub fn summary(&self) -> Option<&Summary> {
        self.parts.iter().find_map(|part| match part {
            Part::Summary(summary) => Some(summary),
            _ => None,
        })
    }

    pub fn bookmark(&self) -> Option<&Bookmark> {
        self.parts.iter().find_map(|part| match part {
            Part::Bookmark(bookmark) => Some(bookmark),
            _ => None,
        })
    }

    /// About how much memory the message takes.
    pub fn text_bytes(&self) -> usize {
        let bytes = |part: &Part| match part {
            Part::Text(text) => text.len(),
            Part::Quote(_) | Part::Bookmark(_) => 0,
            Part::Reasoning(block) => {
                block.text.len() + block.signature.len() + block.redacted.len()
            }
            Part::ToolCall(call) => call.arguments.len(),
            Part::ToolResult(result) => result.text.len(),
            Part::Summary(summary) => summary.text.len(),
        };
        self.parts.iter().map(bytes).sum()
    }
}

impl Usage {
    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// What a running total has gained since it stood at `before`.
    pub fn since(self, before: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(before.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(before.output_tokens),
            cached_tokens: self.cached_tokens.saturating_sub(before.cached_tokens),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
    }
}
