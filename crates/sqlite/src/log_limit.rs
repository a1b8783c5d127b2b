//! Keeps the write-ahead log from growing without end.
//!
//! SQLite starts the log again only at a moment when nobody is reading it, and never waits for one.
//! On a server whose reads overlap, that moment may not come.

use std::time::Duration;

use rusqlite::Connection;

use crate::wait_for_lock;

/// Longer than an ordinary read. Writers wait for as long.
const WAIT: Duration = Duration::from_millis(500);

pub struct LogLimit {
    bytes: u64,
    /// It doubles while a long read, such as a backup, outlasts the wait.
    next_try: u64,
}

impl LogLimit {
    pub fn new(bytes: u64) -> Self {
        Self { bytes, next_try: bytes }
    }

    /// Empties a log that is over the limit. Call it between transactions.
    pub fn enforce(&mut self, db: &mut Connection) -> rusqlite::Result<()> {
        let size = size_of_log(db);
        if size <= self.bytes {
            self.next_try = self.bytes;
        } else if size > self.next_try {
            self.next_try = 2 * size;
            db.busy_timeout(WAIT)?;
            let tried = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
            return db.busy_handler(Some(wait_for_lock)).and(tried);
        }
        Ok(())
    }
}

fn size_of_log(db: &Connection) -> u64 {
    let log = format!("{}-wal", db.path().unwrap_or_default());
    std::fs::metadata(log).map_or(0, |file| file.len())
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{TryRecvError, channel};

    use super::*;
    use crate::connect;

    #[test]
    fn the_log_is_emptied_even_though_somebody_is_always_reading() {
        let folder = tempfile::tempdir().unwrap();
        let [mut db, mut reader, mut next] =
            [(); 3].map(|()| connect(&folder.path().join("db")).unwrap());
        db.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)").unwrap();
        let (running, stopped) = channel::<()>();
        let read = |db: &Connection| {
            db.execute_batch("BEGIN").unwrap();
            db.query_row("SELECT count(*) FROM notes", [], |_| Ok(())).unwrap();
        };
        read(&reader);
        let reading = std::thread::spawn(move || {
            while stopped.try_recv() == Err(TryRecvError::Empty) {
                read(&next);
                reader.execute_batch("COMMIT").unwrap();
                std::mem::swap(&mut reader, &mut next);
                std::thread::sleep(Duration::from_millis(10));
            }
        });

        let mut limit = LogLimit::new(1 << 20);
        while size_of_log(&db) > 0 {
            assert!(size_of_log(&db) < 256 << 20);
            db.execute_batch("INSERT INTO notes VALUES (zeroblob(500000))").unwrap();
            limit.enforce(&mut db).unwrap();
        }
        drop(running);
        reading.join().unwrap();
    }
}
