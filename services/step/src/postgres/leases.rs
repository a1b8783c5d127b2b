//! Who is alive. A replica renews the leases of all the owners that attend it, in one statement.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use threadle_service::Mode;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::pool::Pool;
use super::row::bytes;
use crate::StoreError;
use crate::store::{Presence, Result, check_owner};

const RENEW_EVERY: Duration = Duration::from_secs(1);
/// A renewal that takes longer is tried again on a new connection, well within the term.
const RENEWAL_PATIENCE: Duration = Duration::from_secs(4);
/// In seconds: time for an owner to notice that its replica is frozen, and to attend another.
const TERM: i32 = 12;
/// In seconds: time for an owner whose stream broke to attend again.
const NOTICE: i32 = 3;

pub struct Leases {
    pool: Pool,
    replica: i64,
    mode: Mode,
    /// An owner stays here until the database knows that it has left.
    owners: Mutex<HashMap<String, Weak<Attendance>>>,
    departures: Arc<Notify>,
    ready: watch::Sender<bool>,
}

struct Attendance(Arc<Notify>);

impl Drop for Attendance {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

impl Leases {
    pub fn new(pool: Pool, mode: Mode, is_ready: bool) -> Self {
        let (owners, departures) = Default::default();
        let ready = watch::Sender::new(is_ready);
        Self { pool, replica: fastrand::i64(..), mode, owners, departures, ready }
    }

    pub fn readiness(&self) -> watch::Receiver<bool> {
        self.ready.subscribe()
    }

    pub async fn attend(&self, owner: String) -> Result<Presence> {
        check_owner(&owner)?;
        let attendance = {
            let mut owners = self.owners.lock();
            let current = owners.get(&owner).and_then(Weak::upgrade);
            let attendance =
                current.unwrap_or_else(|| Arc::new(Attendance(Arc::clone(&self.departures))));
            owners.insert(owner.clone(), Arc::downgrade(&attendance));
            attendance
        };
        self.lease(&[owner], &[TERM]).await?;
        Ok(Box::new(attendance))
    }

    pub async fn keep(self: Arc<Self>) {
        loop {
            let _ = timeout(RENEW_EVERY, self.departures.notified()).await;
            // Connecting has a patience of its own, which is too long to keep owners waiting here.
            let late = || Err(StoreError::Unreachable("the database does not answer".into()));
            let renewed = timeout(RENEWAL_PATIENCE + RENEW_EVERY, self.renew()).await;
            let renewed = renewed.unwrap_or_else(|_| late());
            match (&renewed, self.ready.send_replace(renewed.is_ok())) {
                (Err(error), true) => tracing::warn!("cannot renew leases: {error}"),
                (Ok(()), false) => tracing::info!("PostgreSQL is reachable"),
                _ => {}
            }
        }
    }

    async fn renew(&self) -> Result<()> {
        let term = |attendance: &Weak<_>| if attendance.strong_count() > 0 { TERM } else { NOTICE };
        let (owners, terms): (Vec<_>, Vec<_>) =
            self.owners.lock().iter().map(|(owner, it)| (owner.clone(), term(it))).unzip();
        if owners.is_empty() && self.mode == Mode::Command {
            return Ok(());
        }
        self.lease(&owners, &terms).await?;
        let mut attending = self.owners.lock();
        for (owner, _) in owners.iter().zip(terms).filter(|&(_, term)| term == NOTICE) {
            if attending.get(owner).is_some_and(|attendance| attendance.strong_count() == 0) {
                attending.remove(owner);
            }
        }
        Ok(())
    }

    /// A command's owners end with it. Some of a server's may live on in other processes.
    pub async fn end(&self) {
        let owners: Vec<_> = self.owners.lock().drain().map(|(owner, _)| owner).collect();
        let terms = vec![if self.mode == Mode::Command { 0 } else { NOTICE }; owners.len()];
        if !owners.is_empty() {
            // If this fails they run out by themselves.
            let _ = timeout(RENEWAL_PATIENCE, self.lease(&owners, &terms)).await;
        }
    }

    async fn lease(&self, owners: &[String], terms: &[i32]) -> Result<()> {
        let (is_server, owners) = (self.mode == Mode::Server, bytes(owners));
        let values = [&self.replica as _, &is_server as _, &owners as _, &terms as _];
        let sql = "SELECT lease($1, $2, $3, $4)";
        self.pool.query_within(RENEWAL_PATIENCE, sql, &values).await.map(drop)
    }
}
