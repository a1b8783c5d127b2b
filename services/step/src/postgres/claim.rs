//! Calls `claim` and `recover` in claims.sql.

use threadle_proto::pb;
use threadle_service::now;

use super::pool::Pool;
use super::{reads, row};
use crate::store::{Claimed, Result, clamped};

/// The refs are read by a second statement. Were they the first one's result, a replica that
/// stopped reading it would keep them locked.
pub async fn claim(pool: &Pool, request: &pb::ClaimRequest) -> Result<Claimed> {
    let (owner, queues) = (request.owner.as_bytes(), row::bytes(&request.queues));
    let sequence = clamped(request.sequence);
    if request.recover {
        pool.query("SELECT recover($1, $2, $3)", &[&owner, &queues, &sequence]).await?;
        let held = "refs WHERE queue = ANY ($1) AND queue <> '' AND owner = $2";
        let refs = reads::refs(pool, held, &[&queues, &owner]).await?;
        return Ok(Claimed { refs, next_due: Some(0) });
    }
    let sql = "SELECT taken, next_due - now_millis() FROM claim($1, $2, $3, $4)";
    let limit = i32::try_from(request.limit).unwrap_or(i32::MAX);
    let row = pool.one(sql, &[&owner, &queues, &limit, &sequence]).await?;
    let (taken, wait): (Vec<i64>, Option<i64>) = (row.try_get(0)?, row.try_get(1)?);
    let refs = if taken.is_empty() {
        Vec::new()
    } else {
        let ours = "refs WHERE id = ANY ($1) AND owner = $2 ORDER BY due_at";
        reads::refs(pool, ours, &[&taken, &owner]).await?
    };
    // On our own clock, which need not agree with the database's.
    Ok(Claimed { refs, next_due: wait.map(|wait| now().saturating_add_signed(wait)) })
}
