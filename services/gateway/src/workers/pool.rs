//! The workers on this gateway, and the turns that wait, in order, for a place at one.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use threadle_proto::pb::gateway_frame::Kind as Order;
use tokio::sync::oneshot;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::connection::{Assignment, Connection};

#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    members: HashMap<u64, Member>,
    queues: HashMap<String, Queue>,
    /// The queues that a task is claiming stored turns from.
    claimed_from: HashSet<String>,
    /// Numbers both members and waiters.
    serial: u64,
}

struct Member {
    connection: Arc<Connection>,
    queues: Vec<String>,
    free: u32,
}

/// It exists while it has a member.
#[derive(Default)]
struct Queue {
    members: Vec<u64>,
    waiting: VecDeque<(u64, oneshot::Sender<Seat>)>,
}

/// One of a worker's places. It is free again once every clone has been dropped.
#[derive(Clone)]
pub struct Seat(Arc<Place>);

struct Place {
    pool: Pool,
    member: u64,
    connection: Arc<Connection>,
    _taken: TaskTrackerToken,
}

/// A worker takes no more turns once this is dropped.
pub struct Membership {
    pool: Pool,
    member: u64,
}

impl Pool {
    /// Also returns the queues that nobody was claiming from, which the caller must see to.
    pub fn join(
        &self,
        connection: Arc<Connection>,
        queues: Vec<String>,
        places: u32,
    ) -> (Membership, Vec<String>) {
        let mut state = self.0.lock();
        state.serial += 1;
        let member = state.serial;
        for queue in &queues {
            state.queues.entry(queue.clone()).or_default().members.push(member);
        }
        let unclaimed = queues
            .iter()
            .filter(|&queue| state.claimed_from.insert(queue.clone()))
            .cloned()
            .collect();
        state.members.insert(member, Member { connection, queues, free: 0 });
        drop(state);
        self.free(member, places);
        (Membership { pool: self.clone(), member }, unclaimed)
    }

    /// How many turns the queue's workers could take now, or `None` if it has no workers. In that
    /// case the caller is no longer counted as claiming from it.
    pub fn room_to_claim(&self, queue: &str) -> Option<u32> {
        let mut state = self.0.lock();
        let free =
            |queue: &Queue| queue.members.iter().map(|member| state.members[member].free).sum();
        let room = state.queues.get(queue).map(free);
        if room.is_none() {
            state.claimed_from.remove(queue);
        }
        room
    }

    /// Waits for a place at the least busy worker. `None` if there is none, or the last one leaves.
    pub async fn seat(&self, queue: &str) -> Option<Seat> {
        let waiting = {
            let state = &mut *self.0.lock();
            let queue = state.queues.get_mut(queue)?;
            let id =
                queue.members.iter().copied().max_by_key(|member| state.members[member].free)?;
            let member = state.members.get_mut(&id)?;
            if member.free > 0 {
                return Some(self.occupy(id, member));
            }
            let (sender, receiver) = oneshot::channel();
            state.serial += 1;
            queue.waiting.push_back((state.serial, sender));
            receiver
        };
        waiting.await.ok()
    }

    fn occupy(&self, id: u64, member: &mut Member) -> Seat {
        member.free -= 1;
        Seat(Arc::new(Place {
            pool: self.clone(),
            member: id,
            connection: Arc::clone(&member.connection),
            _taken: member.connection.seats.token(),
        }))
    }

    /// Gives a member more free places, and those to the turns that have waited longest.
    fn free(&self, id: u64, places: u32) {
        let mut handed = Vec::new();
        {
            let state = &mut *self.0.lock();
            let Some(member) = state.members.get_mut(&id) else { return };
            member.free += places;
            while member.free > 0 {
                let first_in = |queue: &String| Some(state.queues.get(queue)?.waiting.front()?.0);
                let oldest =
                    member.queues.iter().filter_map(|queue| Some((first_in(queue)?, queue))).min();
                let waiter =
                    oldest.and_then(|(_, queue)| state.queues.get_mut(queue)?.waiting.pop_front());
                match waiter {
                    Some((_, waiter)) if waiter.is_closed() => {}
                    Some((_, waiter)) => handed.push((waiter, self.occupy(id, member))),
                    None => break,
                }
            }
        }
        // Outside the lock, because a seat that nobody takes frees its place again.
        for (waiter, seat) in handed {
            drop(waiter.send(seat));
        }
    }
}

impl Seat {
    pub fn assign(&self, order: Order) -> Assignment {
        self.0.connection.assign(order, self.clone())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.pool.free(self.member, 1);
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let state = &mut *self.pool.0.lock();
        for name in state.members.remove(&self.member).into_iter().flat_map(|member| member.queues)
        {
            if let Some(queue) = state.queues.get_mut(&name) {
                queue.members.retain(|&member| member != self.member);
                if queue.members.is_empty() {
                    state.queues.remove(&name);
                }
            }
        }
    }
}
