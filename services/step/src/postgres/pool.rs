//! Connections, each of which has found the store in a format that we know, or has created it.
//!
//! Calls share them and are pipelined, so a burst of reads costs few round trips. No call waits for
//! ever: a connection that is silent for too long is dropped.

use std::error::Error;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use deadpool_postgres::ClientWrapper;
use parking_lot::Mutex;
use threadle_service::Mode;
use threadle_sqlite::OpenError;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use super::server::Server;
use crate::StoreError;
use crate::store::Result;

pub const PATIENCE: Duration = Duration::from_secs(10);

const FORMAT: i32 = 1;
/// One message, and so one transaction that needs nothing more from us.
const SCHEMA: &str = concat!(
    "SELECT pg_advisory_xact_lock(hashtextextended('threadle schema', 0));",
    include_str!("schema.sql"),
    include_str!("commit.sql"),
    include_str!("claims.sql"),
);

/// Every statement is meant to use an index, also one that was planned while its table was empty.
/// A server's own settings must not weaken our commits, nor cancel a large one at every retry, nor
/// end a backup. Only PostgreSQL 17 and later have `transaction_timeout`.
const SETTINGS: &str = "
    SET statement_timeout = 0;
    SELECT set_config('transaction_timeout', '0', false)
    WHERE current_setting('transaction_timeout', true) IS NOT NULL;
    SET search_path = threadle;
    SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
    SET tcp_user_timeout = '10s';
    SET tcp_keepalives_idle = '10s';
    SET tcp_keepalives_interval = '10s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';";

pub type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

#[derive(Clone)]
pub struct Pool {
    lines: Arc<Mutex<Vec<Arc<Line>>>>,
    server: Arc<Server>,
}

/// A connection that is made on first use. Each call that is using it holds a reference.
#[derive(Default)]
struct Line {
    client: OnceCell<ClientWrapper>,
    answers: AtomicU64,
}

impl Pool {
    pub fn new(server: &Arc<Server>, size: usize) -> Self {
        let lines = std::iter::repeat_with(Arc::default).take(size).collect();
        Self { lines: Arc::new(Mutex::new(lines)), server: Arc::clone(server) }
    }

