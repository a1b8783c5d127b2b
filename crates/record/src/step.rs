//! A step: one role's finished contribution, and the turn that made it.

use std::borrow::Cow;

use crate::{
    Field, Message, Millis, ObjectId, Part, Quotable, Quote, SessionId, ThreadId, Usage, canonical,
};

canonical! {
    pub struct Step {
        /// The thread that made the step. Forks of that thread share it.
        pub thread: ThreadId,
        pub origin: ObjectId,
        pub previous: Option<ObjectId>,
        /// The step that a poke replaced with this one.
        pub revises: Option<ObjectId>,
        /// The position in the thread, from 1.
        pub number: u32,
        pub role: String,
        pub agent: String,
        /// The tip of the role's session before this step.
        pub parent: Option<ObjectId>,
        /// How often the role has spoken, this step included.
        pub turns: u32,
        /// The number of the step that began the role's session.
        pub session_began: u32,
        /// Every other role that has spoken.
        pub others: Vec<RoleSession>,
        pub cwd: String,
        /// Empty outside a git repository.
        pub git_commit: String,
        pub usage: Usage,
        /// The usage of this step and all before it, revised ones included.
        pub total_usage: Usage,
        pub completed_at: Millis,
        pub duration: Millis,
        pub status: String,
        /// A JSON object, `$status` included.
        pub output: String,
        pub messages: Vec<Message>,
        pub body: String,
    }
}

canonical! {
    /// Where one role's session stands.
    pub struct RoleSession {
        pub role: String,
        pub tip: ObjectId,
        /// The number of the step at the tip.
        pub number: u32,
        pub turns: u32,
        pub began: u32,
    }
}

impl Step {
    pub fn session_id(&self) -> SessionId {
        SessionId::of_role(self.thread, &self.role, &self.agent, self.session_began)
    }

    /// The "Thread Progress" section of the step's prompt. Stored steps quote it, so its wording is
    /// part of the format.
    pub fn progress(&self) -> String {
        let (Self { thread, number, role, .. }, spoken) = (self, self.turns.saturating_sub(1));
        let times = if spoken == 1 { "time" } else { "times" };
        format!(
            "## Thread Progress\nThread ID: {thread}\nStep: {number}\n\
             You ({role}) have spoken {spoken} {times} before.\n\n"
        )
    }

    /// Has the prompt quote its opening section, which is a tenth of a small step's size.
    pub fn quote_progress(&mut self) {
        let progress = self.progress();
        for message in &mut self.messages {
            if let Some(Part::Text(text)) = message.parts.first_mut()
                && text.starts_with(&progress)
            {
                text.drain(..progress.len());
                message.parts.insert(0, Quote::part(None, Field::Progress, &progress));
            }
        }
    }

    /// Every role's session as it stands after this step, whose id is `id`.
    pub fn sessions(&self, id: ObjectId) -> Vec<RoleSession> {
        let own = RoleSession {
            role: self.role.clone(),
            tip: id,
            number: self.number,
            turns: self.turns,
            began: self.session_began,
        };
        self.others.iter().cloned().chain([own]).collect()
    }
}

impl SessionId {
    /// A role's session is new in a forked thread, under another agent, and when begun afresh.
    pub fn of_role(thread: ThreadId, role: &str, agent: &str, began: u32) -> Self {
        Self::derive(&[&thread.0, role.as_bytes(), agent.as_bytes(), &began.to_le_bytes()])
    }
}

impl Quotable for Step {
    fn field(&self, field: &Field) -> Option<Cow<'_, str>> {
        match field {
            Field::Body => Some(self.body.as_str().into()),
            Field::Output => Some(self.output.as_str().into()),
            Field::Progress => Some(self.progress().into()),
            Field::Value(key) => {
                let mut output: serde_json::Value = serde_json::from_str(&self.output).ok()?;
                match output.get_mut(key)?.take() {
                    serde_json::Value::String(text) => Some(text.into()),
                    _ => None,
                }
            }
        }
    }
}
