//! A session as its agent saw it: steps and turns alike, with every quote filled in.

use std::collections::HashMap;

use crate::{Message, Object, ObjectId, Part, Quotable, Turn};

impl Object {
    fn messages(&self) -> &[Message] {
        match self {
            Self::Step(step) => &step.messages,
            Self::Turn(turn) => &turn.messages,
            _ => &[],
        }
    }

    /// The step or turn before this one in its session.
    pub fn parent(&self) -> Option<ObjectId> {
        match self {
            Self::Step(step) => step.parent,
            Self::Turn(turn) => turn.parent,
            _ => None,
        }
    }

    /// The other objects that this one's messages quote.
    pub fn quoted(&self) -> impl Iterator<Item = ObjectId> {
        self.messages().iter().flat_map(|message| &message.parts).filter_map(|part| match part {
            Part::Quote(quote) => quote.source,
            _ => None,
        })
    }

    /// `None` if this is no step or turn, or if `sources` lack something that it quotes.
    pub fn session_turn(&self, sources: &HashMap<ObjectId, Self>) -> Option<Turn> {
        let (agent, usage, completed_at) = match self {
            Self::Step(step) => (&step.agent, step.usage, step.completed_at),
            Self::Turn(turn) => (&turn.agent, turn.usage, turn.completed_at),
            _ => return None,
        };
        let messages = self.messages().iter().map(|message| fill_in(message, self, sources));
        let messages = messages.collect::<Option<_>>()?;
        Some(Turn { parent: self.parent(), agent: agent.clone(), messages, usage, completed_at })
    }
}

/// The message with its quotes replaced by their text, and neighbouring texts joined.
pub fn fill_in(
    message: &Message,
    holder: &impl Quotable,
    sources: &HashMap<ObjectId, Object>,
) -> Option<Message> {
    let mut parts = Vec::new();
    for part in &message.parts {
        let part = match part {
            Part::Quote(quote) => Part::Text(match quote.source {
                Some(source) => quote.text(sources.get(&source)?)?,
                None => quote.text(holder)?,
            }),
            other => other.clone(),
        };
        match (parts.last_mut(), part) {
            (Some(Part::Text(text)), Part::Text(more)) => text.push_str(&more),
            (_, part) => parts.push(part),
        }
    }
    Some(Message { parts, ..*message })
}
