//! Reads objects, refs and logs. Each read is one statement, and so sees one moment.

use threadle_proto::pb;
use threadle_record::{IdPrefix, ObjectId};
use threadle_service::heavy;
use tokio_postgres::Row;

use super::pool::{Pool, Values};
use super::row::{bytes, number, object_id, text};
use crate::packed::unpack;
use crate::store::{Backlog, PAGE_BYTES, PAGE_ITEMS, Result, clamped, page_size};

pub async fn record(pool: &Pool, id: ObjectId) -> Result<Option<Vec<u8>>> {
    let rows = pool.query("SELECT data FROM objects WHERE id = $1", &[&&id.0[..]]).await?;
    let data = rows.first().map(|row| row.try_get::<_, &[u8]>(0)).transpose()?;
    data.map(|data| heavy(data.len(), || unpack(id, data))).transpose()
}

pub async fn find(pool: &Pool, prefix: &IdPrefix, only_steps: bool) -> Result<Vec<ObjectId>> {
    let keys = prefix.keys();
    let (first, last) =
        (keys.start().to_be_bytes(), [keys.end().to_be_bytes(), [0xff; 8]].concat());
    // A key tells twelve symbols. Only with more can an object in the range fail to match.
    let limit: i64 = if prefix.as_str().len() > 12 { PAGE_ITEMS.into() } else { 2 };
    let sql = "SELECT id FROM objects WHERE id >= $1 AND id < $2::bytea || $2 || $2
               AND is_step >= $3 LIMIT $4";
    let rows = pool.query(sql, &[&&first[..], &last, &only_steps, &limit]).await?;
    let ids = rows.iter().map(|row| object_id(row.try_get(0)?));
    ids.filter(|id| id.as_ref().map_or(true, |id| prefix.matches(id))).take(2).collect()
}

pub async fn get(pool: &Pool, name: &str) -> Result<Option<pb::Ref>> {
    Ok(refs(pool, "refs WHERE name = $1", &[&name.as_bytes()]).await?.pop())
}

pub async fn list(pool: &Pool, request: &pb::ListRefsRequest) -> Result<Vec<pb::Ref>> {
    let (limit, labels) = (i64::from(page_size(request)), bytes(&request.labels));
    let Some((first, others)) = labels.split_first() else {
        // No UTF-8 text sorts between a prefix's names and the prefix followed by byte 255.
        let from = r"refs WHERE name >= greatest($1::bytea, $2::bytea) AND name <> $2
                     AND name < $1 || '\xff'::bytea ORDER BY name LIMIT $3";
        let (prefix, after) = (request.prefix.as_bytes(), request.after_name.as_bytes());
        return refs(pool, from, &[&prefix, &after, &limit]).await;
    };
    let before =
        if request.before_position == 0 { i64::MAX } else { clamped(request.before_position) };
    let from = "refs WHERE id = ANY (ARRAY(
                    SELECT ref FROM labels AS first WHERE label = $1 AND ref < $2 AND NOT EXISTS (
                        SELECT FROM unnest($3::bytea[]) AS other WHERE (
                            SELECT true FROM labels WHERE label = other AND ref = first.ref
                        ) IS NULL
                    ) ORDER BY ref DESC LIMIT $4
                )) ORDER BY id DESC";
    refs(pool, from, &[first, &before, &others, &limit]).await
}

/// The refs of `SELECT … FROM {from}`.
pub async fn refs(pool: &Pool, from: &str, values: Values<'_>) -> Result<Vec<pb::Ref>> {
    let sql = format!(
        "SELECT name, value, version, events, inbox, owner, queue, due_at, id,
         owner <> '' AND is_alive(owner) FROM {from}"
    );
    let read = |row: &Row| {
        Ok(pb::Ref {
            name: text(row.try_get(0)?),
            value: row.try_get(1)?,
            state: Some(pb::RefState {
                version: number(row, 2)?,
                events: number(row, 3)?,
                inbox: number(row, 4)?,
            }),
            placement: Some(placement(row, 5)?),
            position: number(row, 8)?,
            held: row.try_get(9)?,
        })
    };
    pool.query(&sql, values).await?.iter().map(read).collect()
}

pub async fn backlog(pool: &Pool) -> Result<Vec<Backlog>> {
    let sql = "SELECT queue, count(*) FROM refs
               WHERE queue <> '' AND owner = '' AND due_at <= now_millis() GROUP BY queue";
    let read = |row: &Row| Ok(Backlog { queue: text(row.try_get(0)?), due: number(row, 1)? });
    pool.query(sql, &[]).await?.iter().map(read).collect()
}

/// Reads the columns `owner, queue, due_at`.
pub fn placement(row: &Row, first: usize) -> Result<pb::Placement> {
    let (owner, queue) = (text(row.try_get(first)?), text(row.try_get(first + 1)?));
    Ok(pb::Placement { owner, queue, due_at: number(row, first + 2)? })
}

pub async fn log(pool: &Pool, name: &str, log: pb::Log, after: u64) -> Result<Vec<pb::LogEntry>> {
    let values = [&name.as_bytes() as _, &(log as i32) as _, &clamped(after) as _];
    entries(&pool.query(&page("$2::integer", "$3::bigint"), &values).await?)
}

pub async fn tail(
    pool: &Pool,
    name: &str,
    event: u64,
    draft: u64,
) -> Result<Option<pb::WatchLogResponse>> {
    let sql = page(
        "CASE WHEN events > $2 THEN 1 ELSE 3 END",
        "CASE WHEN events > $2 THEN $2 ELSE $3::bigint END",
    );
    let rows = pool.query(&sql, &[&name.as_bytes(), &clamped(event), &clamped(draft)]).await?;
    let Some(first) = rows.first() else { return Ok(None) };
    let (mut events, mut drafts) = (entries(&rows)?, Vec::new());
    if first.try_get::<_, i32>(2)? == pb::Log::Drafts as i32 {
        std::mem::swap(&mut events, &mut drafts);
    }
    Ok(Some(pb::WatchLogResponse { events, drafts }))
}

/// Selects a page of a log of the ref `$1`. If there is the ref and no entry, one row has nulls.
fn page(log: &str, after: &str) -> String {
    format!(
        "SELECT number, page.value, {log} FROM refs LEFT JOIN LATERAL (
            SELECT number, value, sum(length(value)) OVER (ORDER BY number) - length(value) AS start
            FROM entries WHERE ref = refs.id AND log = {log} AND number > {after}
            ORDER BY number LIMIT {PAGE_ITEMS}
        ) AS page ON start < {PAGE_BYTES} WHERE name = $1 ORDER BY number"
    )
}

fn entries(rows: &[Row]) -> Result<Vec<pb::LogEntry>> {
    let mut entries = Vec::new();
    for row in rows {
        if let Some(value) = row.try_get(1)? {
            entries.push(pb::LogEntry { number: number(row, 0)?, value });
        }
    }
    Ok(entries)
}
