//! What passes between people and an agent at work: its questions, and their asides.

use crate::{BtwId, Millis, QuestionId, Usage, canonical};

/// What a turn that is parked on a question is waiting for.
pub const A_HUMAN: &str = "a human";

canonical! {
    pub struct Question {
        pub id: QuestionId,
        /// The thread or the chat that it was asked in.
        pub scope: String,
        pub in_chat: bool,
        pub session: String,
        pub agent: String,
        pub role: String,
        pub text: String,
        pub options: Vec<String>,
        pub approval: bool,
        pub state: QuestionState,
        pub answer: String,
        pub answered_by: String,
        /// The id of the request that answered it.
        pub answer_request: String,
        pub asked_at: Millis,
        pub expires_at: Option<Millis>,
        /// The refs whose inboxes hear of each change.
        pub inboxes: Vec<String>,
    }
}

canonical! {
    #[derive(Copy, Default)]
    pub enum QuestionState {
        #[default]
        Open = 0,
        Answered = 1,
        TimedOut = 2,
        Withdrawn = 3,
    }
}

canonical! {
    /// A btw and what came of it.
    pub struct Exchange {
        pub id: BtwId,
        pub text: String,
        pub answer: String,
        /// Empty if it was a question.
        pub note: String,
        pub usage: Usage,
        pub at: Millis,
    }
}

canonical! {
    pub struct Note {
        pub id: BtwId,
        pub text: String,
    }
}

impl Question {
    pub const REF_PREFIX: &str = "question/";

    pub fn ref_name(id: QuestionId) -> String {
        format!("{}{id}", Self::REF_PREFIX)
    }

    /// Its state, also if nobody was there to record that its time ran out.
    pub fn state_at(&self, now: Millis) -> QuestionState {
        match self.state {
            QuestionState::Open if self.expires_at.is_some_and(|end| end <= now) => {
                QuestionState::TimedOut
            }
            state => state,
        }
    }
}

impl Exchange {
    pub fn note(&self) -> Option<Note> {
        (!self.note.is_empty()).then(|| Note { id: self.id, text: self.note.clone() })
    }
}
