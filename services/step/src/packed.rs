//! An object as every store keeps it: its link table, and then the rest as a zstd frame.

use std::cell::RefCell;

use threadle_record::{Object, ObjectId, canonical};
use zstd::bulk::{Compressor, Decompressor};

use crate::StoreError;
use crate::store::Result;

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
    pub is_step: bool,
    pub data: Vec<u8>,
}

impl Packed {
    pub fn new(id: ObjectId, record: &[u8]) -> Result<Self> {
        let (links, rest) =
            canonical::split(record).map_err(|error| StoreError::Invalid(error.to_string()))?;
        let frame = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(rest))?;
        Ok(Self { id, is_step: Object::is_step(record), data: [links, &frame].concat() })
    }
}

fn inflate(data: &[u8]) -> Result<Vec<u8>> {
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

/// Checks the record against its hash, so that damage is an error and never a wrong result.
pub fn unpack(id: ObjectId, data: &[u8]) -> Result<Vec<u8>> {
    let record = inflate(data)?;
    if ObjectId::of(&record) != id {
        return Err(StoreError::Damaged(format!("{id} does not match its hash")));
    }
    Ok(record)
}
