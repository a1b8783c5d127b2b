//! The one task that drives the store. Everything that is waiting shares its next round.
//!
//! A round appends, settles and takes, so a message for a consumer on this replica is stored and
//! leased with one sync. Acknowledgements wait a moment for a round that is needed anyway.

mod consumer;
mod mailboxes;
mod publishing;
mod replies;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use threadle_config::Config;
use threadle_proto::{Problem, pb};
use threadle_service::{Host, now, problems};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

pub use self::consumer::{Consumer, ConsumerId, QUEUED_FRAMES};
use self::mailboxes::Mailboxes;
pub use self::publishing::{Publication, Receipts};
use self::publishing::{Publishing, Topics};
use self::replies::Replies;
use crate::delivery::Rules;
use crate::error::BusError;
use crate::store::{Address, Round, Store};

/// Callers wait while this many commands do.
const QUEUED_COMMANDS: usize = 1024;
/// Senders also wait while the queued messages have this many bytes.
const QUEUED_BYTES: usize = 16 << 20;
const SETTLE_DELAY: Duration = Duration::from_millis(2);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const SWEEP_BATCH: usize = 8192;

pub enum Command {
    /// With its share of the queue's bytes.
    Publish(Publication, OwnedSemaphorePermit),
    AwaitReply(String, oneshot::Sender<Result<pb::BusMessage, Problem>>),
    Join(Address, Consumer),
    Hear(Address, ConsumerId, pb::SubscribeRequest),
    /// The consumer's stream ended without a `leave`.
    Lose(Address, ConsumerId),
    /// Ends every subscription, and gives its deliveries back for another replica.
    HandOver(Farewell),
}

/// Told how a stream ends, once what it settled is on disk.
pub type Farewell = oneshot::Sender<Result<(), Problem>>;

#[derive(Clone)]
pub struct Handle {
    commands: mpsc::Sender<Command>,
    bytes: Arc<Semaphore>,
}

impl Handle {
    pub fn start(host: &Host, store: Arc<dyn Store>) -> Self {
        let (commands, queue) = mpsc::channel(QUEUED_COMMANDS);
        let config = Arc::clone(&host.config);
        let engine = Engine {
            store,
            mailboxes: Mailboxes::new(Arc::clone(&config)),
            config,
            publishing: Publishing::default(),
            topics: Topics::default(),
            replies: Replies::default(),
            swept_at: None,
            unswept: 0,
        };
        host.spawn(engine.run(queue));
        let started = Self { commands, bytes: Arc::new(Semaphore::new(QUEUED_BYTES)) };
        let (handle, draining) = (started.clone(), host.draining.clone());
        let hand_over = async move {
            draining.cancelled().await;
            let (farewell, handed_over) = oneshot::channel();
            handle.send(Command::HandOver(farewell)).await;
            let _ = handed_over.await;
        };
        // It outlives the call that starts the engine, and must not keep that call's span open.
        tracing::info_span!(parent: None, "bus").in_scope(|| host.spawn_work(hand_over));
        started
    }

    /// Returns once the messages are in the queue, which fixes their order.
    pub async fn publish(&self, publication: Publication) {
        let bytes: usize = publication.messages.iter().map(|message| message.body.len()).sum();
        let share = Arc::clone(&self.bytes).acquire_many_owned(bytes.min(QUEUED_BYTES) as u32);
        let share = share.await.expect("the semaphore is never closed");
        self.send(Command::Publish(publication, share)).await;
    }

    /// A stopped engine drops the command, which whoever waits for its answer then sees.
    pub async fn send(&self, command: Command) {
        let _ = self.commands.send(command).await;
    }
}

pub async fn answer<T>(answer: oneshot::Receiver<Result<T, Problem>>) -> Result<T, Problem> {
    answer.await.unwrap_or_else(|_| Err(problems::stopping()))
}

struct Engine {
    store: Arc<dyn Store>,
    config: Arc<Config>,
    mailboxes: Mailboxes,
    publishing: Publishing,
    topics: Topics,
    replies: Replies,
    swept_at: Option<Instant>,
    unswept: usize,
}

