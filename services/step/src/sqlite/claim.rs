//! Finds the refs that can be claimed, at a cost that does not grow with those that cannot.

use rusqlite::{Connection, params};
use threadle_proto::pb;
use threadle_record::Millis;

use super::owners::Owners;
use super::refs;
use crate::store::{Backlog, Result, clamped};

/// The refs that are due and that no live owner holds, up to the request's limit.
pub fn claimable(
    db: &Connection,
    owners: &Owners,
    request: &pb::ClaimRequest,
    now: Millis,
) -> Result<Vec<pb::Ref>> {
    let mut found = Vec::new();
    for queue in &request.queues {
        let absent = holders(db, queue)?
            .into_iter()
            .filter(|owner| *owner != request.owner && !owners.is_alive(owner));
        for owner in absent.chain([String::new()]) {
            let room = request.limit.saturating_sub(found.len() as u32);
            let from = "refs WHERE queue = ? AND owner = ? AND due_at <= ? ORDER BY due_at LIMIT ?";
            found.extend(refs::select(
                db,
                owners,
                from,
                params![queue, owner, clamped(now), room],
            )?);
        }
    }
    Ok(found)
}

/// Skips through the index from each owner to the next.
fn holders(db: &Connection, queue: &str) -> Result<Vec<String>> {
    let mut query =
        db.prepare_cached("SELECT min(owner) FROM refs WHERE queue = ? AND owner > ?")?;
    let mut owners: Vec<String> = Vec::new();
    while let Some(owner) =
        query.query_row([queue, owners.last().map_or("", String::as_str)], |row| row.get(0))?
    {
        owners.push(owner);
    }
    Ok(owners)
}

pub fn take(db: &Connection, found: &mut pb::Ref, owner: &str) -> Result<()> {
    db.prepare_cached(
        "UPDATE refs SET owner = ?, version = version + 1, request = 0 WHERE id = ?",
    )?
    .execute(params![owner, clamped(found.position)])?;
    found.state.get_or_insert_default().version += 1;
    found.placement.get_or_insert_default().owner = owner.to_owned();
    found.held = true;
    Ok(())
}

pub fn held(db: &Connection, owners: &Owners, request: &pb::ClaimRequest) -> Result<Vec<pb::Ref>> {
    let mut found = Vec::new();
    for queue in &request.queues {
        found.extend(refs::select(
            db,
            owners,
            "refs WHERE queue = ? AND owner = ?",
            [queue, &request.owner],
        )?);
    }
    Ok(found)
}

pub fn next_due(db: &Connection, queues: &[String]) -> Result<Option<Millis>> {
    let mut query =
        db.prepare_cached("SELECT min(due_at) FROM refs WHERE queue = ? AND owner = ''")?;
    let times =
        queues.iter().map(|queue| query.query_row([queue], |row| row.get::<_, Option<i64>>(0)));
    Ok(times
        .collect::<rusqlite::Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .min()
        .map(i64::cast_unsigned))
}

pub fn backlog(db: &Connection, now: Millis) -> Result<Vec<Backlog>> {
    let mut query = db.prepare_cached(
        "SELECT queue, count(*) FROM refs
         WHERE queue IS NOT NULL AND owner = '' AND due_at <= ? GROUP BY queue",
    )?;
    let rows = query.query_map([clamped(now)], |row| {
        Ok(Backlog { queue: row.get(0)?, due: row.get::<_, i64>(1)?.cast_unsigned() })
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}
