//! A chat's ref, and the entries of its event log. Its inbox holds a thread's kinds of mail.

use crate::canonical::Blob;
use crate::human::{Exchange, Note, Question};
use crate::status::Facts;
use crate::thread::Request;
use crate::{Millis, ObjectId, SessionId, Usage, canonical};

canonical! {
    pub struct Chat {
        pub id: SessionId,
        pub agent: String,
        pub state: State,
        pub metadata: Vec<(String, String)>,
        pub title: String,
        pub cwd: String,
        /// A text object.
        pub instructions: Option<ObjectId>,
        /// Absent if a local command made it.
        pub maker: Option<Rights>,
        /// The hash of the request that created it.
        pub fingerprint: u64,
        pub created_at: Millis,
        pub updated_at: Millis,
        pub expires_at: Option<Millis>,
        pub tip: Option<ObjectId>,
        pub turns: u32,
        pub messages: u64,
        pub usage: Usage,
        /// The turn that has begun and not ended.
        pub current: Option<Prompt>,
        /// Notes that no turn has had.
        pub notes: Vec<Note>,
        pub inbox_cursor: u64,
        /// The chats whose turns it shares, oldest first, each with the last turn that is shared.
        pub ancestors: Vec<(SessionId, u32)>,
        pub forked_from: Option<SessionId>,
        /// The session that it was forked from has the same agent.
        pub branches: bool,
        /// It closes with the chat that it was forked from.
        pub dependent: bool,
        /// Its agent has replied in it.
        pub has_replied: bool,
        /// Its turns were read from a log, and it takes none of its own.
        pub imported: Option<Imported>,
        pub facts: Facts,
        /// Why its last turn failed, if it did.
        pub error: String,
        /// It supervises the project of its facts, or every project if that is empty.
        pub is_supervisor: bool,
    }
}

canonical! {
    /// A coding agent's log, and how far it has been read.
    pub struct Imported {
        pub source: String,
        pub source_id: String,
        pub device: String,
        pub project: String,
        /// Where the agent worked, on its device.
        pub directory: String,
        pub records: u64,
        /// The importer's digest of the last record.
        pub mark: u64,
    }
}

canonical! {
    #[derive(Copy, Default)]
    pub enum State {
        #[default]
        Active = 0,
        Paused = 1,
        Closed = 2,
    }
}

canonical! {
    /// What a token allows.
    pub struct Rights {
        pub name: String,
        pub scopes: Vec<String>,
        /// Patterns of the agents that it may act as. With none, it may act as any.
        pub agents: Vec<String>,
    }
}

canonical! {
    pub struct Prompt {
        pub request: Request,
        pub turn: u32,
        /// A text object.
        pub text: ObjectId,
        pub at: Millis,
    }
}

canonical! {
    pub struct Reply {
        pub request_id: String,
        pub turn: u32,
        pub object: ObjectId,
        pub interrupted: bool,
        pub error: String,
    }
}

canonical! {
    /// Finds a chat's turn by its number.
    pub struct TurnEntry {
        pub object: ObjectId,
        /// How many messages the chat has with this turn.
        pub messages: u64,
    }
}

canonical! {
    pub enum Event {
        Prompted(Prompt) = 0,
        Replied(Reply) = 1,
        StateChanged(State) = 2,
        Question(Box<Question>) = 3,
        Btw(Box<Exchange>) = 4,
        /// A `Reminder` of status.proto.
        Reminder(Blob) = 5,
    }
}

impl Chat {
    pub const REF_PREFIX: &str = "chat/";

    pub fn ref_name(id: impl std::fmt::Display) -> String {
        format!("{}{id}", Self::REF_PREFIX)
    }

    /// The ref of the [`TurnEntry`] of a turn, be it the chat's own or one that it shares.
    pub fn entry_name(&self, turn: u32) -> String {
        let sharer = self.ancestors.iter().find(|(_, last)| turn <= *last);
        format!("chat-turn/{}/{turn}", sharer.map_or(self.id, |(id, _)| *id))
    }

    /// The chat and the turn in a name that [`entry_name`](Self::entry_name) made.
    pub fn parse_entry_name(name: &str) -> Option<(SessionId, u32)> {
        let (id, turn) = name.strip_prefix("chat-turn/")?.split_once('/')?;
        Some((id.parse().ok()?, turn.parse().ok()?))
    }

    /// Its state, also if nobody was there to record that its time ran out.
    pub fn state_at(&self, now: Millis) -> State {
        if self.expires_at.is_some_and(|end| end <= now) { State::Closed } else { self.state }
    }
}
