//! OpenAI's chat completions API, which most other servers imitate.

mod reader;
mod request;

pub(crate) use reader::Reader;
pub(crate) use request::body;

/// Starts a recorded signature that is Gemini's, for the call after it. No other API takes one.
pub(crate) const CALL_SIGNATURE: &str = "google:";
