//! A running turn's link to whoever asked for it: its activity goes out, and notes and a stop
//! come in. It also keeps what a btw needs to know of the turn.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use threadle_proto::pb;
use threadle_proto::pb::activity::Kind;
use threadle_record::{Message, ToolCall};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::turn::Turn;

/// A turn as it stands.
#[derive(Clone, Default)]
pub struct Scene {
    pub turn: Option<Arc<Turn>>,
    /// Its messages after the prompt.
    pub messages: Vec<Message>,
    /// The ids of the tool calls that are running, and since when.
    pub running: Vec<(String, Instant)>,
    /// A coding agent's calls that have no result yet, and so are not among the messages.
    pub open_calls: Vec<ToolCall>,
    /// The text of a reply that is not finished.
    pub partial: String,
}

#[derive(Default)]
struct Notes {
    heard: Vec<pb::Note>,
    /// Those that the agent took in the middle of a reply.
    taken: Vec<pb::Note>,
}

pub struct Live {
    sink: Box<dyn Fn(Kind) + Send + Sync>,
    scene: Mutex<Scene>,
    notes: Mutex<Notes>,
    noted: Notify,
    /// The caller asked for the turn to stop.
    pub interrupted: CancellationToken,
    /// The caller is gone. Only a stored turn goes on.
    pub abandoned: CancellationToken,
}

impl Live {
    pub fn new(abandoned: CancellationToken, sink: impl Fn(Kind) + Send + Sync + 'static) -> Self {
        Self {
            sink: Box::new(sink),
            scene: Mutex::default(),
            notes: Mutex::default(),
            noted: Notify::new(),
            interrupted: CancellationToken::new(),
            abandoned,
        }
    }

    pub fn show(&self, activity: Kind) {
        match &activity {
            Kind::Text(text) => self.scene.lock().partial.push_str(text),
            Kind::ToolResult(result) => {
                self.scene.lock().running.retain(|(id, _)| *id != result.call_id)
            }
            _ => {}
        }
        (self.sink)(activity);
    }

    pub fn notice(&self, notice: impl Into<String>) {
        self.show(Kind::Notice(notice.into()));
    }

    pub fn shown_bytes(&self) -> usize {
        self.scene.lock().partial.len()
    }

    /// The text shown since the last call.
    pub fn take_partial(&self) -> String {
        std::mem::take(&mut self.scene.lock().partial)
    }

    pub fn begin(&self, turn: &Arc<Turn>) {
        *self.scene.lock() = Scene { turn: Some(Arc::clone(turn)), ..Scene::default() };
        turn.request.notes.iter().cloned().for_each(|note| self.hear(note));
    }

    /// `messages` are all of the turn's so far.
    pub fn has_said(&self, messages: &[Message]) {
        let known = &mut self.scene.lock().messages;
        known.extend_from_slice(messages.get(known.len()..).unwrap_or_default());
    }

    /// The call counts as running until its result is shown.
    pub fn runs(&self, call_id: &str) {
        self.scene.lock().running.push((call_id.to_owned(), Instant::now()));
    }

    pub fn is_calling(&self, calls: Vec<ToolCall>) {
        self.scene.lock().open_calls = calls;
    }

    pub fn scene(&self) -> Scene {
        self.scene.lock().clone()
    }

    /// Hearing a note again changes nothing.
    pub fn hear(&self, note: pb::Note) {
        let heard = &mut self.notes.lock().heard;
        if heard.iter().all(|earlier| earlier.id != note.id) {
            heard.push(note);
            self.noted.notify_one();
        }
    }

    /// Every note so far, in order.
    pub fn notes(&self) -> Vec<pb::Note> {
        self.notes.lock().heard.clone()
    }

    /// Waits for the note after the first `seen`. It is safe to cancel.
    pub async fn note_after(&self, seen: usize) -> pb::Note {
        loop {
            let next = self.notes.lock().heard.get(seen).cloned();
            match next {
                Some(note) => return note,
                None => self.noted.notified().await,
            }
        }
    }

    /// Records that the agent got a note in the middle of its reply.
    pub fn mark_taken(&self, id: &str) {
        let notes = &mut *self.notes.lock();
        notes.taken.extend(notes.heard.iter().find(|note| note.id == id).cloned());
    }

    /// The notes marked since the last call.
    pub fn taken_notes(&self) -> Vec<pb::Note> {
        std::mem::take(&mut self.notes.lock().taken)
    }

    /// Waits until the caller has no more use for the turn.
    pub async fn unwanted(&self) {
        tokio::select! {
            () = self.interrupted.cancelled() => {}
            () = self.abandoned.cancelled() => {}
        }
    }
}