    pub async fn query(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>> {
        self.query_within(PATIENCE, sql, values).await
    }

    /// The row of a statement that always has one.
    pub async fn one(&self, sql: &str, values: Values<'_>) -> Result<Row> {
        only(self.query(sql, values).await?)
    }

    pub async fn query_within(
        &self,
        patience: Duration,
        sql: &str,
        values: Values<'_>,
    ) -> Result<Vec<Row>> {
        let line = self.least_busy();
        let connecting = line.client.get_or_try_init(|| Box::pin(self.take()));
        // A database that has let us in before may do so again, so callers should keep trying.
        let client = within(connecting).await;
        let client = client.map_err(|error| StoreError::Unreachable(error.to_string()))?;
        let mut rows = pin!(ask(client, sql, values));
        let result = loop {
            let before = line.answers.load(Ordering::Relaxed);
            match timeout(patience, &mut rows).await {
                Ok(result) => break result,
                // It is busy with the calls ahead of this one.
                Err(_) if line.answers.load(Ordering::Relaxed) != before => {}
                Err(_) => break Err(silent()),
            }
        };
        if matches!(result, Err(StoreError::Unreachable(_))) {
            self.hang_up(&line);
        } else {
            line.answers.fetch_add(1, Ordering::Relaxed);
        }
        result
    }

    fn least_busy(&self) -> Arc<Line> {
        let mut lines = self.lines.lock();
        let line = lines.iter_mut().min_by_key(|line| Arc::strong_count(line));
        let line = line.expect("a pool has a line");
        if line.client.get().is_some_and(|client| client.is_closed()) {
            *line = Arc::default();
        }
        Arc::clone(line)
    }

    /// Whatever befell this connection has probably befallen the others that were made with it.
    fn hang_up(&self, failed: &Arc<Line>) {
        let mut lines = self.lines.lock();
        if lines.iter().any(|line| Arc::ptr_eq(line, failed)) {
            lines.fill_with(Arc::default);
        }
    }

    /// A connection of the caller's own, which is closed when it is dropped.
    pub async fn take(&self) -> Result<ClientWrapper> {
        let Server { config, tls, place, .. } = &*self.server;
        let connect = async {
            let (client, connection) = config.connect(tls.clone()).await?;
            // Its error also reaches the calls that are waiting.
            let task = tokio::spawn(async move { drop(connection.await) });
            let client = ClientWrapper::new(client, task);
            self.set_up(&client).await.map(|()| client)
        };
        within(connect).await.map_err(|error| match error {
            StoreError::Unreachable(cause) => {
                StoreError::Unreachable(format!("cannot reach PostgreSQL at {place}: {cause}"))
            }
            error @ (StoreError::Open(_) | StoreError::Full) => error,
            cause => StoreError::Refused(format!("cannot use PostgreSQL at {place}: {cause}")),
        })
    }

    /// The same, for work that reads whole tables, and may keep the database waiting.
    pub async fn take_for_long(&self) -> Result<ClientWrapper> {
        let client = self.take().await?;
        let settings = "RESET enable_seqscan; RESET enable_bitmapscan; RESET plan_cache_mode;
                        SET tcp_user_timeout = 0; SET lock_timeout = 0;
                        SET idle_in_transaction_session_timeout = '1h';
                        SET idle_session_timeout = '1h'";
        within(client.batch_execute(settings)).await?;
        Ok(client)
    }

    async fn set_up(&self, client: &ClientWrapper) -> Result<()> {
        let has = |error: &tokio_postgres::Error, code| error.code() == Some(&code);
        let format = async || client.query_typed_one("SELECT format FROM store", &[]).await;
        client.batch_execute(SETTINGS).await?;
        let found = match format().await {
            Err(error) if has(&error, SqlState::UNDEFINED_TABLE) => {
                match client.batch_execute(SCHEMA).await {
                    // Another replica that started with us was first.
                    Err(error) if has(&error, SqlState::DUPLICATE_SCHEMA) => {}
                    Err(error) if has(&error, SqlState::UNIQUE_VIOLATION) => {}
                    created => created?,
                }
                format().await
            }
            found => found,
        };
        let found = found?.try_get(0)?;
        if found != FORMAT {
            let path = self.server.place.clone().into();
            return Err(OpenError::Newer { path, found, known: FORMAT }.into());
        }
        // After an outage, leases are extended before anything on this connection looks at them.
        if self.server.mode == Mode::Server {
            client.batch_execute("SELECT beat()").await?;
        }
        Ok(())
    }
}

pub async fn query(client: &ClientWrapper, sql: &str, values: Values<'_>) -> Result<Vec<Row>> {
    within(ask(client, sql, values)).await
}

async fn ask(client: &ClientWrapper, sql: &str, values: Values<'_>) -> Result<Vec<Row>> {
    Ok(client.query(&client.prepare_cached(sql).await?, values).await?)
}

pub fn only(mut rows: Vec<Row>) -> Result<Row> {
    rows.pop().ok_or_else(|| StoreError::Damaged("a query that must give a row gave none".into()))
}

async fn within<T, E: Into<StoreError>>(
    work: impl Future<Output = std::result::Result<T, E>>,
) -> Result<T> {
    timeout(PATIENCE, work).await.map_err(|_| silent())?.map_err(Into::into)
}

fn silent() -> StoreError {
    StoreError::Unreachable("the database does not answer".into())
}

/// The library's errors leave their causes out of their text.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        let io = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        // TLS reports a certificate that it does not trust as invalid data.
        let is_lost = io.is_some_and(|cause| cause.kind() != io::ErrorKind::InvalidData);
        let (code, text) = (error.code().map_or("", SqlState::code), describe(&error));
        // The first two characters are the class: connection, rollback, resources, intervention.
        match (code, code.get(..2)) {
            ("53100", _) => Self::Full,
            ("XX001" | "XX002", _) => Self::Damaged(text),
            ("25006" | "25P03" | "55P03", _) | (_, Some("08" | "40" | "53" | "57")) => {
                Self::Unreachable(text)
            }
            _ if is_lost || error.is_closed() => Self::Unreachable(text),
            _ => Self::Failed(Arc::new(io::Error::other(text))),
        }
    }
}
