//! Goes on with the chat turns of servers that died or stopped.
//!
//! A server's tickets are in a queue, so that another claims them once nobody holds them. Only the
//! current turn can go on: a message that was still in line is not stored, and its sender repeats it.

use std::sync::Arc;

use threadle_proto::{Problem, pb};
use threadle_service::Signal;
use threadle_service::ledger::Claims;
use tonic::Code;

use super::send::Sending;
use crate::Gateway;

pub const QUEUE: &str = "chat-turns";
const CLAIMS_AT_ONCE: u32 = 64;

impl Gateway {
    pub async fn take_over_chats(self: Arc<Self>) {
        let (mut claims, queues) = (Claims::new(&self.ledger), [QUEUE.to_owned()]);
        while !self.host.draining.is_cancelled() {
            for (claimed, signal) in claims.next(&queues, CLAIMS_AT_ONCE).await {
                let gateway = Arc::clone(&self);
                self.host.spawn_work(async move {
                    let taken = Box::pin(gateway.go_on_with(claimed, signal)).await;
                    if let Some(problem) = taken.err().filter(|problem| !problem.is_transient()) {
                        tracing::error!("cannot take over a chat's turn: {problem}");
                    }
                });
            }
        }
    }

    async fn go_on_with(self: Arc<Self>, claimed: pb::Ref, _held: Signal) -> Result<(), Problem> {
        let version = claimed.state.unwrap_or_default().version;
        let at = pb::RefVersion { name: claimed.name, version };
        let stored = match self.find_chat(at.name.split('/').nth(1).unwrap_or_default()).await {
            Err(problem) if problem.code == Code::NotFound => return self.leave_line(at).await,
            found => found?,
        };
        let current = stored.chat.current.clone();
        let Some(prompt) = current.filter(|it| stored.ticket(&it.request).at.name == at.name)
        else {
            return self.leave_line(at).await;
        };
        let mut ticket = stored.ticket(&prompt.request);
        ticket.at = at;
        let (content, share) = (self.ledger.text(prompt.text).await?, self.host.runs.take(1));
        let mut sending = Sending::new(&self, &stored, prompt.request, content, share);
        // Read again, now that no mail can be missed.
        let stored = self.load_chat(stored.chat.id).await?;
        let reply = sending.take(stored, &ticket, true).await;
        sending.tidy_up(ticket, reply).await.map(drop)
    }
}
