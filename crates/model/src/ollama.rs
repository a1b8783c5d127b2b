//! Notices that Ollama has dropped part of a prompt, which it does without an error.

use threadle_config::Llm;
use threadle_record::{Part, Speaker, Usage};

use crate::{ModelError, Request};

/// Ollama keeps at least half of its context, and its smallest default was 2,048 tokens.
const FEWEST_KEPT: u64 = 1000;

/// A word takes at least one token, so a model that read fewer tokens did not read it all.
pub(crate) fn check_read_whole(
    llm: &Llm,
    request: Request<'_>,
    usage: Usage,
) -> Result<(), ModelError> {
    let tokens = usage.input_tokens;
    if llm.provider.name != "ollama" || tokens < FEWEST_KEPT {
        return Ok(());
    }
    let sent = request.messages.iter().filter(|message| message.speaker != Speaker::System);
    let texts = sent.flat_map(|message| &message.parts).map(|part| match part {
        Part::Text(text) => text.as_str(),
        Part::ToolResult(result) => &result.text,
        _ => "",
    });
    let words = texts.chain([request.system]).flat_map(str::split_ascii_whitespace).count();
    if tokens >= words as u64 {
        return Ok(());
    }
    Err(ModelError::ContextOverflow(format!(
        "it read only {tokens} tokens of {words} words; start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
    )))
}
