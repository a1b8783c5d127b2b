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
    let mut text = turn.request.instructions.trim_end().to_owned();
    if !text.is_empty() {
        text += "\n\n";
    }
    if let Some(task) =
        turn.task.filter(|_| history.first().is_some_and(|oldest| oldest.parent.is_some()))
    {
        text += &format!("## Task\n{}\n\n", gateway.ledger.text(task).await?.trim_end());
    }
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
