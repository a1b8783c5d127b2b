//! Backups: the store at one moment, as a file that any kind of store can take in.

mod format;
mod restore;

use std::time::Duration;

use async_stream::try_stream;
pub use format::NAME as BACKUP_NAME;
use futures::{Stream, TryStreamExt};
pub use restore::{Restoring, restore};
use threadle_plan::record::Plan;
use threadle_proto::pb;
use threadle_record::canonical::Blob;
use threadle_record::chat::Chat;
use threadle_record::thread::Thread;
use tokio::sync::mpsc;

use self::format::{Entry, Record, SavedRef, Writer};
use crate::StoreError;
use crate::packed::unpack;
use crate::store::{Detail, Item, PAGE_BYTES, Pages, Result, Store, blocking};

/// The file's bytes, and then its totals. Every object is checked against its hash on the way.
/// It fails if its reader takes nothing for as long as `patience`.
pub fn backup(
    store: &dyn Store,
    patience: Duration,
) -> impl Stream<Item = Result<pb::BackupStoreResponse>> + use<> {
    let scan = store.scan(Detail::Whole);
    try_stream! {
        let (sender, mut pages) = mpsc::channel(1);
        let scanning = tokio::spawn(pass_on(scan, sender, patience));
        let (mut writer, mut totals) = (Writer::default(), pb::BackupTotals::default());
        while let Some(items) = pages.recv().await {
            let block;
            (block, writer, totals) = blocking(move || {
                let records = items.into_iter().map(record).collect::<Result<Vec<_>>>()?;
                records.iter().for_each(|record| count(&mut totals, record));
                Ok((writer.block(&records)?, writer, totals))
            })
            .await?;
            for data in block.chunks(PAGE_BYTES) {
                yield pb::BackupStoreResponse { data: data.to_vec(), totals: None };
            }
        }
        scanning.await.map_err(|_| StoreError::Closed)??;
        yield pb::BackupStoreResponse { data: writer.block(&vec![Record::End])?, totals: Some(totals) };
    }
}

/// Runs in a task of its own, to let go of the snapshot even if nobody reads. While that is open,
/// SQLite's write-ahead log only grows, and PostgreSQL reuses the space of no old row.
async fn pass_on(
    mut scan: Pages,
    pages: mpsc::Sender<Vec<Item>>,
    patience: Duration,
) -> Result<()> {
    while let Some(items) = scan.try_next().await? {
        let stalled =
            |_| StoreError::Unreachable(format!("the backup was not read for {patience:?}"));
        pages.send_timeout(items, patience).await.map_err(stalled)?;
    }
    Ok(())
}

fn record(item: Item) -> Result<Record> {
    Ok(match item {
        Item::Object(object) => Record::Object(Blob(unpack(object.id, &object.data)?)),
        Item::Ref(pb::RefWrite { name, value, placement, labels, .. }) => {
            let pb::Placement { owner, queue, due_at } = placement.unwrap_or_default();
            let (labels, was_held) = (labels.unwrap_or_default().labels, !owner.is_empty());
            Record::Ref(SavedRef { name, value: Blob(value), labels, was_held, queue, due_at })
        }
        Item::Entry(log, value) => {
            Record::Entry(Entry { is_mail: log == pb::Log::Inbox, value: Blob(value) })
        }
    })
}

fn count(totals: &mut pb::BackupTotals, record: &Record) {
    match record {
        Record::Object(_) => totals.objects += 1,
        Record::Entry(_) => totals.log_entries += 1,
        Record::Ref(SavedRef { name, .. }) => {
            totals.refs += 1;
            totals.threads += u64::from(name.starts_with(Thread::REF_PREFIX));
            totals.sessions += u64::from(name.starts_with(Chat::REF_PREFIX));
            totals.plans += u64::from(name.starts_with(Plan::REF_PREFIX));
        }
        Record::End => {}
    }
}
