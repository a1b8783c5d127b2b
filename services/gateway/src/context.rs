//! What a model is sent of its session: the record, with large results cut and the older part
//! replaced by its summary. The record itself is never changed, so a past step still sees what it
//! saw.

mod summary;

use std::borrow::Cow;
use std::sync::Arc;

use threadle_config::Llm;
use threadle_proto::Problem;
use threadle_record::{Message, Part, Speaker, ToolResult};

use crate::Gateway;
use crate::turn::Turn;

/// Few enough to hold for code, and for scripts whose every letter is a token.
const BYTES_PER_TOKEN: usize = 3;
const LONGEST_RESULT: usize = 64_000;

/// A turn's session up to its prompt.
pub struct Context<'a> {
    pub llm: &'a Llm,
    turn: &'a Turn,
    history: Vec<Arc<threadle_record::Turn>>,
    prompt: Option<Message>,
}

pub struct View<'a> {
    pub entries: Vec<Entry<'a>>,
    /// How many recorded messages the view was made from.
    recorded: usize,
}

pub struct Entry<'a> {
    pub message: Cow<'a, Message>,
    pub opens_turn: bool,
    /// Its place among the recorded messages. A summary has none.
    position: Option<usize>,
}

impl Gateway {
    pub async fn context<'a>(&self, turn: &'a Turn, llm: &'a Llm) -> Result<Context<'a>, Problem> {
        let prompt = Some(turn.request.prompt.as_str()).filter(|prompt| !prompt.is_empty());
        let prompt = prompt.map(|prompt| Message::new(Speaker::User, prompt));
        Ok(Context { llm, turn, history: self.history.unsummarised(turn.tip).await?, prompt })
    }

    /// What opens the prompt of an agent that is told its session as text: its instructions, and
    /// the task unless that text goes back to the session's start.
    pub async fn preamble(&self, turn: &Turn, is_from_start: bool) -> Result<String, Problem> {
        let mut text = turn.request.instructions.trim_end().to_owned();
        if !text.is_empty() {
            text += "\n\n";
        }
        if let Some(task) = turn.task.filter(|_| !is_from_start) {
            text += &format!("## Task\n{}\n\n", self.ledger.text(task).await?.trim_end());
        }
        Ok(text)
    }
}

impl Context<'_> {
    /// How many bytes of history fit, with some of the context left for tools and the reply.
    pub fn room(&self) -> usize {
        self.llm.context_tokens as usize * BYTES_PER_TOKEN / 8 * 7
    }

    /// Adds to the prompt, for this turn's requests only.
    pub fn brief(&mut self, briefing: &str) {
        if let Some(Part::Text(prompt)) = self.prompt.as_mut().and_then(|it| it.parts.first_mut()) {
            prompt.push_str(briefing);
        }
    }

    /// `said` are the turn's messages after its prompt.
    pub fn view<'a>(&'a self, said: &'a [Message]) -> View<'a> {
        let past = self.history.iter().flat_map(|turn| {
            let prompt = turn.messages.iter().position(|it| it.speaker == Speaker::User);
            turn.messages.iter().enumerate().map(move |(index, it)| (it, Some(index) == prompt))
        });
        let present =
            self.prompt.iter().map(|it| (it, true)).chain(said.iter().map(|it| (it, false)));
        let all: Vec<(&Message, bool)> = past.chain(present).collect();
        let latest =
            all.iter().enumerate().rev().find_map(|(at, (it, _))| Some((at, it.summary()?)));
        let (mut entries, mut start) = (Vec::new(), 0);
        if let Some((at, summary)) = latest {
            let message = Cow::Owned(Message::new(Speaker::User, summary.text.as_str()));
            entries.push(Entry { message, opens_turn: false, position: None });
            start = at.saturating_sub(summary.kept as usize);
        }
        for (position, &(message, opens_turn)) in all.iter().enumerate().skip(start) {
            if message.speaker != Speaker::System {
                let message = with_results_cut(message, result_bytes(self.llm));
                entries.push(Entry { message, opens_turn, position: Some(position) });
            }
        }
        View { entries, recorded: all.len() }
    }
}

impl View<'_> {
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.entries.iter().map(|entry| &*entry.message)
    }

    pub fn bytes(&self) -> usize {
        self.messages().map(Message::text_bytes).sum()
    }

    /// The entry of the latest turn's prompt, unless a summary stands for that.
    pub fn prompt(&self) -> Option<usize> {
        self.entries.iter().rposition(|entry| entry.opens_turn)
    }

    /// How many entries to summarise, or `None` if there are none but the prompt. The cut falls
    /// between turns while there are older ones, and never between a call and its result.
    pub fn cut(&self, room: usize) -> Option<usize> {
        let first = self.entries.iter().position(|entry| entry.position.is_some())?;
        let mut left = self.bytes();
        let keep = left.min(room) / 3;
        let fitting = self.entries.iter().take_while(|entry| {
            let is_over = left > keep;
            left -= entry.message.text_bytes();
            is_over
        });
        let earliest = fitting.count().max(first + 1);
        let mut later = earliest..self.entries.len();
        match self.prompt() {
            Some(prompt) if prompt > first => {
                Some(later.find(|&at| self.entries[at].opens_turn).unwrap_or(prompt))
            }
            _ if self.messages().all(|it| it.speaker != Speaker::Tool) => None,
            _ => {
                let is_whole = |&at: &usize| self.entries[at].message.speaker != Speaker::Tool;
                Some(later.find(is_whole).unwrap_or(self.entries.len()))
            }
        }
    }
}

/// The most of one tool result that a model is sent.
pub fn result_bytes(llm: &Llm) -> usize {
    LONGEST_RESULT.min(llm.context_tokens as usize)
}

fn with_results_cut(message: &Message, limit: usize) -> Cow<'_, Message> {
    if message.tool_results().all(|result| result.text.len() <= limit) {
        return Cow::Borrowed(message);
    }
    let cut = |part: &Part| match part {
        Part::ToolResult(result) => Part::ToolResult(ToolResult {
            call_id: result.call_id.clone(),
            text: shortened(&result.text, limit).into_owned(),
            is_error: result.is_error,
        }),
        other => other.clone(),
    };
    Cow::Owned(Message { parts: message.parts.iter().map(cut).collect(), ..*message })
}

/// The start and the end of a text that is longer than `bytes`, and how much was left out.
pub fn shortened(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let head = text.floor_char_boundary(bytes / 4 * 3);
    let tail = text.ceil_char_boundary(text.len() - bytes / 4);
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..]).into()
}
