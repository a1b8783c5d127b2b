//! The mailboxes that have consumers on this replica: what to take for them, and who gets it.
//!
//! A mailbox with no consumer here is not in memory at all.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::sync::Arc;

use threadle_config::Config;
use threadle_proto::{Problem, pb};
use threadle_service::problems;

use super::{Consumer, ConsumerId, Farewell};
use crate::delivery::{Rules, Verdict};
use crate::message;
use crate::store::{Address, Append, Change, Destination, Left, Settlement, Take, Taken};

const MAX_TAKE: usize = 1024;

pub struct Mailboxes {
    config: Arc<Config>,
    open: HashMap<Address, Mailbox>,
    /// Those that may have entries and have a consumer with room.
    ready: VecDeque<Address>,
    /// Kept until a round has stored them.
    settlements: Settlements,
    /// The streams that end once those settlements are stored, and how.
    farewells: Vec<(Farewell, Result<(), Problem>)>,
}

#[derive(Default)]
struct Mailbox {
    consumers: Vec<Consumer>,
    may_have_new: bool,
    may_have_due: bool,
    is_ready: bool,
}

#[derive(Default)]
struct Settlements(HashMap<Address, Settlement>);

impl Mailboxes {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            config,
            open: HashMap::new(),
            ready: VecDeque::new(),
            settlements: Settlements::default(),
            farewells: Vec::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_empty()
    }

    pub fn has_work(&self) -> bool {
        !self.ready.is_empty() || !self.farewells.is_empty()
    }

    pub fn has_settlements(&self) -> bool {
        !self.settlements.0.is_empty()
    }

    pub fn join(&mut self, address: Address, consumer: Consumer) {
        let mailbox = self.open.entry(address).or_default();
        mailbox.consumers.push(consumer);
        mailbox.may_have_due = true;
    }

    pub fn hear(&mut self, address: &Address, id: ConsumerId, request: pb::SubscribeRequest) {
        let Some(mailbox) = self.open.get_mut(address) else { return };
        let Some(consumer) = mailbox.consumers.iter_mut().find(|it| it.id == id) else { return };
        let (rules, leaves) = (Rules(&self.config.bus), request.leave);
        self.settlements.edit(address, |into| consumer.hear(request, rules, into));
        mailbox.may_have_due |= leaves;
        if leaves && let Some(consumer) = self.remove(address, id) {
            self.dismiss(address, consumer, Ok(()));
        }
        self.queue_if_ready(address);
    }

    pub fn lose(&mut self, address: &Address, id: ConsumerId) {
        let Some(consumer) = self.remove(address, id) else { return };
        let rules = Rules(&self.config.bus);
        // This counts as an attempt, or a message that crashes its consumer would go round for ever.
        let rule = |turn| rules.on_failure(turn, "its consumer disconnected");
        self.settlements.edit(address, |into| consumer.end(rule, into));
    }

    pub fn hand_over(&mut self, farewell: Farewell) {
        self.dismiss_all(&problems::stopping());
        self.farewells.push((farewell, Ok(())));
    }

    /// Ends every stream at once. Their settlements wait for the store to come back.
    pub fn fail(&mut self, problem: &Problem) {
        self.dismiss_all(problem);
        for (farewell, _) in self.farewells.drain(..) {
            let _ = farewell.send(Err(problem.clone()));
        }
    }

    pub fn wake(&mut self, address: &str) {
        if let Some(mailbox) = self.open.get_mut(address) {
            mailbox.may_have_new = true;
            self.queue_if_ready(address);
        }
    }

    pub fn expect(&mut self, appends: &[Append]) {
        for run in appends.chunk_by(|one, next| one.to == next.to) {
            if let Destination::Mailboxes(addresses) = &run[0].to {
                addresses.iter().for_each(|address| self.wake(address));
            }
        }
    }

    pub fn recheck(&mut self) {
        for (address, mailbox) in &mut self.open {
            mailbox.may_have_due = true;
            if mailbox.becomes_ready() {
                self.ready.push_back(Arc::clone(address));
            }
        }
    }

    pub fn settlements(&self) -> Vec<Settlement> {
        self.settlements.0.values().cloned().collect()
    }

    pub fn settled(&mut self) {
        self.settlements = Settlements::default();
        for (farewell, ending) in self.farewells.drain(..) {
            let _ = farewell.send(ending);
        }
    }

    pub fn takes(&mut self) -> Vec<Take> {
        let take = |address: Address| {
            let mailbox = self.open.get_mut(&address)?;
            mailbox.is_ready = false;
            let count = mailbox.consumers.iter().map(Consumer::room).sum::<usize>().min(MAX_TAKE);
            (count > 0).then_some(Take { mailbox: address, count, due_too: mailbox.may_have_due })
        };
        self.ready.drain(..).filter_map(take).collect()
    }

    pub fn deliver(&mut self, takes: &[Take], taken: Vec<Taken>) {
        let rules = Rules(&self.config.bus);
        // A round's bytes may run out before its last takes, so those go first in the next.
        for (Take { mailbox: address, .. }, taken) in takes.iter().zip(taken).rev() {
            let Some(mailbox) = self.open.get_mut(address) else { continue };
            mailbox.may_have_new = taken.left != Left::Nothing;
            mailbox.may_have_due &= taken.left == Left::DueAndNew;
            self.settlements.edit(address, |into| mailbox.deal(taken, rules, into));
            if mailbox.becomes_ready() {
                self.ready.push_back(Arc::clone(address));
            }
        }
    }

    fn queue_if_ready(&mut self, address: &str) {
        if self.open.get_mut(address).is_some_and(Mailbox::becomes_ready) {
            self.ready.push_back(address.into());
        }
    }

    fn remove(&mut self, address: &Address, id: ConsumerId) -> Option<Consumer> {
        let consumers = &mut self.open.get_mut(address)?.consumers;
        let consumer = consumers.swap_remove(consumers.iter().position(|it| it.id == id)?);
        if consumers.is_empty() {
            self.open.remove(address);
            self.ready.retain(|ready| ready != address);
        }
        Some(consumer)
    }

    fn dismiss(&mut self, address: &Address, consumer: Consumer, ending: Result<(), Problem>) {
        let rules = Rules(&self.config.bus);
        let farewell =
            self.settlements.edit(address, |into| consumer.end(|turn| rules.on_return(turn), into));
        self.farewells.push((farewell, ending));
    }

    fn dismiss_all(&mut self, problem: &Problem) {
        self.ready.clear();
        for (address, mailbox) in std::mem::take(&mut self.open) {
            for consumer in mailbox.consumers {
                self.dismiss(&address, consumer, Err(problem.clone()));
            }
        }
    }
}

