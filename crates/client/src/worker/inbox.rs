//! What the gateway sends to a turn while it runs: humans' answers, and notes.

use std::collections::HashMap;

use parking_lot::Mutex;
use threadle_proto::pb;
use tokio::sync::oneshot;

#[derive(Default)]
pub(super) struct Inbox(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    asked: u32,
    waiting: HashMap<u32, oneshot::Sender<Option<String>>>,
    notes: Vec<pb::Note>,
}

impl Inbox {
    /// The key of the turn's next question, and where its answer will arrive.
    pub fn expect_answer(&self) -> (u32, oneshot::Receiver<Option<String>>) {
        let (sender, receiver) = oneshot::channel();
        let mut contents = self.0.lock();
        contents.asked += 1;
        let key = contents.asked;
        contents.waiting.insert(key, sender);
        (key, receiver)
    }

    pub fn answer(&self, pb::HumanAnswer { key, answer }: pb::HumanAnswer) {
        if let Some(sender) = self.0.lock().waiting.remove(&key) {
            sender.send(answer).ok();
        }
    }

    pub fn note(&self, note: pb::Note) {
        self.0.lock().notes.push(note);
    }

    pub fn take_notes(&self) -> Vec<pb::Note> {
        std::mem::take(&mut self.0.lock().notes)
    }
}
