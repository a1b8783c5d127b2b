//! The ids of recent messages, in generations that are forgotten whole.

use rusqlite::{CachedStatement, Connection, Result, params};
use uuid::Uuid;

use crate::store::Terms;

pub struct Seen<'a> {
    db: &'a Connection,
    previous: i64,
    current: i64,
    /// Most ids grow with time, and one past this needs no look in the previous generation.
    greatest_before: Option<[u8; 16]>,
    insert: CachedStatement<'a>,
}

impl<'a> Seen<'a> {
    pub fn new(db: &'a Connection, terms: Terms) -> Result<Self> {
        let (previous, current) = terms.generations();
        let (previous, current) = (previous as i64, current as i64);
        let mut greatest = db.prepare_cached("SELECT max(id) FROM seen WHERE generation = ?")?;
        let greatest_before = greatest.query_row([previous], |row| row.get(0))?;
        let insert = db.prepare_cached("INSERT OR IGNORE INTO seen VALUES (?, ?)")?;
        Ok(Self { db, previous, current, greatest_before, insert })
    }

    /// Returns whether the id is new.
    pub fn add(&mut self, id: &Uuid) -> Result<bool> {
        let (id, sql) = (id.as_bytes(), "SELECT 1 FROM seen WHERE generation = ? AND id = ?");
        let was_seen = Some(*id) <= self.greatest_before
            && self.db.prepare_cached(sql)?.exists(params![self.previous, id])?;
        Ok(!was_seen && self.insert.execute(params![self.current, id])? > 0)
    }

    pub fn forget(&self, id: &Uuid) -> Result<()> {
        let mut delete =
            self.db.prepare_cached("DELETE FROM seen WHERE generation = ? AND id = ?")?;
        delete.execute(params![self.current, id.as_bytes()]).map(drop)
    }

    /// Deletes up to `rows` ids of the oldest generation, if that has expired.
    pub fn sweep(&self, rows: usize) -> Result<()> {
        let mut oldest = self.db.prepare_cached("SELECT min(generation) FROM seen")?;
        let oldest: Option<i64> = oldest.query_row([], |row| row.get(0))?;
        let Some(expired) = oldest.filter(|&oldest| oldest < self.previous) else { return Ok(()) };
        let mut delete = self.db.prepare_cached(
            "DELETE FROM seen WHERE generation = ?1 AND id <=
             (SELECT max(id) FROM (SELECT id FROM seen WHERE generation = ?1 ORDER BY id LIMIT ?2))",
        )?;
        delete.execute([expired, rows as i64]).map(drop)
    }
}
