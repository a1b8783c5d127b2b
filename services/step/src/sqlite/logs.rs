//! Log entries, which are also how one process learns what another has changed.

use rusqlite::{Connection, params};
use threadle_proto::pb;
use threadle_service::now;

use super::refs::{Row, number};
use crate::feed::Change;
use crate::store::{PAGE_BYTES, PAGE_ITEMS, Result, clamped};

/// The `ref` of the rows that deleted refs leave behind.
pub const DELETED: i64 = 0;
/// Long enough for every other process to have seen the row, unless it is frozen.
const DELETION_KEPT_MILLIS: u64 = 3_600_000;

/// Adds an entry and counts it in `row`, which the caller stores.
pub fn append(db: &Connection, row: &mut Row, log: pb::Log, value: &[u8]) -> Result<()> {
    let count = match log {
        pb::Log::Events | pb::Log::Unspecified => &mut row.events,
        pb::Log::Inbox => &mut row.inbox,
        pb::Log::Drafts => &mut row.drafts,
    };
    *count += 1;
    insert(db, row.id, log, *count, value)?;
    if log == pb::Log::Events && std::mem::take(&mut row.drafts) > 0 {
        db.prepare_cached("DELETE FROM entries WHERE ref = ? AND log = ?")?
            .execute(params![row.id, pb::Log::Drafts as i32])?;
    }
    Ok(())
}

fn insert(db: &Connection, id: i64, log: pb::Log, number: u64, value: &[u8]) -> Result<()> {
    db.prepare_cached("INSERT INTO entries (ref, log, number, value) VALUES (?, ?, ?, ?)")?
        .execute(params![id, log as i32, clamped(number), value])?;
    Ok(())
}

pub fn delete(db: &Connection, id: i64, name: &str) -> Result<()> {
    let now = now();
    insert(db, DELETED, pb::Log::Unspecified, now, name.as_bytes())?;
    db.prepare_cached("DELETE FROM entries WHERE ref = ?")?.execute([id])?;
    db.prepare_cached("DELETE FROM entries WHERE ref = ? AND log = 0 AND number < ?")?
        .execute([DELETED, clamped(now.saturating_sub(DELETION_KEPT_MILLIS))])?;
    Ok(())
}

pub fn page(db: &Connection, id: i64, log: pb::Log, after: u64) -> Result<Vec<pb::LogEntry>> {
    let mut query = db.prepare_cached(
        "SELECT number, value FROM entries WHERE ref = ? AND log = ? AND number > ? ORDER BY number LIMIT ?",
    )?;
    let mut rows = query.query(params![id, log as i32, clamped(after), PAGE_ITEMS])?;
    let (mut entries, mut bytes) = (Vec::new(), 0);
    while bytes < PAGE_BYTES
        && let Some(row) = rows.next()?
    {
        bytes += entries
            .push_mut(pb::LogEntry { number: number(row, 0)?, value: row.get(1)? })
            .value
            .len();
    }
    Ok(entries)
}

pub fn last_id(db: &Connection) -> Result<i64> {
    Ok(db
        .prepare_cached("SELECT coalesce(max(id), 0) FROM entries")?
        .query_row([], |row| row.get(0))?)
}

/// What the entries after `last_id` tell of, which moves past them.
pub fn changes_since(db: &Connection, last_id: &mut i64) -> Result<Vec<Change>> {
    let mut query = db.prepare_cached(
        "SELECT entries.id, log, coalesce(name, CAST(entries.value AS TEXT))
         FROM entries LEFT JOIN refs ON refs.id = ref WHERE entries.id > ? ORDER BY entries.id",
    )?;
    let changes = query.query_map([*last_id], |row| {
        *last_id = row.get(0)?;
        let name = row.get(2)?;
        Ok(match pb::Log::try_from(row.get::<_, i32>(1)?).unwrap_or_default() {
            pb::Log::Unspecified => Change::Deleted(name),
            pb::Log::Inbox => Change::Mailed(name),
            pb::Log::Events | pb::Log::Drafts => Change::Logged(name),
        })
    })?;
    Ok(changes.collect::<rusqlite::Result<_>>()?)
}
