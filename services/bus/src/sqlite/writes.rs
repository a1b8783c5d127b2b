//! A write transaction, which keeps the counters and each mailbox's row true.

use std::collections::HashMap;

use rusqlite::{Connection, OptionalExtension, Result, params};

use crate::store::{Clearing, Fate, Terms};

pub struct Writes<'a> {
    pub db: &'a Connection,
    last_id: i64,
    /// The rows in use, as they were read and as they are now. They are written at the end.
    mailboxes: HashMap<String, (Row, Row)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Row {
    pub depth: i64,
    pub dead: i64,
    pub taken: i64,
}

impl<'a> Writes<'a> {
    /// One that changes nothing costs no sync.
    pub fn transaction<T>(
        db: &'a Connection,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        db.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let result = Self::run(db, work);
        if !db.is_autocommit() {
            db.execute_batch("ROLLBACK")?;
        }
        result
    }

    fn run<T>(db: &'a Connection, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let last_id =
            db.prepare_cached("SELECT last_id FROM counters")?.query_row([], |row| row.get(0))?;
        let mut writes = Self { db, last_id, mailboxes: HashMap::new() };
        let value = work(&mut writes)?;
        if writes.last_id != last_id {
            writes.execute("UPDATE counters SET last_id = ?", [writes.last_id])?;
        }
        for (name, (_, row)) in writes.mailboxes.iter().filter(|(_, (before, now))| before != now) {
            if row.depth + row.dead == 0 {
                writes.execute("DELETE FROM mailboxes WHERE name = ?", [name])?;
            } else {
                let values = params![name, row.depth, row.dead, row.taken];
                writes.execute("REPLACE INTO mailboxes VALUES (?, ?, ?, ?)", values)?;
            }
        }
        writes.execute("COMMIT", [])?;
        Ok(value)
    }

    /// Returns how many rows changed.
    pub fn execute(&self, sql: &str, values: impl rusqlite::Params) -> Result<i64> {
        Ok(self.db.prepare_cached(sql)?.execute(values)? as i64)
    }

    pub fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn mailbox(&mut self, name: &str) -> Result<&mut Row> {
        if !self.mailboxes.contains_key(name) {
            let mut select = self
                .db
                .prepare_cached("SELECT depth, dead, taken FROM mailboxes WHERE name = ?")?;
            let read = |row: &rusqlite::Row<'_>| {
                Ok(Row { depth: row.get(0)?, dead: row.get(1)?, taken: row.get(2)? })
            };
            let row = select.query_row([name], read).optional()?.unwrap_or_default();
            self.mailboxes.insert(name.to_owned(), (row, row));
        }
        Ok(&mut self.mailboxes.get_mut(name).expect("it was just read").1)
    }

    /// Returns whether the key was free.
    pub fn keep_reply(&mut self, key: &str, body: &[u8], terms: Terms) -> Result<bool> {
        let (now, expires) = (terms.now as i64, (terms.now + terms.window) as i64);
        let sql = "INSERT INTO replies VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (key) DO UPDATE SET id = ?1, expires = ?3, body = ?4 WHERE expires <= ?5";
        let id = self.next_id();
        Ok(self.execute(sql, params![id, key, expires, body, now])? > 0)
    }

    pub fn reply(&self, key: &str, terms: Terms) -> Result<Option<Vec<u8>>> {
        let mut select =
            self.db.prepare_cached("SELECT body FROM replies WHERE key = ? AND expires > ?")?;
        select.query_row(params![key, terms.now as i64], |row| row.get(0)).optional()
    }

    pub fn subscribe(&self, agent: &str, patterns: &[String]) -> Result<()> {
        self.change_subscriptions(
            "INSERT OR IGNORE INTO subscriptions VALUES (?, ?)",
            agent,
            patterns,
        )
    }

    pub fn unsubscribe(&self, agent: &str, patterns: &[String]) -> Result<()> {
        let sql = "DELETE FROM subscriptions WHERE agent = ?1 AND ?2 IN (pattern, '')";
        let all = [String::new()];
        self.change_subscriptions(sql, agent, if patterns.is_empty() { &all } else { patterns })
    }

    fn change_subscriptions(&self, sql: &str, agent: &str, patterns: &[String]) -> Result<()> {
        let changed = patterns.iter().map(|pattern| self.execute(sql, [agent, pattern]));
        if changed.sum::<Result<i64>>()? > 0 {
            self.execute(
                "UPDATE counters SET subscriptions_version = subscriptions_version + 1",
                [],
            )?;
        }
        Ok(())
    }

    pub fn delete_mailboxes(&self, prefix: &str) -> Result<()> {
        let starts = "BETWEEN ?1 AND ?1 || CAST(x'ff' AS TEXT)";
        for rows in ["entries WHERE mailbox", "dead WHERE mailbox", "mailboxes WHERE name"] {
            self.execute(&format!("DELETE FROM {rows} {starts}"), [prefix])?;
        }
        let sql = format!("DELETE FROM subscriptions WHERE agent {starts} AND ?2 = ''");
        self.change_subscriptions(&sql, prefix, &[String::new()])
    }

    pub fn clear_dead_letters(&mut self, clearing: &Clearing) -> Result<(String, u32)> {
        let Clearing { terms, agent, ids, fate, key, mark } = clearing;
        // The record of a call is its count, and then its mark.
        let record = self.reply(key, *terms)?.unwrap_or_default();
        if let Some((count, mark)) = record.split_first_chunk() {
            return Ok((String::from_utf8_lossy(mark).into_owned(), u32::from_be_bytes(*count)));
        }
        let mut count = 0;
        for id in ids {
            if *fate == Fate::Replay {
                let sql = "INSERT INTO entries SELECT ?, mailbox, 0, 0, body FROM dead WHERE id = ? AND mailbox = ?";
                let entry = self.next_id();
                self.mailbox(agent)?.depth += self.execute(sql, params![entry, id.row(), agent])?;
            }
            count += self.execute(
                "DELETE FROM dead WHERE id = ? AND mailbox = ?",
                params![id.row(), agent],
            )?;
        }
        self.mailbox(agent)?.dead -= count;
        self.keep_reply(key, &[&(count as u32).to_be_bytes(), mark.as_bytes()].concat(), *terms)?;
        Ok((mark.clone(), count as u32))
    }
}
