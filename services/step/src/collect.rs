//! Collection: deletes the objects that no ref and no log entry reaches, beside any writer.
//!
//! It marks on a snapshot, and sweeps in small transactions. Before each it follows whatever has
//! been linked to since. An object is never deleted before one that links to it, so the store is
//! sound at every moment, and whatever a commit can still link to is whole.

mod marks;
mod turns;

use futures::TryStreamExt;
use threadle_proto::pb;
use threadle_record::canonical;

use self::marks::{Marks, Unreached};
use self::turns::Turns;
use crate::StoreError;
use crate::store::{Collector, Detail, Item, Result, Store};

/// Writers wait while this many objects are deleted.
const SWEEP: usize = 500;

pub async fn collect(store: &dyn Store, shrink: bool) -> Result<pb::CollectStoreResponse> {
    let collector = store.collector().await?;
    collector.begin().await?;
    let swept = async { sweep(&*collector, mark(store).await?).await }.await;
    let finished = collector.finish().await;
    let report = swept?;
    finished?;
    if shrink {
        collector.shrink(report.freed_bytes).await?;
    }
    Ok(report)
}

/// What one snapshot holds.
#[derive(Default)]
struct Survey {
    objects: usize,
    marks: Marks,
    /// Newest first.
    unreached: Vec<Unreached>,
}

async fn mark(store: &dyn Store) -> Result<Survey> {
    let (mut survey, mut turns) = (Survey::default(), Turns::default());
    let mut pages = store.scan(Detail::Links);
    while let Some(items) = pages.try_next().await? {
        let mut objects = Vec::new();
        for item in &items {
            let links = canonical::links(item.record())?;
            match item {
                Item::Object(object) => {
                    let links = links.map(|link| link.key()).collect();
                    objects.push(Unreached { id: object.id, links });
                }
                Item::Ref(write) if turns.take(write)? => {}
                Item::Ref(_) | Item::Entry(..) => survey.marks.mark(links),
            }
        }
        // The first objects come after the last ref.
        if survey.objects == 0 && !objects.is_empty() {
            survey.marks.mark(turns.needed());
        }
        survey.objects += objects.len();
        survey.marks.spare(&mut objects);
        survey.unreached.append(&mut objects);
    }
    // What lies behind a missing object only seems to be unreached.
    if survey.objects - survey.unreached.len() < survey.marks.len() {
        return Err(StoreError::Damaged("a record links to an object that is missing".into()));
    }
    for names in turns.orphans().chunks(SWEEP) {
        store.commit(pb::CommitRequest { deletes: names.to_vec(), ..Default::default() }).await?;
    }
    Ok(survey)
}

async fn sweep(collector: &dyn Collector, survey: Survey) -> Result<pb::CollectStoreResponse> {
    let (mut marks, mut unreached) = (survey.marks, survey.unreached.into_iter());
    let (mut freed_objects, mut freed_bytes) = (0, 0);
    while unreached.len() > 0 {
        let mut doomed: Vec<_> = unreached.by_ref().take(SWEEP).collect();
        // All that links to these is among them, deleted or marked. So a new link can save one of
        // them only by naming one of them, which the sweep looks for.
        freed_bytes += loop {
            marks.mark(collector.relinked().await?);
            marks.spare(&mut doomed);
            if let Some(bytes) = collector.sweep(doomed.iter().map(|it| it.id).collect()).await? {
                break bytes;
            }
        };
        freed_objects += doomed.len() as u64;
    }
    let kept_objects = survey.objects as u64 - freed_objects;
    Ok(pb::CollectStoreResponse { freed_objects, freed_bytes, kept_objects })
}
