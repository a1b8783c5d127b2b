//! Turns commits into the arguments of `commit` in commit.sql, and its result into theirs.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use threadle_proto::pb::{self, Log};
use tokio_postgres::Row;

use super::pool::{PATIENCE, Pool, only};
use super::row::{Composite, bytes, hashes, object_id, text};
use super::watcher::{Herald, News};
use crate::StoreError;
use crate::prepared::Prepared;
use crate::store::{Result, clamped};

/// An index holds no row of more than about 2,700 bytes.
const MAX_KEY_BYTES: usize = 2000;

pub type Outcome = Result<Vec<pb::RefState>>;

/// What one commit does to one ref.
#[derive(Default)]
struct Touch<'a> {
    name: &'a str,
    version: Option<u64>,
    write: Option<&'a pb::RefWrite>,
    events: Vec<&'a [u8]>,
    inbox: Vec<&'a [u8]>,
    drafts: Vec<&'a [u8]>,
}

/// Refuses a commit that the database would, which would take its whole batch with it.
pub fn check_keys(request: &pb::CommitRequest) -> Result<()> {
    let labels = request.refs.iter().flat_map(|it| &it.labels).flat_map(|it| &it.labels);
    let placements = request.refs.iter().flat_map(|write| &write.placement);
    let placed = placements.map(|it| it.queue.len() + it.owner.len());
    let sizes = names(request).chain(labels).map(String::len).chain(placed);
    if sizes.max().unwrap_or(0) > MAX_KEY_BYTES {
        let limit = format!("a name or a label may have at most {MAX_KEY_BYTES} bytes");
        return Err(StoreError::Invalid(limit));
    }
    Ok(())
}

/// About how many microseconds a slow database might take over it.
pub fn weight(commit: &Prepared) -> usize {
    let request = &commit.request;
    let objects = commit.objects.iter().map(|object| &object.data);
    let values = request.refs.iter().map(|it| &it.value);
    let entries = request.appends.iter().map(|it| &it.value);
    let records = objects.chain(values).chain(entries);
    records.map(|record| record.len() + 1000).sum::<usize>() + request.deletes.len() * 1000
}

fn names(request: &pb::CommitRequest) -> impl Iterator<Item = &String> {
    (request.refs.iter().map(|it| &it.name))
        .chain(request.checks.iter().map(|it| &it.name))
        .chain(request.appends.iter().map(|it| &it.name))
        .chain(&request.deletes)
}

pub async fn commit(pool: &Pool, herald: &Herald, batch: &[Prepared]) -> Result<Vec<Outcome>> {
    let requests: Vec<_> = batch.iter().map(request).collect();
    // In the order of the writes, which gives new refs their positions.
    let mut seen = HashSet::new();
    let names = batch.iter().flat_map(|commit| names(&commit.request));
    let names: Vec<_> = names.filter(|name| seen.insert(*name)).map(String::as_bytes).collect();
    let mut links: Vec<_> = batch.iter().flat_map(|commit| commit.links.iter().copied()).collect();
    links.sort_unstable();
    links.dedup();
    let (is_durable, news) = (batch.iter().any(Prepared::needs_sync), News::of(batch));
    let patience = PATIENCE + Duration::from_micros(batch.iter().map(weight).sum::<usize>() as u64);

    let sql = "SELECT * FROM commit($1, $2, $3, $4, $5, $6)";
    let (links, origin, encoded) = (hashes(&links), herald.origin(), news.encode());
    let values =
        [&requests as _, &names as _, &links as _, &is_durable as _, &origin as _, &encoded as _];
    let row = pool.query_within(patience, sql, &values).await.inspect_err(|_| herald.doubt())?;
    let row = only(row)?;
    herald.publish(news, row.try_get(3)?);
    outcomes(&row, batch)
}

fn outcomes(row: &Row, batch: &[Prepared]) -> Result<Vec<Outcome>> {
    type Faults<'a> = Vec<Option<&'a [u8]>>;
    let (conflicts, missing): (Faults<'_>, Faults<'_>) = (row.try_get(0)?, row.try_get(1)?);
    let states: Vec<i64> = row.try_get(2)?;
    let mut states = states.as_chunks::<3>().0.iter().map(|state| {
        let [version, events, inbox] = state.map(i64::cast_unsigned);
        pb::RefState { version, events, inbox }
    });
    let outcome = |(commit, faults): (&Prepared, _)| match faults {
        (Some(name), _) => Err(StoreError::Conflict(text(name))),
        (None, Some(link)) => Err(StoreError::LinkMissing(object_id(link)?)),
        (None, None) => Ok(states.by_ref().take(commit.request.refs.len()).collect()),
    };
    Ok(batch.iter().zip(conflicts.into_iter().zip(missing)).map(outcome).collect())
}

fn request(commit: &Prepared) -> Composite<'_, 5> {
    let objects = commit.objects.iter().map(|object| {
        Composite([Box::new(&object.id.0[..]), Box::new(object.is_step), Box::new(&object.data)])
    });
    // Drafts are never sent again, and objects alone can be stored twice.
    let can_repeat = commit.needs_sync() && names(&commit.request).next().is_some();
    Composite([
        Box::new(if can_repeat { commit.request.request_id.cast_signed() } else { 0 }),
        Box::new(hashes(&commit.links)),
        Box::new(objects.collect::<Vec<_>>()),
        Box::new(touches(&commit.request).into_iter().map(Touch::fields).collect::<Vec<_>>()),
        Box::new(bytes(&commit.request.deletes)),
    ])
}

fn touches(request: &pb::CommitRequest) -> Vec<Touch<'_>> {
    let touch = |name, version, write| Touch { name, version, write, ..Touch::default() };
    let writes = request.refs.iter().map(|it| touch(&*it.name, Some(it.version), Some(it)));
    let checks = request.checks.iter().map(|it| touch(&*it.name, Some(it.version), None));
    let mut touches: Vec<_> = writes.chain(checks).collect();
    let mut places: HashMap<_, _> = request.refs.iter().map(|it| &it.name).zip(0..).collect();
    for append in &request.appends {
        let place = *places.entry(&append.name).or_insert_with(|| {
            touches.push(touch(&append.name, None, None));
            touches.len() - 1
        });
        let touch = &mut touches[place];
        match append.log() {
            Log::Events | Log::Unspecified => {
                touch.drafts.clear();
                touch.events.push(&append.value);
            }
            Log::Inbox => touch.inbox.push(&append.value),
            Log::Drafts => touch.drafts.push(&append.value),
        }
    }
    touches
}

impl<'a> Touch<'a> {
    fn fields(self) -> Composite<'a, 10> {
        let placement = self.write.and_then(|write| write.placement.as_ref());
        let labels = self.write.and_then(|write| write.labels.as_ref());
        Composite([
            Box::new(self.name.as_bytes()),
            Box::new(self.version.map(u64::cast_signed)),
            Box::new(self.write.map(|write| &write.value)),
            Box::new(placement.map(|it| it.owner.as_bytes())),
            Box::new(placement.map(|it| it.queue.as_bytes())),
            Box::new(placement.map(|it| clamped(it.due_at))),
            Box::new(labels.map(|it| bytes(&it.labels))),
            Box::new(self.events),
            Box::new(self.inbox),
            Box::new(self.drafts),
        ])
    }
}
