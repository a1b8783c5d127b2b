//! Adds a backup's records to a store, with ordinary commits, so the store can be in use.
//!
//! A ref is written together with its logs, and only if the store lacks it. So nothing is lost,
//! and a restore that was interrupted is finished by running it again.

use std::mem::take;

use futures::future::try_join_all;
use threadle_plan::record::Plan;
use threadle_proto::pb;
use threadle_record::chat::Chat;
use threadle_record::thread::Thread;

use super::count;
use super::format::{Chunks, Reader, Record, SavedRef, fault};
use crate::StoreError;
use crate::store::{Result, Store};

/// Stands for whoever held a ref when it was backed up. Nobody attends under this name.
const DEAD_OWNER: &str = "restored";
/// The refs of one commit, which are looked up together.
const REFS_AT_ONCE: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Restoring {
    /// Find every fault and conflict that writing would, but for missing links.
    Check,
    Write,
}

/// A ref that is to be created, with its logs.
type NewRef = (pb::RefWrite, Vec<pb::Append>);

pub async fn restore(
    store: &dyn Store,
    file: Chunks<'_>,
    mode: Restoring,
) -> Result<pb::RestoreStoreResponse> {
    let mut reader = Reader::open(file).await?;
    // Objects come long before the refs that reach them, and would be collected meanwhile.
    let _collector = store.collector().await?;
    let (mut totals, mut present_refs) = (pb::BackupTotals::default(), 0);
    let (mut refs, mut is_over) = (Vec::<NewRef>::new(), false);
    while !is_over {
        let mut objects = Vec::new();
        for record in reader.block().await? {
            count(&mut totals, &record);
            match record {
                Record::Object(object) => objects.push(object.0),
                Record::Ref(saved) => refs.push((creation(saved), Vec::new())),
                Record::Entry(entry) => {
                    let (write, appends) =
                        refs.last_mut().ok_or_else(|| fault("a log entry has no ref"))?;
                    let log = if entry.is_mail { pb::Log::Inbox } else { pb::Log::Events };
                    let (name, value) = (write.name.clone(), entry.value.0);
                    appends.push(pb::Append { name, log: log.into(), value });
                }
                Record::End => is_over = true,
            }
        }
        if mode == Restoring::Write && !objects.is_empty() {
            store
                .commit(pb::CommitRequest { objects, ..Default::default() })
                .await
                .map_err(blame)?;
        }
        // The last ref's logs may go on in the next block.
        let unfinished = if is_over { None } else { refs.pop() };
        for group in take(&mut refs).chunks(REFS_AT_ONCE) {
            present_refs += add(store, group, mode).await?;
        }
        refs.extend(unfinished);
    }
    reader.finish().await?;
    Ok(pb::RestoreStoreResponse { totals: Some(totals), present_refs })
}

fn creation(saved: SavedRef) -> pb::RefWrite {
    let SavedRef { name, value, labels, was_held, queue, due_at } = saved;
    let owner = if was_held { DEAD_OWNER.to_owned() } else { String::new() };
    // Out of its queue a run is idle, as when its command has died, until somebody resumes it.
    let is_run = name.starts_with(Thread::REF_PREFIX) || name.starts_with(Plan::REF_PREFIX);
    let placement = (!is_run).then_some(pb::Placement { owner, queue, due_at });
    pb::RefWrite {
        name,
        version: 0,
        value: value.0,
        placement,
        labels: Some(pb::Labels { labels }),
    }
}

/// Creates those that the store lacks, and returns how many it had.
async fn add(store: &dyn Store, refs: &[NewRef], mode: Restoring) -> Result<u64> {
    loop {
        let lookups = refs.iter().map(|(write, _)| store.get_ref(write.name.clone()));
        let mut request = pb::CommitRequest::default();
        for ((write, appends), found) in refs.iter().zip(try_join_all(lookups).await?) {
            match found {
                Some(found) if found.value != write.value => check_may_differ(&found.name)?,
                Some(_) => {}
                None => {
                    request.refs.push(write.clone());
                    request.appends.extend_from_slice(appends);
                }
            }
        }
        let present = (refs.len() - request.refs.len()) as u64;
        if mode == Restoring::Check || request.refs.is_empty() {
            return Ok(present);
        }
        match store.commit(request).await {
            Err(StoreError::Conflict(_)) => {}
            committed => return committed.map(|_| present).map_err(blame),
        }
    }
}

/// Many other refs belong to each of these, and those of two states must not be mixed.
fn check_may_differ(name: &str) -> Result<()> {
    let kinds =
        [("thread", Thread::REF_PREFIX), ("session", Chat::REF_PREFIX), ("plan", Plan::REF_PREFIX)];
    match kinds.iter().find_map(|(noun, prefix)| Some((noun, name.strip_prefix(prefix)?))) {
        Some((noun, id)) => Err(StoreError::Diverged(format!("{noun} {id}"))),
        None => Ok(()),
    }
}

fn blame(error: StoreError) -> StoreError {
    match error {
        StoreError::LinkMissing(_) | StoreError::Invalid(_) => fault(error),
        other => other,
    }
}
