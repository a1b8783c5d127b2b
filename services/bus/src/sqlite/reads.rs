//! The queries that change nothing.

use rusqlite::{Connection, Result, params};
use threadle_proto::pb;
use threadle_sqlite::data_version;

use crate::store::{Dead, EntryId, News, READ_BYTES, Subscriptions};

/// How far we have followed other processes' commits.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    version: Option<i64>,
    last_id: i64,
}

/// `None` if no other process has committed since the cursor.
pub fn news(db: &Connection, cursor: Cursor) -> Result<Option<(Cursor, News)>> {
    let version = Some(data_version(db)?);
    if version == cursor.version {
        return Ok(None);
    }
    let last_id =
        db.prepare_cached("SELECT last_id FROM counters")?.query_row([], |row| row.get(0))?;
    let since = |sql| {
        db.prepare_cached(sql)?
            .query_map([cursor.last_id], |row| row.get(0))?
            .collect::<Result<_>>()
    };
    let mailboxes = match cursor.version {
        Some(_) => since("SELECT DISTINCT mailbox FROM entries NOT INDEXED WHERE id > ?")?,
        // The first look would otherwise read every entry.
        None => since("SELECT name FROM mailboxes WHERE depth > ?")?,
    };
    let news = News { mailboxes, replies: since("SELECT key FROM replies WHERE id > ?")? };
    Ok(Some((Cursor { version, last_id }, news)))
}

pub fn subscriptions(db: &Connection, known: &str) -> Result<Option<Subscriptions>> {
    // The version is read first, so that a change in between is read again next time.
    let sql = "SELECT CAST(subscriptions_version AS TEXT) FROM counters";
    let version: String = db.prepare_cached(sql)?.query_row([], |row| row.get(0))?;
    if version == known {
        return Ok(None);
    }
    let mut select = db.prepare_cached("SELECT agent, pattern FROM subscriptions")?;
    let patterns = select.query_map([], |row| row.try_into())?.collect::<Result<_>>()?;
    Ok(Some(Subscriptions { version, patterns }))
}

pub fn mailboxes(db: &Connection, after: &str, limit: usize) -> Result<Vec<pb::Mailbox>> {
    let mut select = db.prepare_cached(
        "SELECT name, depth, (SELECT count(*) FROM entries WHERE mailbox = name AND id <= taken), dead
         FROM mailboxes WHERE name > ? ORDER BY name LIMIT ?",
    )?;
    let mailboxes = select.query_map(params![after, limit as i64], |row| {
        let (agent, depth, pending, dead_letters) = row.try_into()?;
        Ok(pb::Mailbox { agent, depth, pending, dead_letters })
    })?;
    mailboxes.collect()
}

pub fn dead_letters(
    db: &Connection,
    agent: &str,
    after: EntryId,
    limit: usize,
) -> Result<Vec<Dead>> {
    let sql = "SELECT id, attempts, reason, died_at, body FROM dead WHERE mailbox = ? AND id > ? ORDER BY id";
    let mut select = db.prepare_cached(sql)?;
    let (mut rows, mut found, mut bytes) =
        (select.query(params![agent, after.row()])?, Vec::new(), 0);
    while found.len() < limit
        && bytes < READ_BYTES
        && let Some(row) = rows.next()?
    {
        let (id, attempts, reason, died_at, body): (i64, u32, String, i64, Vec<u8>) =
            row.try_into()?;
        bytes += body.len();
        found.push(Dead {
            id: EntryId::of_row(id),
            body,
            attempts,
            reason,
            died_at: died_at as u64,
        });
    }
    Ok(found)
}
