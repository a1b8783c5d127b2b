//! Reads the whole store on one snapshot, a page at a time, on a connection of its own.

use std::path::{Path, PathBuf};

use async_stream::try_stream;
use futures::StreamExt;
use rusqlite::Connection;
use threadle_proto::pb;
use threadle_record::canonical;
use tokio::sync::mpsc;

use super::{objects, refs};
use crate::StoreError;
use crate::packed::Packed;
use crate::store::{Detail, Item, Page, Pages, Result, blocking};

pub fn scan(path: PathBuf, detail: Detail) -> Pages {
    let pages = try_stream! {
        let (sender, mut pages) = mpsc::channel(1);
        let reading = tokio::spawn(blocking(move || read(&path, detail, &sender)));
        while let Some(page) = pages.recv().await {
            yield page;
        }
        reading.await.map_err(|_| StoreError::Closed)??;
    };
    pages.boxed()
}

fn read(path: &Path, detail: Detail, pages: &mpsc::Sender<Vec<Item>>) -> Result<()> {
    let db = threadle_sqlite::connect(path)?;
    db.execute_batch("BEGIN")?;
    let send = |items| pages.blocking_send(items).map_err(|_| StoreError::Closed);
    let mut page = Page::default();
    let mut emit = |item| page.push(item).map_or(Ok(()), send);
    if detail == Detail::Whole {
        each_object(&db, detail, &mut emit)?;
    }
    each_ref(&db, &mut emit)?;
    if detail == Detail::Links {
        each_object(&db, detail, &mut emit)?;
    }
    send(page.items)
}

fn each_object(
    db: &Connection,
    detail: Detail,
    emit: &mut impl FnMut(Item) -> Result<()>,
) -> Result<()> {
    let order = if detail == Detail::Links { "DESC" } else { "ASC" };
    let sql = format!("SELECT key, rest_of_hash, is_step, data FROM objects ORDER BY id {order}");
    let mut query = db.prepare(&sql)?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let data = row.get_ref(3)?.as_bytes().unwrap_or_default();
        let data = if detail == Detail::Links { canonical::split(data)?.0 } else { data };
        let (id, is_step) = (objects::id_of(row)?, row.get(2)?);
        emit(Item::Object(Packed { id, is_step, data: data.to_vec() }))?;
    }
    Ok(())
}

fn each_ref(db: &Connection, emit: &mut impl FnMut(Item) -> Result<()>) -> Result<()> {
    let mut query = db.prepare(
        "SELECT id, name, value, owner, coalesce(queue, ''), due_at FROM refs ORDER BY id",
    )?;
    let mut labels = db.prepare("SELECT label FROM labels WHERE ref = ? ORDER BY label")?;
    let mut entries = db.prepare(
        "SELECT log, value FROM entries WHERE ref = ? AND log <> ? ORDER BY log, number",
    )?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let id: i64 = row.get(0)?;
        let labels = labels.query_map([id], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
        let (owner, queue, due_at) = (row.get(3)?, row.get(4)?, refs::number(row, 5)?);
        emit(Item::Ref(pb::RefWrite {
            name: row.get(1)?,
            version: 0,
            value: row.get(2)?,
            placement: Some(pb::Placement { owner, queue, due_at }),
            labels: Some(pb::Labels { labels }),
        }))?;
        let mut entries = entries.query([id, pb::Log::Drafts as i64])?;
        while let Some(entry) = entries.next()? {
            let log = entry.get::<_, i32>(0)?.try_into().unwrap_or_default();
            emit(Item::Entry(log, entry.get(1)?))?;
        }
    }
    Ok(())
}
