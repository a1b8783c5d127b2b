//! Shortens a session to the limits of `[btw]`.

use std::borrow::Cow;

use threadle_config::Btw;
use threadle_record::{Message, Part, Speaker};

use crate::context::{View, shortened};

fn chars(message: &Message) -> usize {
    let of = |part: &Part| match part {
        Part::Text(text) => text.chars().count(),
        Part::Reasoning(reasoning) => reasoning.text.chars().count(),
        Part::ToolCall(call) => call.arguments.chars().count(),
        Part::ToolResult(result) => result.text.chars().count(),
        _ => 0,
    };
    message.parts.iter().map(of).sum()
}

/// All of the view if it fits. Otherwise its first prompt, which holds the task, the latest prompt,
/// and as much of its end as fits, never parting a call from its result.
pub fn within<'a>(view: &'a View<'_>, limits: &Btw) -> Vec<Cow<'a, Message>> {
    let all: Vec<&Message> = view.messages().collect();
    if all.len() <= limits.history_messages
        && all.iter().copied().map(chars).sum::<usize>() <= limits.max_history_chars
    {
        return all.into_iter().map(Cow::Borrowed).collect();
    }
    let first = all.iter().position(|message| message.speaker == Speaker::User);
    let mut prompts: Vec<usize> = first.into_iter().chain(view.prompt()).collect();
    prompts.dedup();
    let brief = |at: usize| {
        Message::new(Speaker::User, shortened(&all[at].text(), limits.max_history_chars / 4))
    };
    let prompts: Vec<(usize, Message)> = prompts.into_iter().map(|at| (at, brief(at))).collect();

    let (mut start, mut size) = (all.len(), 0);
    for at in (first.map_or(0, |first| first + 1)..all.len()).rev() {
        size += chars(all[at]);
        let before = || prompts.iter().filter(|(prompt, _)| *prompt < at);
        if all.len() - at + before().count() > limits.history_messages
            || size + before().map(|(_, it)| chars(it)).sum::<usize>() > limits.max_history_chars
        {
            break;
        }
        if all[at].speaker != Speaker::Tool {
            start = at;
        }
    }
    let prompts = prompts.into_iter().filter(|(at, _)| *at < start).map(|(_, it)| Cow::Owned(it));
    prompts.chain(all[start..].iter().copied().map(Cow::Borrowed)).collect()
}
