//! A running turn's link to whoever asked for it: its activity goes out, and a stop comes in.

use parking_lot::Mutex;
use threadle_proto::pb::activity::Kind;
use tokio_util::sync::CancellationToken;

pub struct Live {
    sink: Box<dyn Fn(Kind) + Send + Sync>,
    /// The text shown of a reply that is not finished.
    partial: Mutex<String>,
    /// The caller asked for the turn to stop.
    pub interrupted: CancellationToken,
    /// The caller is gone. Only a stored turn goes on.
    pub abandoned: CancellationToken,
}

impl Live {
    pub fn new(abandoned: CancellationToken, sink: impl Fn(Kind) + Send + Sync + 'static) -> Self {
        Self {
            sink: Box::new(sink),
            partial: Mutex::default(),
            interrupted: CancellationToken::new(),
            abandoned,
        }
    }

    pub fn show(&self, activity: Kind) {
        if let Kind::Text(text) = &activity {
            self.partial.lock().push_str(text);
        }
        (self.sink)(activity);
    }

    pub fn notice(&self, notice: impl Into<String>) {
        self.show(Kind::Notice(notice.into()));
    }

    pub fn shown_bytes(&self) -> usize {
        self.partial.lock().len()
    }

    /// The text shown since the last call.
    pub fn take_partial(&self) -> String {
        std::mem::take(&mut self.partial.lock())
    }

    /// Waits until the caller has no more use for the turn.
    pub async fn unwanted(&self) {
        tokio::select! {
            () = self.interrupted.cancelled() => {}
            () = self.abandoned.cancelled() => {}
        }
    }
}
