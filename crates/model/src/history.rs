//! Puts any recorded history into the shape that every provider accepts.
//!
//! Cancels, crashes and forks leave histories that providers refuse. In the result the user speaks
//! first and last, the speakers alternate, no turn is blank, and every tool call has a unique id
//! and exactly one result, in the turn after it. Adding messages never changes an earlier
//! assistant turn, so providers' caches stay valid.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Map, Value};
use threadle_record::{Message, Part, Reasoning, Speaker, ToolCall, ToolResult};

use crate::quirk::{Quirk, Quirks};

/// Stands in for a user who said nothing.
const FILLER: &str = "Continue.";
const NO_RESULT: &str = "This call was interrupted. It may or may not have taken effect.";

pub(crate) enum Turn<'a> {
    User(UserTurn<'a>),
    Assistant(Vec<Block<'a>>),
}

#[derive(Default)]
pub(crate) struct UserTurn<'a> {
    /// One for each call of the turn before, in the same order.
    pub outcomes: Vec<Outcome<'a>>,
    /// Empty only if there are outcomes.
    pub text: String,
}

pub(crate) struct Outcome<'a> {
    pub id: String,
    recorded_id: &'a str,
    result: Option<&'a ToolResult>,
}

pub(crate) enum Block<'a> {
    Text(Cow<'a, str>),
    Reasoning(&'a Reasoning),
    Call { id: String, name: String, arguments: Value },
}

impl Outcome<'_> {
    pub fn text(&self) -> &str {
        match self.result {
            Some(result) if is_blank(&result.text) => "(no output)",
            Some(result) => &result.text,
            None => NO_RESULT,
        }
    }

    pub fn is_error(&self) -> bool {
        self.result.is_none_or(|result| result.is_error)
    }
}

pub(crate) fn turns<'a>(messages: &[&'a Message], quirks: &Quirks) -> Vec<Turn<'a>> {
    let mut turns = Vec::new();
    let mut user = UserTurn::default();
    let mut ids = Ids { taken: HashSet::new(), short: quirks.contains(&Quirk::ShortIds) };
    for message in messages {
        match message.speaker {
            Speaker::System => {}
            Speaker::User | Speaker::Tool => user.add(message),
            Speaker::Assistant => {
                let (blocks, outcomes) = assistant_turn(message, &mut ids);
                if !blocks.is_empty() {
                    turns.extend([user.close(), Turn::Assistant(blocks)]);
                    user = UserTurn { outcomes, text: String::new() };
                }
                // An agent that runs its own tools may record a result beside its call.
                user.add_results(message);
            }
        }
    }
    turns.push(user.close());
    turns
}

impl<'a> UserTurn<'a> {
    fn add(&mut self, message: &'a Message) {
        self.add_results(message);
        self.say(&message.text());
    }

    fn add_results(&mut self, message: &'a Message) {
        for part in &message.parts {
            let Part::ToolResult(result) = part else { continue };
            let mut open = self.outcomes.iter_mut().filter(|outcome| outcome.result.is_none());
            match open.find(|outcome| outcome.recorded_id == result.call_id) {
                Some(outcome) => outcome.result = Some(result),
                None => self.say(&format!("The result of an earlier tool call:\n{}", result.text)),
            }
        }
    }

    fn say(&mut self, text: &str) {
        if !is_blank(text) {
            self.text.extend([if self.text.is_empty() { "" } else { "\n\n" }, text]);
        }
    }

    fn close(mut self) -> Turn<'a> {
        if self.text.is_empty() && self.outcomes.is_empty() {
            self.say(FILLER);
        }
        Turn::User(self)
    }
}

fn assistant_turn<'a>(message: &'a Message, ids: &mut Ids) -> (Vec<Block<'a>>, Vec<Outcome<'a>>) {
    let (mut blocks, mut outcomes) = (Vec::new(), Vec::new());
    for part in &message.parts {
        match (part, blocks.last_mut()) {
            (Part::Text(text), Some(Block::Text(last))) => last.to_mut().push_str(text),
            (Part::Text(text), _) => blocks.push(Block::Text(text.into())),
            (Part::Reasoning(reasoning), _) => blocks.push(Block::Reasoning(reasoning)),
            (Part::ToolCall(call), _) => {
                let id = ids.unique(&call.id);
                outcomes.push(Outcome { id: id.clone(), recorded_id: &call.id, result: None });
                blocks.push(call_block(id, call));
            }
            (Part::Quote(_) | Part::ToolResult(_) | Part::Summary(_) | Part::Bookmark(_), _) => {}
        }
    }
    blocks.retain(|block| !matches!(block, Block::Text(text) if is_blank(text)));
    // Reasoning that led to nothing is what a cancel leaves, and no turn may end with it.
    while matches!(blocks.last(), Some(Block::Reasoning(_))) {
        blocks.pop();
    }
    (blocks, outcomes)
}

fn call_block<'a>(id: String, call: &ToolCall) -> Block<'a> {
    // Servers parse the arguments, and refuse those that a model or a cancel left broken.
    let arguments: Map<_, _> = serde_json::from_str(&call.arguments).unwrap_or_default();
    let letters = call.name.chars().map(|letter| if is_plain(letter) { letter } else { '_' });
    let name = if call.name.is_empty() { "unnamed".into() } else { letters.take(64).collect() };
    Block::Call { id, name, arguments: arguments.into() }
}

struct Ids {
    taken: HashSet<String>,
    short: bool,
}

impl Ids {
    /// Keeps an id that the server accepts, and replaces any other with one that all do.
    fn unique(&mut self, recorded: &str) -> String {
        let (mut id, mut number) = (recorded.to_owned(), self.taken.len());
        while !self.is_accepted(&id) || !self.taken.insert(id.clone()) {
            id = format!("c{number:08}");
            number += 1;
        }
        id
    }

    fn is_accepted(&self, id: &str) -> bool {
        match self.short {
            true => id.len() == 9 && id.bytes().all(|letter| letter.is_ascii_alphanumeric()),
            false => (1..=40).contains(&id.len()) && id.chars().all(is_plain),
        }
    }
}

fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}

pub(crate) fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}
