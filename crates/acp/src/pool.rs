//! Agents' processes: reused, limited in number, and closed when idle.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::{AcpError, Agent, Launch};

/// Dropping it ends the idle processes.
pub struct Pool {
    slots: Arc<Semaphore>,
    idle: Arc<Shelf>,
    idle_timeout: Duration,
    returned: Notify,
}

/// The one that has been idle for longest comes first.
type Shelf = Mutex<Vec<Idle>>;

struct Idle {
    agent: Agent,
    /// The caller's name for how far the open session had got.
    mark: u64,
    since: Instant,
    _timer: AbortOnDropHandle<()>,
}

impl Pool {
    pub fn new(processes: usize, idle_timeout: Duration) -> Self {
        let slots = Arc::new(Semaphore::new(processes));
        Self { slots, idle: Arc::default(), idle_timeout, returned: Notify::new() }
    }

    /// The process that has this session open, as it was when it was put back with this mark.
    ///
    /// Any other process that has it open is ended, because the session has gone on without it.
    pub fn take_warm(&self, launch: &Launch, session: &str, mark: u64) -> Option<Agent> {
        let mut idle = self.idle.lock();
        let holders = idle.extract_if(.., |idle| idle.agent.session() == Some(session));
        let fit = holders.filter(|idle| idle.mark == mark && idle.agent.launch == *launch);
        fit.map(|idle| idle.agent).filter(|agent| agent.process.is_alive()).last()
    }

    /// A process with no session open. Waits while all that are allowed are busy.
    pub async fn take(&self, launch: &Launch) -> Result<Agent, AcpError> {
        // Waiting in one place keeps the caller's position in the line for a slot.
        let mut freed = std::pin::pin!(self.slot());
        loop {
            let returned = self.returned.notified();
            // A slot is better than an idle process, whose own session may be wanted again.
            if let Some(slot) = futures::FutureExt::now_or_never(&mut freed) {
                return Agent::start(launch, slot).await;
            }
            // One that cannot be reused is dropped, which frees its slot.
            if let Some(mut agent) = self.oldest_idle(launch)
                && reusable(&agent, launch)
                && agent.close_session().await.is_ok()
            {
                return Ok(agent);
            }
            tokio::select! {
                slot = &mut freed => return Agent::start(launch, slot).await,
                () = returned => {}
            }
        }
    }

    /// Keeps a process whose turn ended in order.
    pub fn put_back(&self, agent: Agent, mark: u64) {
        let since = Instant::now();
        let timer = tokio::spawn(expire(Arc::downgrade(&self.idle), since, self.idle_timeout));
        self.idle.lock().push(Idle { agent, mark, since, _timer: AbortOnDropHandle::new(timer) });
        self.returned.notify_waiters();
    }

    /// Deletes the agent's own copy of a session.
    pub async fn delete(&self, launch: &Launch, session: &str) -> Result<(), AcpError> {
        let holds = |idle: &mut Idle| idle.agent.session() == Some(session);
        let holder = self.idle.lock().extract_if(.., holds).last();
        match holder.filter(|idle| idle.agent.process.is_alive()) {
            Some(idle) => idle.agent.delete(session).await,
            None if launch.delete_by_command(session).await? => Ok(()),
            None => self.take(launch).await?.delete(session).await,
        }
    }

    async fn slot(&self) -> OwnedSemaphorePermit {
        Arc::clone(&self.slots).acquire_owned().await.expect("the semaphore is never closed")
    }

    fn oldest_idle(&self, launch: &Launch) -> Option<Agent> {
        let mut idle = self.idle.lock();
        let index = idle.iter().position(|idle| reusable(&idle.agent, launch)).unwrap_or(0);
        (!idle.is_empty()).then(|| idle.remove(index).agent)
    }
}

/// One that cannot close a session would keep a stale copy of it in memory.
fn reusable(agent: &Agent, launch: &Launch) -> bool {
    agent.launch == *launch && agent.capabilities().close && agent.process.is_alive()
}

async fn expire(shelf: Weak<Shelf>, since: Instant, idle_timeout: Duration) {
    tokio::time::sleep(idle_timeout).await;
    if let Some(shelf) = shelf.upgrade() {
        shelf.lock().retain(|idle| idle.since > since);
    }
}
