//! What a handler is given: the request, and ways to report on it and to look back.

use std::ops::Deref;
use std::sync::Arc;

use serde_json::Value;
use threadle_proto::pb::worker_frame::Kind;
use threadle_proto::{Problem, pb};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::inbox::Inbox;
use crate::{Client, Mailbox};

/// One turn to take. It derefs to the request, with its `prompt`, `turn_id` and the rest.
#[derive(Clone)]
pub struct Turn(Arc<Shared>);

struct Shared {
    request: pb::WorkerTurn,
    client: Client,
    outbox: Outbox,
    inbox: Inbox,
    cancel: CancellationToken,
}

impl Deref for Turn {
    type Target = pb::WorkerTurn;

    fn deref(&self) -> &pb::WorkerTurn {
        &self.0.request
    }
}

impl Turn {
    pub(super) fn new(
        request: pb::WorkerTurn,
        client: Client,
        outbox: Outbox,
        cancel: CancellationToken,
    ) -> Self {
        Self(Arc::new(Shared { request, client, outbox, inbox: Inbox::default(), cancel }))
    }

    pub(super) fn inbox(&self) -> &Inbox {
        &self.0.inbox
    }

    /// Whether the prompt asks for a revision of the agent's last step.
    pub fn is_poke(&self) -> bool {
        self.kind() == pb::TurnKind::Poke
    }

    pub fn role(&self) -> &str {
        self.context.as_ref().map_or("", |context| &context.role)
    }

    /// How many steps this role made before this one.
    pub fn role_turns(&self) -> u32 {
        self.context.as_ref().map_or(0, |context| context.role_turns)
    }

    /// The output of the step before this one, or null for the first.
    pub fn previous_output(&self) -> Value {
        let json = self.context.as_ref().map_or("", |context| &context.previous_output_json);
        serde_json::from_str(json).unwrap_or_default()
    }

    /// Fetches the session's earlier turns, oldest first.
    pub async fn history(&self) -> Result<Vec<pb::Turn>, Problem> {
        if self.tip.is_empty() { Ok(Vec::new()) } else { self.0.client.turns(&self.tip).await }
    }

    /// The mailbox of this role in this thread, `THREAD/ROLE`. Its messages carry the turn's trace.
    pub fn mailbox(&self) -> Mailbox {
        let thread = self.context.as_ref().map_or("", |context| &context.thread_id);
        self.0.client.mailbox(&format!("{thread}/{}", self.role())).traced(&self.traceparent)
    }

    /// Shows the next piece of the reply to those who watch. It does not replace the reply.
    pub async fn text(&self, text: impl Into<String>) {
        self.0.outbox.send(Kind::Text(text.into())).await;
    }

    /// Shows a line of status, in place of the one before.
    pub async fn progress(&self, line: impl Into<String>) {
        self.0.outbox.send(Kind::Progress(line.into())).await;
    }

    /// Waits for a human's answer, or `None` if nobody answered in time or the turn was cancelled.
    ///
    /// After a long wait in a thread the turn is cancelled, and offered again once there is an
    /// answer. The same questions, asked in the same order, are then answered at once.
    pub async fn ask_human(&self, question: &str, options: &[&str]) -> Option<String> {
        let (key, answer) = self.0.inbox.expect_answer();
        let options = options.iter().map(|option| option.to_string()).collect();
        self.0
            .outbox
            .send(Kind::Ask(pb::AskHuman { key, question: question.into(), options }))
            .await;
        self.0.cancel.run_until_cancelled(answer).await?.ok()?
    }

    /// The notes that came since the last call. Any that are not taken go with the next prompt.
    pub async fn take_notes(&self) -> Vec<String> {
        let mut texts = Vec::new();
        for pb::Note { id, text } in self.0.inbox.take_notes() {
            self.0.outbox.send(Kind::NoteTaken(id)).await;
            texts.push(text);
        }
        texts
    }

    /// Cancelled when nobody wants the reply any more. Hand it to tasks and blocking work that
    /// would outlive the handler's future.
    pub fn cancellation(&self) -> CancellationToken {
        self.0.cancel.child_token()
    }
}

/// Sends one assignment's frames.
pub(super) struct Outbox {
    assignment_id: u32,
    frames: mpsc::Sender<pb::WorkerFrame>,
}

impl Outbox {
    pub fn new(assignment_id: u32, frames: &mpsc::Sender<pb::WorkerFrame>) -> Self {
        Self { assignment_id, frames: frames.clone() }
    }

    /// A frame for a lost stream is dropped: the gateway offers the turn again.
    pub async fn send(&self, kind: Kind) {
        let frame = pb::WorkerFrame { assignment_id: self.assignment_id, kind: Some(kind) };
        self.frames.send(frame).await.ok();
    }
}
