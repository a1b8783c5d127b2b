//! The text that brings an agent's session up to date with our transcript, and prompts it.

use std::borrow::Cow;
use std::sync::Arc;

use threadle_proto::Problem;
use threadle_record::{Bookmark, Message, Part, Speaker};

use super::open::fingerprint;
use crate::Gateway;
use crate::context::shortened;
use crate::turn::Turn;

/// About half of the smallest context that a coding agent has.
const SEED_BYTES: usize = 300_000;
/// The most that is repeated of one call's arguments, or of its result.
const TOOL_BYTES: usize = 4000;

const EARLIER_TURNS: &str = "# Your session so far\n\
    This is a record of your earlier turns. Do not do any of it again.\n\n";
const THIS_TURN: &str = "# What you have done in this turn\n\n";
pub const GO_ON: &str = "You were interrupted. Go on from where you were, without repeating what is \
    done. If a call was waiting for an answer that has now been given, make the same call again.";

/// A turn as it stands.
pub struct Conversation<'a> {
    turn: &'a Turn,
    last_turn: Arc<threadle_record::Turn>,
    /// This turn's messages after its prompt.
    so_far: &'a [Message],
}

/// The last bookmark, and the messages after it.
fn split(messages: &[Message]) -> Option<(&Bookmark, &[Message])> {
    let mut marked = messages.iter().enumerate().rev();
    marked.find_map(|(index, message)| Some((message.bookmark()?, &messages[index + 1..])))
}

impl<'a> Conversation<'a> {
    pub async fn load(
        gateway: &Gateway,
        turn: &'a Turn,
        so_far: &'a [Message],
    ) -> Result<Self, Problem> {
        let last_turn = gateway.history.turns(turn.tip, 1).await?.pop().unwrap_or_default();
        Ok(Self { turn, last_turn, so_far })
    }

    /// The latest point that the agent's own session may know.
    pub fn bookmark(&self) -> Option<&Bookmark> {
        split(self.so_far).or_else(|| split(&self.last_turn.messages)).map(|(bookmark, _)| bookmark)
    }

    /// What to send to a session that holds everything up to the bookmark, or else nothing.
    pub async fn unseen(&self, gateway: &Gateway, remembers: bool) -> Result<String, Problem> {
        let request = &self.turn.request;
        let earlier = match (split(self.so_far), split(&self.last_turn.messages)) {
            (Some((bookmark, since)), _) if remembers => {
                // Resuming a thread may add to the prompt of a turn that has begun.
                let added =
                    if bookmark.turn == fingerprint(self.turn) { "" } else { &request.prompt };
                return Ok(format!("{added}\n\n{}", progress(since, true)).trim().to_owned());
            }
            (None, Some((_, since))) if remembers => earlier_turns(&record(since.iter()).0),
            _ => self.seed(gateway).await?,
        };
        let text =
            format!("{earlier}{}\n\n{}", request.prompt.trim_end(), progress(self.so_far, false));
        Ok(text.trim_end().to_owned())
    }

    async fn seed(&self, gateway: &Gateway) -> Result<String, Problem> {
        let turns = gateway.history.turns(self.turn.tip, SEED_BYTES).await?;
        let messages = turns.iter().flat_map(|turn| &turn.messages);
        let (record, is_whole) = record(messages.filter(|it| it.speaker != Speaker::System));
        let is_whole = is_whole && turns.first().is_none_or(|oldest| oldest.parent.is_none());
        Ok(gateway.preamble(self.turn, is_whole).await? + &earlier_turns(&record))
    }
}

fn earlier_turns(record: &str) -> String {
    if record.is_empty() {
        String::new()
    } else {
        format!("{EARLIER_TURNS}{record}# This turn\n\n")
    }
}

/// Messages of this turn. Those from the user at the end, such as a request for a repair, are what
/// the agent is to act on; with none, a turn that has begun is to go on.
fn progress(messages: &[Message], has_begun: bool) -> String {
    let asked = messages.iter().rev().take_while(|it| it.speaker == Speaker::User).count();
    let (done, asked) = messages.split_at(messages.len() - asked);
    let mut paragraphs: Vec<String> = asked.iter().map(Message::text).collect();
    if !done.is_empty() {
        paragraphs.insert(0, format!("{THIS_TURN}{}", record(done.iter()).0.trim_end()));
    }
    if asked.is_empty() && (has_begun || !done.is_empty()) {
        paragraphs.push(GO_ON.to_owned());
    }
    paragraphs.join("\n\n")
}

/// The latest of the messages as text, and whether that is all of them.
fn record<'a>(messages: impl DoubleEndedIterator<Item = &'a Message>) -> (String, bool) {
    let (mut blocks, mut bytes) = (Vec::new(), 0);
    let mut newest_first = messages.rev().peekable();
    while let Some(message) = newest_first.next_if(|_| bytes < SEED_BYTES) {
        let block: String = message.parts.iter().filter_map(|part| block(message, part)).collect();
        bytes += block.len();
        blocks.push(block);
    }
    let is_whole = newest_first.peek().is_none();
    if !is_whole {
        blocks.push("[What came before this is left out.]\n\n".to_owned());
    }
    (blocks.into_iter().rev().collect(), is_whole)
}

fn block(message: &Message, part: &Part) -> Option<String> {
    let (tag, text): (_, Cow<'_, str>) = match (part, message.speaker) {
        (Part::Text(text), Speaker::Assistant) => ("your-reply", text.into()),
        (Part::Text(text), Speaker::User) => ("prompt", text.into()),
        (Part::Text(text), _) => ("event", text.into()),
        (Part::ToolCall(call), _) => (
            "your-call",
            format!("{} {}", call.name, shortened(&call.arguments, TOOL_BYTES)).into(),
        ),
        (Part::ToolResult(result), _) => ("its-result", shortened(&result.text, TOOL_BYTES)),
        _ => return None,
    };
    Some(format!("<{tag}>\n{}\n</{tag}>\n\n", text.trim()))
}
