//! OpenAI's chat completions API, which most other servers imitate.

mod reader;
mod request;

pub(crate) use reader::Reader;
pub(crate) use request::body;
