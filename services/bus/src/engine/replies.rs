//! The requests on this replica that wait for a reply.

use std::collections::{HashMap, HashSet};

use threadle_proto::{Problem, pb};
use tokio::sync::oneshot;

use crate::message;
use crate::store::{Append, Destination};

type Waiter = oneshot::Sender<Result<pb::BusMessage, Problem>>;

#[derive(Default)]
pub struct Replies {
    /// A key has several while a retry overlaps the call that it replaces.
    waiters: HashMap<String, Vec<Waiter>>,
    to_look_up: HashSet<String>,
}

impl Replies {
    pub fn add(&mut self, key: String, waiter: Waiter) {
        self.to_look_up.insert(key.clone());
        self.waiters.entry(key).or_default().push(waiter);
    }

    pub fn is_idle(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn has_work(&self) -> bool {
        !self.to_look_up.is_empty()
    }

    pub fn wake(&mut self, key: &str) {
        if self.waiters.contains_key(key) {
            self.to_look_up.insert(key.to_owned());
        }
    }

    pub fn expect(&mut self, appends: &[Append]) {
        for append in appends {
            if let Destination::Reply(key) = &append.to {
                self.wake(key);
            }
        }
    }

    /// Forgets those who gave up, and looks again for the rest, in case news was missed.
    pub fn recheck(&mut self) {
        self.waiters.retain(|_, waiters| {
            waiters.retain(|waiter| !waiter.is_closed());
            !waiters.is_empty()
        });
        self.to_look_up = self.waiters.keys().cloned().collect();
    }

    pub fn lookups(&mut self) -> Vec<String> {
        std::mem::take(&mut self.to_look_up).into_iter().collect()
    }

    pub fn answer(&mut self, keys: &[String], bodies: Vec<Option<Vec<u8>>>) {
        for (key, body) in keys.iter().zip(bodies) {
            let Some(reply) = body.as_deref().and_then(message::decode) else { continue };
            for waiter in self.waiters.remove(key).into_iter().flatten() {
                let _ = waiter.send(Ok(reply.clone()));
            }
        }
    }

    pub fn fail(&mut self, problem: &Problem) {
        for waiter in std::mem::take(self).waiters.into_values().flatten() {
            let _ = waiter.send(Err(problem.clone()));
        }
    }
}
