//! The bus's spans and metrics. A message's spans hang from the trace that it carries, since one
//! stream and one round serve many traces.

use std::sync::{Arc, LazyLock};

use threadle_proto::pb;
use threadle_service::metrics::{self, Counter, Gauge, add};
use threadle_service::telemetry;

use crate::store::Store;

const PAGE: usize = 1000;

struct Counts {
    sent: Counter,
    delivered: Counter,
    redelivered: Counter,
}

static COUNTS: LazyLock<Option<Counts>> = LazyLock::new(|| {
    metrics::declare(|registry| {
        let mut counter = |name, help| add(registry, name, help, Counter::default());
        Counts {
            sent: counter("bus_sent", "Well-formed messages that were handed to the bus"),
            delivered: counter("bus_deliveries", "Deliveries to consumers"),
            redelivered: counter("bus_redeliveries", "Deliveries that were not a message's first"),
        }
    })
});

pub fn declare(store: &Arc<dyn Store>) {
    if COUNTS.is_none() {
        return;
    }
    let store = Arc::clone(store);
    metrics::survey(move |mut registry| {
        let store = Arc::clone(&store);
        async move {
            let mut gauge =
                |name, help| -> Gauge { add(&mut registry, name, help, Gauge::default()) };
            let depth = gauge("bus_depth", "Messages that have not been acknowledged");
            let deepest = gauge("bus_deepest_mailbox", "Those of them in the fullest mailbox");
            let dead = gauge("bus_dead_letters", "Messages that ran out of retries");
            let mut after = String::new();
            loop {
                let page = store.mailboxes(&after, PAGE).await?.mailboxes;
                for mailbox in &page {
                    depth.inc_by(mailbox.depth.into());
                    deepest.set(deepest.get().max(mailbox.depth.into()));
                    dead.inc_by(mailbox.dead_letters.into());
                }
                let Some(last) = page.get(PAGE - 1) else { return Ok(registry) };
                after.clone_from(&last.agent);
            }
        }
    });
}

pub fn sent(message: &pb::BusMessage) {
    COUNTS.iter().for_each(|counts| _ = counts.sent.inc());
    mark(message, "send", "producer");
}

pub fn delivered(message: &pb::BusMessage, attempt: u32) {
    if let Some(counts) = &*COUNTS {
        counts.delivered.inc();
        counts.redelivered.inc_by((attempt > 1).into());
    }
    mark(message, "deliver", "consumer");
}

/// A span of no length, which shows when the bus had the message.
fn mark(message: &pb::BusMessage, operation: &str, kind: &str) {
    if message.traceparent.is_empty() {
        return;
    }
    let span = tracing::info_span!(
        parent: None,
        "message",
        otel.name = operation,
        otel.kind = kind,
        messaging.system = "threadle",
        messaging.operation.name = operation,
        messaging.destination.name = if message.recipient.is_empty() { &message.topic } else { &message.recipient },
        messaging.message.id = message.message_id,
    );
    telemetry::child_of(&message.traceparent, span).in_scope(|| {});
}
