//! One worker's open assignments.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use threadle_proto::pb;
use threadle_proto::pb::gateway_frame::Kind as Order;
use threadle_proto::pb::worker_frame::Kind as Frame;
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use super::Seat;

pub struct Connection {
    /// Holds at most an order and a cancellation for each of the worker's places, and heartbeats.
    outgoing: mpsc::UnboundedSender<pb::GatewayFrame>,
    /// `None` once the worker is gone.
    open: Mutex<Option<Open>>,
    /// Has a token for each of the worker's places that is taken.
    pub seats: TaskTracker,
}

#[derive(Default)]
struct Open {
    last_id: u32,
    /// A cancelled assignment keeps its seat until the worker says that its handler has ended.
    assignments: HashMap<u32, (mpsc::UnboundedSender<Frame>, Seat)>,
}

/// Dropping it before the reply cancels it.
pub struct Assignment {
    id: u32,
    connection: Arc<Connection>,
    frames: mpsc::UnboundedReceiver<Frame>,
}

impl Connection {
    pub fn new(outgoing: mpsc::UnboundedSender<pb::GatewayFrame>) -> Arc<Self> {
        Arc::new(Self {
            outgoing,
            open: Mutex::new(Some(Open::default())),
            seats: TaskTracker::new(),
        })
    }

    pub fn send(&self, assignment_id: u32, order: Order) {
        let _ = self.outgoing.send(pb::GatewayFrame { assignment_id, kind: Some(order) });
    }

    pub fn assign(self: &Arc<Self>, order: Order, seat: Seat) -> Assignment {
        let (sender, frames) = mpsc::unbounded_channel();
        let mut id = 0;
        if let Some(open) = &mut *self.open.lock() {
            open.last_id = open.last_id.checked_add(1).unwrap_or(1);
            id = open.last_id;
            open.assignments.insert(id, (sender, seat));
            self.send(id, order);
        }
        Assignment { id, connection: Arc::clone(self), frames }
    }

    /// Passes a worker's frame on to the turn that it belongs to.
    pub fn deliver(&self, id: u32, frame: Frame) {
        let mut open = self.open.lock();
        let Some(Open { assignments, .. }) = &mut *open else { return };
        if !matches!(frame, Frame::Reply(_) | Frame::Error(_)) {
            assignments.get(&id).map(|(frames, _)| frames.send(frame));
        } else if let Some((frames, _seat)) = assignments.remove(&id) {
            drop(open);
            let _ = frames.send(frame);
        }
    }

    /// Every open assignment learns that the worker is lost.
    pub fn close(&self) {
        let open = self.open.lock().take();
        drop(open);
    }
}

impl Assignment {
    pub fn send(&self, order: Order) {
        self.connection.send(self.id, order);
    }

    /// `None` if the worker is lost.
    pub async fn next(&mut self) -> Option<Frame> {
        self.frames.recv().await
    }
}

impl Drop for Assignment {
    fn drop(&mut self) {
        if self
            .connection
            .open
            .lock()
            .as_ref()
            .is_some_and(|open| open.assignments.contains_key(&self.id))
        {
            self.connection.send(self.id, Order::Cancel(pb::Cancel {}));
        }
    }
}