impl Engine {
    async fn run(mut self, mut queue: mpsc::Receiver<Command>) {
        let mut news = Arc::clone(&self.store).news();
        let mut recheck = tokio::time::interval(Rules(&self.config.bus).recheck_interval());
        recheck.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut settle_at = None;
        loop {
            let is_listening = !(self.mailboxes.is_idle() && self.replies.is_idle());
            let mut must_settle = false;
            tokio::select! {
                Some(command) = queue.recv() => self.obey(command),
                Some(news) = news.next(), if is_listening => {
                    news.mailboxes.iter().for_each(|mailbox| self.mailboxes.wake(mailbox));
                    news.replies.iter().for_each(|key| self.replies.wake(key));
                }
                _ = recheck.tick(), if is_listening => {
                    self.mailboxes.recheck();
                    self.replies.recheck();
                }
                () = async { sleep_until(settle_at.expect("it is guarded")).await }, if settle_at.is_some() => {
                    must_settle = true;
                }
                () = async {}, if self.has_work() => {}
                else => return,
            }
            for _ in 0..queue.len() {
                if self.publishing.is_full() {
                    break;
                }
                queue.try_recv().into_iter().for_each(|command| self.obey(command));
            }
            let mut delay = SETTLE_DELAY;
            if must_settle || self.has_work() {
                settle_at = None;
                if let Err(error) = self.round().await {
                    self.fail(error);
                    delay = recheck.period();
                }
            }
            if self.mailboxes.has_settlements() {
                settle_at.get_or_insert_with(|| Instant::now() + delay);
            }
        }
    }

    fn has_work(&self) -> bool {
        !self.publishing.is_empty() || self.mailboxes.has_work() || self.replies.has_work()
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Publish(publication, _share) => self.publishing.add(publication),
            Command::AwaitReply(key, waiter) => self.replies.add(key, waiter),
            Command::Join(address, consumer) => self.mailboxes.join(address, consumer),
            Command::Hear(address, id, request) => self.mailboxes.hear(&address, id, request),
            Command::Lose(address, id) => self.mailboxes.lose(&address, id),
            Command::HandOver(farewell) => self.mailboxes.hand_over(farewell),
        }
    }

    async fn round(&mut self) -> Result<(), BusError> {
        if self.publishing.has_broadcast() {
            self.topics.refresh(&*self.store).await?;
        }
        let appends = self.publishing.appends(&self.topics);
        self.mailboxes.expect(&appends);
        self.replies.expect(&appends);
        let sweep = self.sweep_after(appends.len());
        let round = Arc::new(Round {
            terms: Rules(&self.config.bus).terms(now()),
            appends,
            settlements: self.mailboxes.settlements(),
            takes: self.mailboxes.takes(),
            lookups: self.replies.lookups(),
            sweep,
        });
        let outcome = self.store.apply(Arc::clone(&round)).await?;
        self.publishing.answer(&round, outcome.appended);
        self.replies.answer(&round.lookups, outcome.replies);
        self.mailboxes.settled();
        // Senders wait for their receipts, so those go out before deliveries are decoded.
        tokio::task::yield_now().await;
        self.mailboxes.deliver(&round.takes, outcome.taken);
        Ok(())
    }

    /// Sweeps twice as much as is added, so that it keeps up and never takes long.
    fn sweep_after(&mut self, appended: usize) -> usize {
        self.unswept += 2 * appended;
        if self.unswept < SWEEP_BATCH
            && self.swept_at.is_some_and(|at| at.elapsed() < SWEEP_INTERVAL)
        {
            return 0;
        }
        self.swept_at = Some(Instant::now());
        std::mem::take(&mut self.unswept).max(SWEEP_BATCH)
    }

    fn fail(&mut self, error: BusError) {
        // Consumers are the ones who can make room, so they carry on without the publishers.
        let spares_consumers =
            matches!(error, BusError::OutOfSpace(_)) && !self.publishing.is_empty();
        let problem = Problem::from(error);
        self.publishing.fail(&problem);
        if spares_consumers {
            self.mailboxes.recheck();
        } else {
            self.mailboxes.fail(&problem);
            self.replies.fail(&problem);
        }
    }
}
