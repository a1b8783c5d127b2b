//! Immutable objects: how they are packed, found and read.

use std::cell::RefCell;

use rusqlite::{Connection, OptionalExtension, Row, params};
use threadle_record::{IdPrefix, Object, ObjectId, canonical};
use zstd::bulk::{Compressor, Decompressor};

use crate::StoreError;
use crate::store::{Next, PAGE_BYTES, Result};

/// What most steps have in common, in the order that they have it. It is part of the format.
const DICTIONARY: &[u8] = b"## Task\n## Steps so far\n---\n$status: \
    \x00\x03\x00\x00\x00\x03\x00\x00\x00{\"$status\":\"\
    \x01\x03\x00\x03## Steps since your last turn\n### Step \
    \x01\x03\x01\x01\x01\x00\x01\n\x01\x03\x01\x01\x00\n\n## Your turn\n\
    \x00\x00\x04\x01\x04\x00\x04---\n\x01\x03\x00\x01\x00\x05\n---\n\x01\x03\x00\x00";

thread_local! {
    // Setting a context up takes longer than packing a step with it.
    static COMPRESSOR: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::with_dictionary(1, DICTIONARY).expect("any bytes are a dictionary"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> =
        RefCell::new(Decompressor::with_dictionary(DICTIONARY).expect("any bytes are a dictionary"));
}

pub struct Packed {
    pub id: ObjectId,
    is_step: bool,
    pub data: Vec<u8>,
}

impl Packed {
    pub fn new(record: &[u8]) -> Result<Self> {
        let (links, rest) =
            canonical::split(record).map_err(|error| StoreError::Invalid(error.to_string()))?;
        let frame = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(rest))?;
        Ok(Self {
            id: ObjectId::of(record),
            is_step: Object::is_step(record),
            data: [links, &frame].concat(),
        })
    }
}

pub fn unpack(data: &[u8]) -> Result<Vec<u8>> {
    let (links, frame) = canonical::split(data)?;
    let damaged = |cause: &dyn ToString| StoreError::Damaged(cause.to_string());
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten();
    let size = size.filter(|&size| size <= threadle_proto::MAX_MESSAGE_BYTES as u64);
    let size = size.ok_or_else(|| damaged(&"an object has no valid size"))? as usize;
    let mut record = vec![0; links.len() + size];
    let (head, rest) = record.split_at_mut(links.len());
    head.copy_from_slice(links);
    DECOMPRESSOR
        .with_borrow_mut(|decompressor| decompressor.decompress_to_buffer(frame, rest))
        .map_err(|error| damaged(&error))?;
    Ok(record)
}

/// SQLite's integers are signed; flipping the top bit keeps the keys in order.
fn signed(key: u64) -> i64 {
    (key ^ 1 << 63).cast_signed()
}

/// Reads the columns `key, rest_of_hash` at the start of a row.
pub fn id_of(row: &Row<'_>) -> rusqlite::Result<ObjectId> {
    let (key, rest): (i64, [u8; 24]) = (row.get(0)?, row.get(1)?);
    let mut id = ObjectId::default();
    id.0[..8].copy_from_slice(&(key.cast_unsigned() ^ 1 << 63).to_be_bytes());
    id.0[8..].copy_from_slice(&rest);
    Ok(id)
}

pub fn exists(db: &Connection, id: ObjectId) -> Result<bool> {
    let mut query =
        db.prepare_cached("SELECT 1 FROM objects WHERE key = ? AND rest_of_hash = ?")?;
    Ok(query.exists(params![signed(id.key()), &id.0[8..]])?)
}

pub fn insert(db: &Connection, object: &Packed) -> Result<()> {
    if !exists(db, object.id)? {
        db.prepare_cached(
            "INSERT INTO objects (key, rest_of_hash, is_step, data) VALUES (?, ?, ?, ?)",
        )?
        .execute(params![
            signed(object.id.key()),
            &object.id.0[8..],
            object.is_step,
            object.data
        ])?;
    }
    Ok(())
}

/// Checks what it reads against its hash, so that damage is an error and never a wrong result.
pub fn record(db: &Connection, id: ObjectId) -> Result<Option<Vec<u8>>> {
    let record = db
        .prepare_cached("SELECT data FROM objects WHERE key = ? AND rest_of_hash = ?")?
        .query_row(params![signed(id.key()), &id.0[8..]], |row| {
            Ok(unpack(row.get_ref(0)?.as_bytes()?))
        })
        .optional()?
        .transpose()?;
    if record.as_ref().is_some_and(|record| ObjectId::of(record) != id) {
        return Err(StoreError::Damaged(format!("{id} does not match its hash")));
    }
    Ok(record)
}

pub fn chain(
    db: &Connection,
    first: ObjectId,
    next: Next,
    count: usize,
) -> Result<Vec<(ObjectId, Object)>> {
    let (mut objects, mut bytes, mut link) = (Vec::new(), 0, Some(first));
    while let Some(id) = link.filter(|_| objects.len() < count && bytes < PAGE_BYTES) {
        let record =
            record(db, id)?.ok_or_else(|| StoreError::Damaged(format!("{id} is missing")))?;
        let object = canonical::decode(&record)?;
        bytes += record.len();
        link = next(&object);
        objects.push((id, object));
    }
    Ok(objects)
}

pub fn find(db: &Connection, prefix: &IdPrefix, only_steps: bool) -> Result<Vec<ObjectId>> {
    let keys = prefix.keys();
    let mut query = db.prepare_cached(
        "SELECT key, rest_of_hash FROM objects WHERE key BETWEEN ? AND ? AND is_step >= ?",
    )?;
    let ids =
        query.query_map(params![signed(*keys.start()), signed(*keys.end()), only_steps], id_of)?;
    let matching = ids.filter(|id| id.as_ref().map_or(true, |id| prefix.matches(id)));
    Ok(matching.take(2).collect::<rusqlite::Result<_>>()?)
}
