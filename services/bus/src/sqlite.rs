//! The store on SQLite: `bus.db` in the data folder, which local processes share.
//!
//! The file is opened on first use. A round is one transaction, and so one sync.

mod reads;
mod round;
mod seen;
mod writes;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use async_stream::stream;
use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};
use threadle_proto::pb;
use threadle_sqlite::{Schema, poll_interval};

use self::reads::Cursor;
use self::writes::Writes;
use crate::error::BusError;
use crate::store::{Clearing, Dead, EntryId, News, Outcome, Result, Round, Store, Subscriptions};

const SCHEMA: Schema =
    Schema { page_size: 4096, sql: include_str!("sqlite/schema.sql"), upgrades: &[] };

pub struct Sqlite {
    path: Arc<PathBuf>,
    connection: Arc<Mutex<Option<Connection>>>,
    writing: Arc<Mutex<()>>,
}

impl Sqlite {
    /// `writing` is held whenever this process has the file locked.
    pub fn new(folder: &Path, writing: Arc<Mutex<()>>) -> Self {
        Self { path: Arc::new(folder.join("bus.db")), connection: Arc::default(), writing }
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (path, connection) = (Arc::clone(&self.path), Arc::clone(&self.connection));
        let writing = Arc::clone(&self.writing);
        let run = move || {
            let (_writing, mut connection) = (writing.lock(), connection.lock());
            let db = match &mut *connection {
                Some(db) => db,
                closed => closed.insert(SCHEMA.open(&path)?),
            };
            Ok(work(db)?)
        };
        tokio::task::spawn_blocking(run).await.map_err(|error| BusError::Failed(Arc::new(error)))?
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writes<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|db| Writes::transaction(db, work)).await
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn apply(&self, round: Arc<Round>) -> Result<Outcome> {
        self.write(move |writes| round::apply(writes, &round)).await
    }

    fn news(self: Arc<Self>) -> BoxStream<'static, News> {
        let news = stream! {
            let (mut cursor, mut changed_at) = (Cursor::default(), Some(Instant::now()));
            loop {
                tokio::time::sleep(poll_interval(changed_at)).await;
                // A store that is failing is reported by the rounds.
                if let Ok(Some((next, news))) = self.run(move |db| reads::news(db, cursor)).await {
                    (cursor, changed_at) = (next, Some(Instant::now()));
                    yield news;
                }
            }
        };
        news.boxed()
    }

    async fn subscriptions(&self, known: &str) -> Result<Option<Subscriptions>> {
        let known = known.to_owned();
        self.run(move |db| reads::subscriptions(db, &known)).await
    }

    async fn subscribe(&self, agent: &str, patterns: &[String]) -> Result<()> {
        let (agent, patterns) = (agent.to_owned(), patterns.to_vec());
        self.write(move |writes| writes.subscribe(&agent, &patterns)).await
    }

    async fn unsubscribe(&self, agent: &str, patterns: &[String]) -> Result<()> {
        let (agent, patterns) = (agent.to_owned(), patterns.to_vec());
        self.write(move |writes| writes.unsubscribe(&agent, &patterns)).await
    }

    async fn mailboxes(&self, after: &str, limit: usize) -> Result<pb::ListMailboxesResponse> {
        let after = after.to_owned();
        let mailboxes = self.run(move |db| reads::mailboxes(db, &after, limit)).await?;
        Ok(pb::ListMailboxesResponse { mailboxes, ..Default::default() })
    }

    async fn dead_letters(&self, agent: &str, after: EntryId, limit: usize) -> Result<Vec<Dead>> {
        let agent = agent.to_owned();
        self.run(move |db| reads::dead_letters(db, &agent, after, limit)).await
    }

    async fn clear_dead_letters(&self, clearing: Clearing) -> Result<(String, u32)> {
        self.write(move |writes| writes.clear_dead_letters(&clearing)).await
    }

    async fn delete_mailboxes(&self, prefix: &str) -> Result<()> {
        let prefix = prefix.to_owned();
        self.write(move |writes| writes.delete_mailboxes(&prefix)).await
    }

    async fn check(&self) -> Result<()> {
        self.run(|_| Ok(())).await
    }

    fn close(&self) {
        self.connection.lock().take();
    }
}

impl EntryId {
    fn of_row(id: i64) -> Self {
        Self(id as u64, 0)
    }

    fn row(self) -> i64 {
        self.0 as i64
    }
}

impl From<rusqlite::Error> for BusError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::OutOfSpace("the disk that holds bus.db is full"),
            Some(ErrorCode::SystemIoFailure) => {
                Self::OutOfSpace("the disk that holds bus.db is over a limit or failing")
            }
            Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed) => {
                Self::Unavailable("another process has kept bus.db locked for too long".to_owned())
            }
            _ => Self::Failed(Arc::new(error)),
        }
    }
}
