//! Deletes objects beside any number of writers.
//!
//! Commits pin what they link to for as long as this connection holds an advisory lock. So a
//! collection that dies leaves nothing switched on, and one that freezes holds no commit up.

use async_trait::async_trait;
use deadpool_postgres::ClientWrapper;
use threadle_record::ObjectId;

use super::pool::Pool;
use super::row::{hashes, object_id};
use crate::StoreError;
use crate::store::{Collector, Result};

struct Session(ClientWrapper);

pub async fn open(pool: &Pool) -> Result<Box<dyn Collector>> {
    let client = pool.take_for_long().await?;
    // The database takes a moment to notice that the last collector has hung up.
    let lock = "SET LOCAL lock_timeout = '2s'; SELECT pg_advisory_lock(lock_key('collect'))";
    match client.batch_execute(lock).await {
        Err(error)
            if error.code() == Some(&tokio_postgres::error::SqlState::LOCK_NOT_AVAILABLE) =>
        {
            Err(StoreError::Collecting)
        }
        locked => Ok(locked.map(|()| Box::new(Session(client)))?),
    }
}

#[async_trait]
impl Collector for Session {
    async fn begin(&self) -> Result<()> {
        self.0.batch_execute("DELETE FROM pins").await?;
        // This waits for the commits that began without pinning.
        Ok(self.0.batch_execute("SELECT pg_advisory_lock(lock_key('pin'))").await?)
    }

    async fn relinked(&self) -> Result<Vec<ObjectId>> {
        let rows = self.0.query("DELETE FROM pins RETURNING id", &[]).await?;
        rows.iter().map(|row| object_id(row.try_get(0)?)).collect()
    }

    async fn sweep(&self, doomed: Vec<ObjectId>) -> Result<Option<u64>> {
        let row = self.0.query_one("SELECT sweep($1)", &[&hashes(&doomed)]).await?;
        Ok(row.try_get::<_, Option<i64>>(0)?.map(i64::cast_unsigned))
    }

    async fn finish(&self) -> Result<()> {
        let sql = "SELECT pg_advisory_unlock(lock_key('pin')); DELETE FROM pins";
        Ok(self.0.batch_execute(sql).await?)
    }

    /// It makes the space reusable, and returns the ends of tables. More would stop every replica.
    async fn shrink(&self, _freed: u64) -> Result<()> {
        Ok(self.0.batch_execute("VACUUM objects, refs, labels, entries, pins").await?)
    }
}
