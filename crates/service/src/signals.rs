//! Wakes the tasks that wait for something to happen to a name.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

/// Holds nothing for a name that nobody waits on.
#[derive(Clone, Default)]
pub struct Signals(Arc<Mutex<HashMap<String, watch::Sender<()>>>>);

pub struct Signal {
    signals: Signals,
    name: String,
    receiver: watch::Receiver<()>,
}

impl Signals {
    /// Subscribe before reading the state that you mean to wait on, and no change is missed.
    pub fn subscribe(&self, name: &str) -> Signal {
        let receiver = self.0.lock().entry(name.to_owned()).or_default().subscribe();
        Signal { signals: self.clone(), name: name.to_owned(), receiver }
    }

    pub fn has_subscriber(&self, name: &str) -> bool {
        self.0.lock().contains_key(name)
    }

    pub fn raise(&self, name: &str) {
        if let Some(sender) = self.0.lock().get(name) {
            sender.send_replace(());
        }
    }

    pub fn raise_all(&self) {
        self.0.lock().values().for_each(|sender| sender.send_replace(()));
    }
}

impl Signal {
    /// Waits for a signal since the last one taken. It is safe to cancel.
    pub async fn raised(&mut self) {
        self.receiver.changed().await.expect("a sender is kept while it has a receiver");
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        let mut senders = self.signals.0.lock();
        // Let go under the lock, or two that leave together could each count the other.
        self.receiver = watch::Sender::default().subscribe();
        if senders.get(&self.name).is_some_and(watch::Sender::is_closed) {
            senders.remove(&self.name);
        }
    }
}
