//! Tells which token served a step, from the records of workers' connections.

use std::collections::HashMap;

use threadle_proto::{Problem, pb};
use threadle_record::access::Change;
use threadle_record::{Millis, Step};
use threadle_service::changes::{WORKER_CONNECTED, WORKER_LEFT};
use threadle_service::ledger::decode;
use threadle_service::problems;
use tonic::Code;

use super::Access;
use crate::stored::Stored;

/// The records of each connection that was open for the step's agent while the step was awaited.
/// There are none if `id` is no step's.
pub async fn behind_step(access: &Access, id: &str) -> Result<Vec<Change>, Problem> {
    let request = pb::GetStepRequest { step_id: id.to_owned() };
    let id = match access.steps.clone().get_step(request).await {
        Err(status) if status.code() == Code::NotFound => return Ok(Vec::new()),
        found => found?.into_inner().step.unwrap_or_default().id,
    };
    let step = access.ledger.step(id.parse().map_err(problems::internal)?).await?;
    let since = awaited_since(access, &step).await?;

    let (mut changes, mut open) = (Vec::new(), HashMap::new());
    for found in access.ledger.list_labelled(Change::label(&step.agent)).await?.iter().rev() {
        let change: Change = decode(&found.value)?;
        let Some((connection, agents)) = change.subjects.split_last() else { continue };
        if agents.contains(&step.agent) {
            let (from, until) = open.entry(connection.clone()).or_insert((0, Millis::MAX));
            match &*change.method {
                WORKER_CONNECTED => *from = change.at,
                WORKER_LEFT => *until = change.at,
                _ => continue,
            }
            changes.push((connection.clone(), change));
        }
    }
    open.retain(|_, (from, until)| *from <= step.completed_at && *until >= since);
    let served = changes.into_iter().rev().filter(|(connection, _)| open.contains_key(connection));
    Ok(served.map(|(_, change)| change).collect())
}

/// A step's own duration leaves out a turn that waited in a queue, whose worker may have gone since.
async fn awaited_since(access: &Access, step: &Step) -> Result<Millis, Problem> {
    if let Some(earlier) = step.revises.or(step.previous) {
        return Ok(access.ledger.step(earlier).await?.completed_at);
    }
    match Stored::load(&access.ledger, step.thread).await {
        Err(problem) if problem.code == Code::NotFound => Ok(0),
        stored => Ok(stored?.thread.created_at),
    }
}
