//! What a program reads. It remembers nothing, so each prompt stands on its own.

use threadle_record::{Message, Speaker};

use crate::Gateway;
use crate::adapter::Attempt;
use crate::outcome::Fault;

/// Earlier turns are included until they reach this size, so a step's cost does not grow.
const HISTORY_BYTES: usize = 32_000;

pub async fn compose(gateway: &Gateway, attempt: &Attempt<'_>) -> Result<String, Fault> {
    let turn = attempt.turn;
    let history = gateway.history.turns(turn.tip, HISTORY_BYTES).await?;
    let is_from_start = history.first().is_none_or(|oldest| oldest.parent.is_none());
    let mut text = gateway.preamble(turn, is_from_start).await?;
    if !history.is_empty() {
        text += "# Your earlier turns\n\n";
        history
            .iter()
            .flat_map(|turn| &turn.messages)
            .for_each(|message| append(&mut text, message));
        text += "# This turn\n\n";
    }
    text += turn.request.prompt.trim_end();
    text += "\n";
    for message in attempt.earlier {
        text += "\n";
        append(&mut text, message);
    }
    Ok(text)
}

fn append(text: &mut String, message: &Message) {
    let tag = match message.speaker {
        Speaker::User => "prompt",
        Speaker::Assistant => "your-reply",
        Speaker::System | Speaker::Tool => return,
    };
    *text += &format!("<{tag}>\n{}\n</{tag}>\n\n", message.text().trim_end());
}
