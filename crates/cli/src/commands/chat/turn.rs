//! One turn of a chat, on its way to the screen.

use futures::StreamExt;
use threadle_client::{Client, Problem, pb};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::output::{Draft, Output};

pub struct Turn {
    pub draft: Draft,
    /// Whether the agent has taken it up. Until then, a running turn is someone else's.
    pub has_begun: bool,
    pub is_cancelled: bool,
    events: mpsc::UnboundedReceiver<Result<pb::SessionEvent, Problem>>,
    /// Reads on while a person types, which must not hold the agent up. A turn bounds the queue.
    _reader: AbortOnDropHandle<()>,
}

impl Turn {
    pub fn start(client: &Client, out: Output, session_id: &str, content: String) -> Self {
        let session_id = session_id.to_owned();
        let mut stream =
            client.chat(pb::SendMessageRequest { session_id, content, ..Default::default() });
        let (sender, events) = mpsc::unbounded_channel();
        let _reader = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(event) = stream.next().await {
                sender.send(event).ok();
            }
        }));
        Self { draft: Draft::new(out, ""), has_begun: false, is_cancelled: false, events, _reader }
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> anyhow::Result<pb::SessionEvent> {
        Ok(self.events.recv().await.ok_or_else(|| anyhow::anyhow!("the reply never came"))??)
    }
}
