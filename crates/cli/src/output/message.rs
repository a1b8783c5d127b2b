//! Messages and tool calls, as people see them.

use console::style;
use threadle_client::pb::{self, MessageRole};

use super::text;

const CALL_WIDTH: usize = 100;

/// A whole message, under a label for each of its parts.
pub fn describe(message: &pb::Message) -> String {
    let speaker = match message.role() {
        MessageRole::User => "user",
        MessageRole::Assistant => "assistant",
        MessageRole::System => "system",
        MessageRole::Tool => "tool",
        MessageRole::Unspecified => "unknown",
    };
    let mut page = String::new();
    if !message.reasoning.is_empty() {
        page += &section(&format!("{speaker}, reasoning"), &message.reasoning);
    }
    if !message.content.is_empty() || message.tool_calls.is_empty() {
        let failed = if message.is_error { "failed" } else { "" };
        let cut = if message.interrupted { "interrupted" } else { "" };
        let label = text::joined(&[speaker, &message.tool_call_id, failed, cut], ", ");
        page += &section(&label, &message.content);
    }
    for call in &message.tool_calls {
        page +=
            &section(&format!("{speaker} calls {}, {}", call.name, call.id), &call.arguments_json);
    }
    page
}

fn section(label: &str, content: &str) -> String {
    let label = style(format!("[{}]", text::line(label))).cyan().bold();
    format!("\n{label}\n{}\n", text::escaped(content.trim_end()))
}

/// `→ read {"path":"a"}`
pub fn call(call: &pb::ToolCall) -> String {
    format!("→ {} {}", text::line(&call.name), text::clipped(&call.arguments_json, CALL_WIDTH))
}

/// `← read: its first line (+2 lines)`. A failure shows its last line, where the cause often is.
pub fn result(result: &pb::ToolResult) -> String {
    let (name, mut lines) = (text::line(&result.name), result.content.trim().lines());
    let first = text::clipped(lines.next().unwrap_or_default(), CALL_WIDTH);
    let more = match lines.next_back() {
        None => String::new(),
        Some(last) if result.is_error => format!(" … {}", text::clipped(last, CALL_WIDTH)),
        Some(_) => format!(" (+{})", text::counted(1 + lines.count() as u64, "line")),
    };
    format!("← {name}{}: {first}{more}", if result.is_error { " failed" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_call_shows_its_last_line() {
        let (name, content) = ("sh".to_owned(), "Exit code 1\n\nno such file\n".to_owned());
        let done = pb::ToolResult { name, content, ..Default::default() };
        assert_eq!(result(&done), "← sh: Exit code 1 (+2 lines)");
        let failed = pb::ToolResult { is_error: true, ..done };
        assert_eq!(result(&failed), "← sh failed: Exit code 1 … no such file");
    }
}
