//! What a handler returns: a reply or an error.

use std::error::Error;
use std::fmt::{self, Display};

use serde_json::{Map, Value};
use threadle_proto::pb;
use threadle_proto::pb::worker_frame::Kind;

/// A turn's result. A `String` or a `&str` converts to one, as [`Reply::text`].
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Reply {
    text: String,
    output: Map<String, Value>,
    usage: Option<pb::Usage>,
}

impl Reply {
    /// A whole reply as a model would write it, frontmatter and then Markdown, or the answer to
    /// a question.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), output: Map::new(), usage: None }
    }

    /// A structured reply, whose `$status` chooses the next role.
    pub fn status(status: &str) -> Self {
        Self::text("").field("$status", status)
    }

    /// Suspends the thread until someone resumes it.
    pub fn suspend(reason: &str) -> Self {
        Self::status("$SUSPEND").field("reason", reason)
    }

    /// Adds a field to a structured reply's output.
    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.output.insert(name.to_owned(), value.into());
        self
    }

    /// Adds several fields to a structured reply's output.
    pub fn output(mut self, fields: Map<String, Value>) -> Self {
        self.output.extend(fields);
        self
    }

    /// Sets a structured reply's Markdown.
    pub fn body(self, body: impl Into<String>) -> Self {
        Self { text: body.into(), ..self }
    }

    /// Reports the tokens that the turn used, which count towards a run's limit.
    pub fn usage(self, usage: pb::Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    pub(super) fn into_frame(self) -> Kind {
        let Self { text, output, usage } = self;
        let output_json =
            if output.is_empty() { String::new() } else { Value::Object(output).to_string() };
        Kind::Reply(pb::WorkerReply { text, output_json, usage })
    }
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Reply {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

/// Why a handler has no reply. `?` turns any error into a transient one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TurnError(pb::WorkerError);

impl TurnError {
    /// The turn is retried by the agent's policy, and then the thread suspends.
    pub fn transient(message: impl Display) -> Self {
        Self(pb::WorkerError { message: message.to_string(), permanent: false })
    }

    /// The thread suspends now.
    pub fn permanent(message: impl Display) -> Self {
        Self(pb::WorkerError { message: message.to_string(), permanent: true })
    }

    pub(super) fn into_frame(self) -> Kind {
        Kind::Error(self.0)
    }
}

impl Display for TurnError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

// This conversion is why `TurnError` cannot itself implement `Error`.
impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for TurnError {
    fn from(error: E) -> Self {
        let error = error.into();
        let chain = std::iter::successors(Some(&*error as &dyn Error), |&cause| cause.source());
        Self::transient(chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}
