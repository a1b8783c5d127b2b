//! One subscription's stream: what it holds, and how much more it may be given.
//!
//! However many credits it grants, a consumer that stops reading holds a bounded number of leases
//! and of frames.

use std::collections::BTreeMap;

use threadle_proto::pb;
use tokio::sync::mpsc;

use super::Farewell;
use crate::delivery::Rules;
use crate::store::{Change, Lease, Settlement};

pub type ConsumerId = u64;

pub const QUEUED_FRAMES: usize = 4;
const MAX_UNSETTLED: usize = 4096;

pub struct Consumer {
    pub id: ConsumerId,
    frames: mpsc::Sender<Vec<pb::Delivery>>,
    farewell: Farewell,
    credits: u32,
    last_delivery: u64,
    unsettled: BTreeMap<u64, Lease>,
    /// Its next frame, while a round's entries are being dealt.
    dealt: Vec<pb::Delivery>,
}

impl Consumer {
    pub fn new(
        id: ConsumerId,
        frames: mpsc::Sender<Vec<pb::Delivery>>,
        farewell: Farewell,
    ) -> Self {
        Self {
            id,
            frames,
            farewell,
            credits: 0,
            last_delivery: 0,
            unsettled: BTreeMap::new(),
            dealt: Vec::new(),
        }
    }

    pub fn load(&self) -> usize {
        self.unsettled.len()
    }

    pub fn room(&self) -> usize {
        if self.frames.is_closed() || self.frames.capacity() == 0 {
            return 0;
        }
        (MAX_UNSETTLED - self.unsettled.len()).min(self.credits as usize)
    }

    /// There must be room.
    pub fn deal(&mut self, lease: Lease, attempt: u32, message: pb::BusMessage) {
        crate::telemetry::delivered(&message, attempt);
        self.credits -= 1;
        self.last_delivery += 1;
        self.unsettled.insert(self.last_delivery, lease);
        self.dealt.push(pb::Delivery {
            delivery_id: self.last_delivery,
            attempt,
            message: Some(message),
        });
    }

    pub fn send_dealt(&mut self) {
        if !self.dealt.is_empty() {
            // It fails only if the stream has just ended, and the engine then hears of that.
            let _ = self.frames.try_send(std::mem::take(&mut self.dealt));
        }
    }

    /// An answer about a delivery that is not unsettled is ignored.
    pub fn hear(&mut self, request: pb::SubscribeRequest, rules: Rules<'_>, into: &mut Settlement) {
        self.credits = self.credits.saturating_add(request.credits);
        let acknowledged = request.acknowledge.iter().filter_map(|id| self.unsettled.remove(id));
        into.removed.extend(acknowledged.map(|lease| lease.entry));
        for pb::Refusal { delivery_id, reason } in request.refuse {
            let reason = if reason.is_empty() { "the consumer refused it" } else { &reason };
            let refused = self.unsettled.remove(&delivery_id);
            into.changes.extend(refused.map(|lease| (lease, rules.on_failure(lease.turn, reason))));
        }
        let extended = request.extend.iter().filter_map(|id| self.unsettled.get(id));
        into.changes.extend(extended.map(|&lease| (lease, rules.on_extension(lease.turn))));
    }

    /// Applies `rule` to the turn of each delivery that it still holds.
    pub fn end(self, rule: impl Fn(u32) -> Change, into: &mut Settlement) -> Farewell {
        into.changes.extend(self.unsettled.into_values().map(|lease| (lease, rule(lease.turn))));
        self.farewell
    }
}