impl Mailbox {
    fn becomes_ready(&mut self) -> bool {
        let becomes = !self.is_ready
            && (self.may_have_new || self.may_have_due)
            && self.consumers.iter().any(|consumer| consumer.room() > 0);
        self.is_ready |= becomes;
        becomes
    }

    /// Gives each entry to the consumer that holds the fewest, which a stalled one does not.
    fn deal(&mut self, taken: Taken, rules: Rules<'_>, into: &mut Settlement) {
        let loads =
            self.consumers.iter().enumerate().map(|(index, it)| (it.load(), index, it.room()));
        let mut lightest: BinaryHeap<_> =
            loads.filter(|&(_, _, room)| room > 0).map(Reverse).collect();
        for (lease, body) in taken.entries {
            let change = match (rules.on_taken(lease.turn), message::decode(&body)) {
                (Verdict::Lapsed(change), _) => change,
                (Verdict::Deliver { attempt }, None) => Change::Bury {
                    attempts: attempt,
                    reason: "it is not a message of this bus".to_owned(),
                },
                (Verdict::Deliver { attempt }, Some(message)) => match lightest.pop() {
                    Some(Reverse((load, index, room))) => {
                        self.consumers[index].deal(lease, attempt, message);
                        lightest.extend((room > 1).then_some(Reverse((load + 1, index, room - 1))));
                        continue;
                    }
                    None => {
                        self.may_have_due = true;
                        rules.on_return(lease.turn)
                    }
                },
            };
            into.changes.push((lease, change));
        }
        self.consumers.iter_mut().for_each(Consumer::send_dealt);
    }
}

impl Settlements {
    /// Keeps no settlement that is empty.
    fn edit<T>(&mut self, address: &Address, edit: impl FnOnce(&mut Settlement) -> T) -> T {
        let new = || Settlement {
            mailbox: Arc::clone(address),
            removed: Vec::new(),
            changes: Vec::new(),
        };
        let mut settlement = self.0.remove(address).unwrap_or_else(new);
        let result = edit(&mut settlement);
        if !settlement.removed.is_empty() || !settlement.changes.is_empty() {
            self.0.insert(Arc::clone(address), settlement);
        }
        result
    }
}
