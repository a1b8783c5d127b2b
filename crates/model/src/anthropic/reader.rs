//! Reads a message, keeping each reasoning block apart and exactly as it was signed.

use std::collections::HashMap;

use serde_json::Value;
use threadle_record::Usage;

use crate::draft::{Draft, Slot};
use crate::receive::{Progress, Read, list, string};
use crate::{ModelError, Stop};

#[derive(Default)]
pub(crate) struct Reader {
    /// The tool calls, by the index of their block.
    calls: HashMap<u64, Slot>,
    /// Input tokens that were not cached, were written to the cache, and were read from it.
    input: [u64; 3],
}

impl Read for Reader {
    fn whole(&mut self, document: &Value, draft: &mut Draft<'_>) -> Result<bool, ModelError> {
        draft.text(string(&document["content"]))?;
        for (index, block) in (0..).zip(list(&document["content"])) {
            self.block(index, block, draft)?;
        }
        self.usage(&document["usage"], draft);
        stop(document, draft)?;
        Ok(document.get("content").is_some())
    }

    fn event(&mut self, event: &Value, draft: &mut Draft<'_>) -> Result<Progress, ModelError> {
        let index = event["index"].as_u64().unwrap_or(0);
        let delta = &event["delta"];
        match string(&event["type"]) {
            "message_start" => drop(self.whole(&event["message"], draft)?),
            "content_block_start" => self.block(index, &event["content_block"], draft)?,
            "content_block_delta" => {
                draft.text(string(&delta["text"]))?;
                draft.reasoning(string(&delta["thinking"]), string(&delta["signature"]))?;
                if let Some(slot) = self.calls.get(&index) {
                    draft.extend_call(*slot, "", "", string(&delta["partial_json"]))?;
                }
            }
            "message_delta" => {
                self.usage(&event["usage"], draft);
                return stop(delta, draft);
            }
            "message_stop" => return Ok(Progress::Ended),
            _ => {}
        }
        Ok(Progress::Partial)
    }
}

impl Reader {
    fn block(
        &mut self,
        index: u64,
        block: &Value,
        draft: &mut Draft<'_>,
    ) -> Result<(), ModelError> {
        match string(&block["type"]) {
            "text" => draft.text(string(&block["text"])),
            "thinking" | "redacted_thinking" => {
                draft.begin_reasoning(string(&block["data"]))?;
                draft.reasoning(string(&block["thinking"]), string(&block["signature"]))
            }
            "tool_use" => {
                let slot = draft.begin_call()?;
                self.calls.insert(index, slot);
                // A stream opens a call with an empty input, which its deltas replace.
                let arguments = match &block["input"] {
                    Value::Object(fields) if !fields.is_empty() => block["input"].to_string(),
                    other => string(other).to_owned(),
                };
                draft.extend_call(slot, string(&block["id"]), string(&block["name"]), &arguments)
            }
            kind => {
                tracing::warn!(kind, "left out a part of a model's reply");
                Ok(())
            }
        }
    }

    /// Counts are totals so far, and an event leaves out those that have not changed.
    fn usage(&mut self, usage: &Value, draft: &mut Draft<'_>) {
        let fields = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        for (count, field) in self.input.iter_mut().zip(fields) {
            *count = usage[field].as_u64().unwrap_or(*count);
        }
        let [fresh, written, cached_tokens] = self.input;
        draft.usage = Usage {
            input_tokens: fresh.saturating_add(written).saturating_add(cached_tokens),
            output_tokens: usage["output_tokens"].as_u64().unwrap_or(draft.usage.output_tokens),
            cached_tokens,
        };
    }
}

fn stop(message: &Value, draft: &mut Draft<'_>) -> Result<Progress, ModelError> {
    match string(&message["stop_reason"]) {
        "" => return Ok(Progress::Partial),
        reason @ ("pause_turn" | "server_timeout") => {
            let message = format!("the server stopped before the reply was complete ({reason})");
            return Err(ModelError::transient(message));
        }
        "max_tokens" | "model_context_window_exceeded" => draft.stop = Stop::Length,
        "refusal" => {
            draft.stop = Stop::Refusal;
            draft.text(string(&message["stop_details"]["explanation"]))?;
        }
        _ => {}
    }
    Ok(Progress::Whole)
}
