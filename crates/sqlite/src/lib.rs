//! Opens the SQLite files in the data folder, which several processes may share.
//!
//! A file is private to its owner, syncs every commit, and is refused if its format is unknown.

use std::error::Error;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use threadle_proto::Problem;
use threadle_service::auth::create_private_folder;
use tonic::Code;

/// What one kind of database holds.
pub struct Schema {
    /// Stored as SQLite's `user_version`.
    pub format: i32,
    pub page_size: u32,
    /// Creates the tables.
    pub sql: &'static str,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot open the store at {}: {cause}", path.display())]
    Unopenable { path: PathBuf, cause: String },
    #[error("the store at {} has format {found}, and this version reads up to {known}", path.display())]
    Newer { path: PathBuf, found: i32, known: i32 },
}

impl From<&OpenError> for Problem {
    fn from(error: &OpenError) -> Self {
        let (reason, hint) = match error {
            OpenError::Unopenable { .. } => {
                ("STORE_UNOPENABLE", "choose another data folder with --data")
            }
            OpenError::Newer { .. } => ("STORE_TOO_NEW", "upgrade Threadle"),
        };
        Self::new(Code::FailedPrecondition, reason, error).hint(hint)
    }
}

impl Schema {
    /// Opens the database to write, and creates it and its folder if need be.
    pub fn open(&self, path: &Path) -> Result<Connection, OpenError> {
        match self.open_any_format(path) {
            Ok((connection, found)) if found == self.format => Ok(connection),
            Ok((_, found)) => {
                Err(OpenError::Newer { path: path.into(), found, known: self.format })
            }
            Err(cause) => {
                Err(OpenError::Unopenable { path: path.into(), cause: cause.to_string() })
            }
        }
    }

    fn open_any_format(&self, path: &Path) -> Result<(Connection, i32), Box<dyn Error>> {
        if let Some(folder) = path.parent().filter(|_| !path.exists()) {
            create_private_folder(folder)?;
        }
        // Two processes that both switch a new database to WAL mode would fail, not wait.
        let lock = path.with_extension("lock");
        let setup = File::options().append(true).create(true).mode(0o600).open(lock)?;
        setup.lock()?;
        if !path.exists() {
            File::options().write(true).create_new(true).mode(0o600).open(path)?;
        }
        let connection = connect(path)?;
        let mut found = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if found == 0 {
            let Self { format, page_size, sql } = self;
            connection.execute_batch(&format!(
                "PRAGMA page_size = {page_size}; PRAGMA journal_mode = WAL;
                 BEGIN; {sql} PRAGMA user_version = {format}; COMMIT;"
            ))?;
            found = *format;
        }
        connection
            .execute_batch("PRAGMA cache_size = -2048; PRAGMA journal_size_limit = 67108864;")?;
        Ok((connection, found))
    }
}

/// Another connection to a database that is open.
pub fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(64);
    // A reader's cache is emptied by every commit, so a large one would only hold memory.
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -256",
    )?;
    Ok(connection)
}

/// A number that changes whenever another connection commits.
pub fn data_version(connection: &Connection) -> rusqlite::Result<i64> {
    connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))
}

/// How long to wait before looking at [`data_version`] again, given when it last changed.
pub fn poll_interval(changed_at: Option<Instant>) -> Duration {
    let is_alert = changed_at.is_some_and(|at| at.elapsed() < Duration::from_secs(1));
    Duration::from_millis(if is_alert { 1 } else { 20 })
}

/// Waits for half a minute at least. SQLite's own handler backs off to 100 ms between tries, and
/// would seldom find a gap between a busy server's commits.
fn wait_for_lock(tries: i32) -> bool {
    std::thread::sleep(Duration::from_micros(250));
    tries < 120_000
}
