//! Reads or checks the whole store on one snapshot, in bounded memory.

use std::collections::HashMap;
use std::pin::pin;

use async_stream::try_stream;
use deadpool_postgres::ClientWrapper;
use futures::{Stream, StreamExt, TryStreamExt};
use threadle_proto::pb;
use threadle_record::{ObjectId, canonical};
use tokio_postgres::Row;

use super::pool::Pool;
use super::reads::placement;
use super::row::{hashes, object_id, text};
use crate::packed::Packed;
use crate::store::{Detail, Item, Page, Pages, Result};
use crate::verify::{missing, note, sound_record};

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
const OBJECTS: &str = "SELECT id, is_step, data FROM objects ORDER BY position";
/// A first byte under 128 is the whole number of links.
const LINKS: &str = "
    SELECT id, is_step, CASE WHEN get_byte(substring(data FOR 1), 0) < 128
        THEN substring(data FOR 1 + 32 * get_byte(substring(data FOR 1), 0)) ELSE data END
    FROM objects ORDER BY position DESC";
/// A ref comes as the only entry of its log 0.
const REFS: &str = "
    SELECT log, item.value, name, owner, queue, due_at, item.labels FROM refs, LATERAL (
        SELECT 0 AS log, 0 AS number, refs.value,
            ARRAY(SELECT label FROM labels WHERE ref = refs.id ORDER BY label) AS labels
        UNION ALL SELECT log, number, value, NULL FROM entries WHERE ref = refs.id AND log <> 3
    ) AS item ORDER BY id, log, number";

pub fn scan(pool: Pool, detail: Detail) -> Pages {
    let pages = try_stream! {
        let client = pool.take_for_long().await?;
        client.batch_execute(BEGIN).await?;
        for await page in pages(&client, detail) {
            yield page?;
        }
    };
    pages.boxed()
}

fn pages(client: &ClientWrapper, detail: Detail) -> impl Stream<Item = Result<Vec<Item>>> {
    try_stream! {
        let mut page = Page::default();
        for sql in if detail == Detail::Links { [REFS, LINKS] } else { [OBJECTS, REFS] } {
            let item = if sql == REFS { ref_or_entry } else { object };
            for await row in client.query_raw(sql, [false; 0]).await? {
                if let Some(items) = page.push(item(&row?)?) {
                    yield items;
                }
            }
        }
        yield page.items;
    }
}

fn object(row: &Row) -> Result<Item> {
    let id = object_id(row.try_get(0)?)?;
    Ok(Item::Object(Packed { id, is_step: row.try_get(1)?, data: row.try_get(2)? }))
}

fn ref_or_entry(row: &Row) -> Result<Item> {
    let (log, value) = (row.try_get::<_, i32>(0)?, row.try_get(1)?);
    if log != 0 {
        return Ok(Item::Entry(log.try_into().unwrap_or_default(), value));
    }
    let labels = row.try_get::<_, Vec<&[u8]>>(6)?.into_iter().map(text).collect();
    Ok(Item::Ref(pb::RefWrite {
        name: text(row.try_get(2)?),
        version: 0,
        value,
        placement: Some(placement(row, 3)?),
        labels: Some(pb::Labels { labels }),
    }))
}

pub async fn verify(pool: &Pool) -> Result<pb::VerifyStoreResponse> {
    // The scan keeps its connection busy, so links are looked up on another with its snapshot.
    let (reader, finder) = (pool.take_for_long().await?, pool.take_for_long().await?);
    reader.batch_execute(BEGIN).await?;
    let snapshot: String =
        reader.query_one("SELECT pg_export_snapshot()", &[]).await?.try_get(0)?;
    finder.batch_execute(&format!("{BEGIN}; SET TRANSACTION SNAPSHOT '{snapshot}'")).await?;

    let (mut report, mut last_ref) = (pb::VerifyStoreResponse::default(), String::new());
    let mut pages = pin!(pages(&reader, Detail::Whole));
    while let Some(items) = pages.try_next().await? {
        let mut linkers: HashMap<ObjectId, String> = HashMap::new();
        for item in &items {
            let (count, subject, checked) = match item {
                Item::Object(Packed { id, is_step, data }) => {
                    let checked = sound_record(*id, data, Some(*is_step)).map(drop);
                    (&mut report.objects, format!("object {id}"), checked)
                }
                Item::Ref(write) => {
                    last_ref.clone_from(&write.name);
                    (&mut report.refs, last_ref.clone(), Ok(()))
                }
                Item::Entry(..) => {
                    (&mut report.log_entries, format!("an entry of {last_ref}"), Ok(()))
                }
            };
            *count += 1;
            let links = checked.and_then(|()| Ok(canonical::links(item.record())?));
            let noted = links.map(|links| linkers.extend(links.map(|it| (it, subject.clone()))));
            note(&mut report, &subject, noted)?;
        }
        let links: Vec<_> = linkers.keys().copied().collect();
        let sql = "SELECT link FROM unnest($1::bytea[]) link
                   WHERE (SELECT true FROM objects WHERE id = link) IS NULL";
        for row in finder.query(sql, &[&hashes(&links)]).await? {
            let link = object_id(row.try_get(0)?)?;
            note(&mut report, &linkers[&link], Err(missing(link)))?;
        }
    }
    Ok(pb::VerifyStoreResponse { ok: report.faults.is_empty(), ..report })
}
