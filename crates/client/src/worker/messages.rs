//! Runs a worker's `on_message` for one mailbox, and keeps its deliveries alive while it does.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use threadle_proto::{Problem, pb};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::connection::panicked;
use super::{Handler, TurnError};
use crate::Mailbox;

pub(super) struct Reader {
    pub mailbox: Mailbox,
    pub topics: Vec<String>,
    pub concurrency: u32,
    pub handler: Handler<pb::BusMessage, Option<String>>,
}

impl Reader {
    /// Once `stopping`, it finishes the messages in hand and gives back the rest.
    pub async fn serve(self, stopping: &CancellationToken) -> Result<(), Problem> {
        let subscribing = self.mailbox.subscribe(&self.topics, self.concurrency);
        let Some(subscribed) = stopping.run_until_cancelled(subscribing).await else {
            return Ok(());
        };
        let mut subscription = subscribed?;
        let mut extensions = tokio::time::interval(subscription.ack_wait() / 3);
        let (mut tasks, mut in_hand, mut is_draining) = (JoinSet::new(), HashSet::new(), false);
        while !(is_draining && tasks.is_empty()) {
            // After a reconnection, the lost stream's handlers may still be running.
            let has_room = !is_draining && tasks.len() < self.concurrency as usize;
            tokio::select! {
                delivery = subscription.next(), if has_room => {
                    let pb::Delivery { delivery_id, message, .. } = delivery?;
                    in_hand.insert(delivery_id);
                    let handling = self.handle(message.unwrap_or_default());
                    tasks.spawn(handling.map(move |outcome| (delivery_id, outcome)));
                }
                Some(Ok((id, outcome))) = tasks.join_next() => {
                    in_hand.remove(&id);
                    match outcome {
                        Ok(()) => subscription.acknowledge(id),
                        Err(error) => subscription.refuse(id, error.to_string()),
                    }
                }
                _ = extensions.tick(), if !in_hand.is_empty() => {
                    in_hand.iter().for_each(|&id| subscription.extend(id));
                }
                () = stopping.cancelled(), if !is_draining => {
                    is_draining = true;
                    subscription.wind_down();
                }
            }
        }
        // If the server is gone, it delivers again what it did not hear of.
        subscription
            .leave()
            .await
            .or_else(|problem| if problem.is_transient() { Ok(()) } else { Err(problem) })
    }

    fn handle(
        &self,
        message: pb::BusMessage,
    ) -> impl Future<Output = Result<(), TurnError>> + use<> {
        let (handler, mailbox) = (Arc::clone(&self.handler), self.mailbox.clone());
        let handle = async move {
            let request = message.reply_by.is_some().then(|| message.clone());
            if let (Some(reply), Some(request)) = (handler(message).await?, request) {
                mailbox.reply(&request, reply).await?;
            }
            Ok(())
        };
        AssertUnwindSafe(handle)
            .catch_unwind()
            .map(|outcome| outcome.unwrap_or_else(|panic| Err(panicked(&*panic))))
    }
}
