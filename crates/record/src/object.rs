//! The kinds of immutable object that the store holds.

use std::borrow::Cow;

use crate::{Field, Message, Millis, ObjectId, Quotable, Step, Usage, canonical};

canonical! {
    pub enum Object {
        Text(String) = 0,
        Workflow(WorkflowSource) = 1,
        Origin(Origin) = 2,
        Step(Box<Step>) = 3,
        Turn(Turn) = 4,
    }
}

canonical! {
    /// A workflow's files as they were read. The first is the workflow; it includes the others.
    pub struct WorkflowSource {
        pub files: Vec<SourceFile>,
    }
}

canonical! {
    pub struct SourceFile {
        pub path: String,
        pub text: String,
    }
}

canonical! {
    /// What a thread was started with. Its forks share it.
    #[derive(Copy)]
    pub struct Origin {
        pub workflow: ObjectId,
        /// An [`Object::Text`].
        pub task: ObjectId,
    }
}

canonical! {
    /// A turn that is not a step: a question and its answer, or an attempt that did not finish.
    pub struct Turn {
        /// The step or turn before this one in its session.
        pub parent: Option<ObjectId>,
        pub agent: String,
        pub messages: Vec<Message>,
        pub usage: Usage,
        pub completed_at: Millis,
    }
}

impl Object {
    /// Whether an encoded object is a step, which its first byte after the links tells.
    pub fn is_step(record: &[u8]) -> bool {
        canonical::split(record).is_ok_and(|(_, rest)| rest.first() == Some(&3))
    }
}

impl Quotable for Object {
    fn field(&self, field: &Field) -> Option<Cow<'_, str>> {
        match (self, field) {
            (Self::Text(text), Field::Body) => Some(text.into()),
            (Self::Step(step), field) => step.field(field),
            _ => None,
        }
    }
}
