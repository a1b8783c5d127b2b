//! Collection: deletes the objects that no ref and no log entry reaches, beside any writer.
//!
//! It marks on a snapshot, and sweeps in small transactions. Before each it follows whatever has
//! been linked to since. An object is never deleted before one that links to it, so the store is
//! sound at every moment, and whatever a commit can still link to is whole.

mod graph;
mod turns;

use futures::TryStreamExt;
use threadle_proto::pb;
use threadle_record::canonical;

use self::graph::Graph;
use self::turns::Turns;
use crate::store::{Collector, Detail, Item, Result, Store, blocking};
use crate::verify::missing;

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

async fn mark(store: &dyn Store) -> Result<Graph> {
    let (mut graph, mut turns) = (Graph::default(), Turns::default());
    let mut pages = store.scan(Detail::Links);
    while let Some(items) = pages.try_next().await? {
        // One link can lead to a million objects, which would stall every other task.
        (graph, turns) = blocking(move || {
            for item in &items {
                let links = canonical::links(item.record())?;
                match item {
                    Item::Object(object) => graph.add(object.id, links).map_err(missing)?,
                    Item::Ref(write) if turns.take(write)? => {}
                    Item::Ref(_) | Item::Entry(..) => graph.mark(links),
                }
            }
            Ok((graph, turns))
        })
        .await?;
    }
    let (shared, orphans) = turns.finish();
    for names in orphans.chunks(SWEEP) {
        store.commit(pb::CommitRequest { deletes: names.to_vec(), ..Default::default() }).await?;
    }
    graph.mark(shared);
    Ok(graph)
}

async fn sweep(collector: &dyn Collector, mut graph: Graph) -> Result<pb::CollectStoreResponse> {
    let mut report = pb::CollectStoreResponse::default();
    let mut end = graph.len();
    while let (mut doomed, start) = graph.unmarked_before(end, SWEEP)
        && !doomed.is_empty()
    {
        // All that links to these is among them, deleted or marked. So a new link can save one of
        // them only by naming one of them, which the sweep looks for.
        let bytes = loop {
            graph.mark(collector.relinked().await?);
            doomed.retain(|id| !graph.is_marked(id));
            if let Some(bytes) = collector.sweep(doomed.clone()).await? {
                break bytes;
            }
        };
        report.freed_objects += doomed.len() as u64;
        report.freed_bytes += bytes;
        end = start;
    }
    Ok(pb::CollectStoreResponse {
        kept_objects: graph.len() as u64 - report.freed_objects,
        ..report
    })
}
