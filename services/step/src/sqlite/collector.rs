//! Deletes objects beside the writers of any process, which need not know of it.
//!
//! New objects and entries are found by their row ids. Refs change in place, so while a collection
//! runs, triggers note which do. If it dies they note each ref once, until the next removes them.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use threadle_proto::pb;
use threadle_record::{ObjectId, canonical};

use super::{Shared, objects};
use crate::StoreError;
use crate::store::{Collector, Result, blocking};

const BEGIN: &str = "
    CREATE TABLE collection (ref INTEGER PRIMARY KEY);
    CREATE TRIGGER collection_insert AFTER INSERT ON refs
    BEGIN INSERT OR IGNORE INTO collection VALUES (NEW.id); END;
    CREATE TRIGGER collection_update AFTER UPDATE ON refs
    BEGIN INSERT OR IGNORE INTO collection VALUES (NEW.id); END;";
const FINISH: &str = "
    DROP TRIGGER IF EXISTS collection_insert;
    DROP TRIGGER IF EXISTS collection_update;
    DROP TABLE IF EXISTS collection;";
/// Rewriting the file is worth it if that frees this part of it.
const SHRINK_BY: u64 = 10;

struct Session {
    shared: Arc<Shared>,
    state: Arc<Mutex<(Connection, Progress)>>,
    lock: File,
}

/// The last rows that were looked at, and the links in them that have not been handed on.
#[derive(Default)]
struct Progress {
    object: i64,
    entry: i64,
    links: HashSet<ObjectId>,
}

pub fn open(shared: Arc<Shared>) -> Result<Box<dyn Collector>> {
    let lock = File::create(shared.path.with_file_name("collection.lock"))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => StoreError::Collecting,
        TryLockError::Error(cause) => cause.into(),
    })?;
    let state =
        Arc::new(Mutex::new((threadle_sqlite::connect(&shared.path)?, Progress::default())));
    Ok(Box::new(Session { shared, state, lock }))
}

impl Session {
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &mut Progress) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (shared, state) = (Arc::clone(&self.shared), Arc::clone(&self.state));
        blocking(move || {
            let (_writing, mut state) = (shared.writing.lock(), state.lock());
            let (db, progress) = &mut *state;
            work(db, progress)
        })
        .await
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &mut Progress) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|db, progress| {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let value = work(db, progress)?;
            transaction.commit()?;
            Ok(value)
        })
        .await
    }
}

impl Drop for Session {
    /// Closing the file is not enough while a child that is being started has a copy of it.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

impl Progress {
    /// A deleted object's row id can be used again, so this follows every deletion too.
    fn skip_to_end(&mut self, db: &Connection) -> Result<()> {
        self.object =
            db.query_row("SELECT coalesce(max(id), 0) FROM objects", [], |it| it.get(0))?;
        self.entry = super::logs::last_id(db)?;
        Ok(())
    }

    fn catch_up(&mut self, db: &Connection) -> Result<()> {
        let mut query = db.prepare_cached(
            "SELECT data FROM objects WHERE id > ?
             UNION ALL SELECT value FROM entries WHERE id > ? AND log IN (?, ?)
             UNION ALL SELECT value FROM collection CROSS JOIN refs ON refs.id = ref",
        )?;
        let logs = [pb::Log::Events, pb::Log::Inbox].map(|log| log as i64);
        let mut rows = query.query([self.object, self.entry, logs[0], logs[1]])?;
        while let Some(row) = rows.next()? {
            self.links.extend(canonical::links(row.get_ref(0)?.as_bytes().unwrap_or_default())?);
        }
        db.execute_batch("DELETE FROM collection")?;
        self.skip_to_end(db)
    }
}

#[async_trait]
impl Collector for Session {
    async fn begin(&self) -> Result<()> {
        self.write(|db, progress| {
            db.execute_batch(FINISH)?;
            db.execute_batch(BEGIN)?;
            progress.skip_to_end(db)
        })
        .await
    }

    async fn relinked(&self) -> Result<Vec<ObjectId>> {
        self.write(|db, progress| {
            progress.catch_up(db)?;
            Ok(progress.links.drain().collect())
        })
        .await
    }

    async fn sweep(&self, doomed: Vec<ObjectId>) -> Result<Option<u64>> {
        self.write(move |db, progress| {
            progress.catch_up(db)?;
            if doomed.iter().any(|id| progress.links.contains(id)) {
                return Ok(None);
            }
            let bytes = doomed.iter().map(|&id| objects::delete(db, id)).sum::<Result<u64>>()?;
            progress.skip_to_end(db)?;
            Ok(Some(bytes))
        })
        .await
    }

    async fn finish(&self) -> Result<()> {
        self.write(|db, _| Ok(db.execute_batch(FINISH)?)).await
    }

    async fn shrink(&self, freed: u64) -> Result<()> {
        self.run(move |db, _| {
            let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
            let page = u64::from(pragma("page_size")?);
            let free = freed.max(u64::from(pragma("freelist_count")?) * page);
            if free * SHRINK_BY >= u64::from(pragma("page_count")?) * page {
                db.execute_batch("VACUUM")?;
            }
            // Writers wait while this waits for readers. If it gives up, a later checkpoint does it.
            db.busy_timeout(Duration::from_secs(1))?;
            Ok(db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
        })
        .await
    }
}
