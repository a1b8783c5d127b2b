//! A point in an answer at which the server waits for the test.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

/// Holds answers until it is opened, and then stays open. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    open: watch::Sender<bool>,
    reached: Mutex<bool>,
    arrival: Condvar,
}

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.open.send_replace(true);
    }

    /// Blocks until an answer has come to the gate. Panics if none does within a minute.
    pub fn wait_until_reached(&self) {
        let mut reached = self.0.reached.lock();
        self.0.arrival.wait_while_for(&mut reached, |reached| !*reached, Duration::from_secs(60));
        assert!(*reached, "no answer came to the gate");
    }

    pub(crate) async fn pass(&self) {
        *self.0.reached.lock() = true;
        self.0.arrival.notify_all();
        let _ = self.0.open.subscribe().wait_for(|open| *open).await;
    }
}
