//! Tells the waiters in this process that the store has changed. They then read what changed.

use threadle_service::{Signal, Signals};
use tokio::sync::{broadcast, watch};

pub struct Feed {
    logs: Signals,
    mail: broadcast::Sender<String>,
    queues: watch::Sender<()>,
}

pub enum Change {
    /// A ref gained an event or a draft.
    Logged(String),
    /// A ref's inbox grew.
    Mailed(String),
    Deleted(String),
    /// Something may have become claimable.
    Queued,
    /// Anything may have changed.
    Missed,
}

impl Default for Feed {
    fn default() -> Self {
        Self {
            logs: Signals::default(),
            mail: broadcast::Sender::new(4096),
            queues: watch::Sender::default(),
        }
    }
}

impl Feed {
    pub fn publish(&self, change: Change) {
        match change {
            Change::Logged(name) => self.logs.raise(&name),
            Change::Mailed(name) => drop(self.mail.send(name)),
            Change::Deleted(name) => {
                self.logs.raise(&name);
                drop(self.mail.send(name));
            }
            Change::Queued => self.queues.send_replace(()),
            Change::Missed => {
                self.logs.raise_all();
                drop(self.mail.send(String::new()));
                self.queues.send_replace(());
            }
        }
    }

    pub fn log(&self, name: &str) -> Signal {
        self.logs.subscribe(name)
    }

    /// The names of refs that got mail or were deleted. An empty name stands for any.
    pub fn mail(&self) -> broadcast::Receiver<String> {
        self.mail.subscribe()
    }

    pub fn queues(&self) -> watch::Receiver<()> {
        self.queues.subscribe()
    }
}
