//! What the check of every store looks for, and how it reports that.

use std::fmt::Display;

use threadle_proto::pb;
use threadle_record::{Object, ObjectId, canonical};

use crate::StoreError;
use crate::packed::unpack;
use crate::store::Result;

const MAX_FAULTS: usize = 100;

/// Damage goes in the report. Any other error ends the check.
pub fn note(
    report: &mut pb::VerifyStoreResponse,
    subject: impl Display,
    result: Result<()>,
) -> Result<()> {
    let Err(StoreError::Damaged(fault)) = result else { return result };
    if report.faults.len() < MAX_FAULTS {
        report.faults.push(format!("{subject}: {fault}"));
    }
    Ok(())
}

/// The record of a stored object, if all is well with it but perhaps its links.
pub fn sound_record(id: ObjectId, data: &[u8], is_step: Option<bool>) -> Result<Vec<u8>> {
    let record = unpack(id, data)?;
    canonical::decode::<Object>(&record)?;
    if is_step != Some(Object::is_step(&record)) {
        return Err(StoreError::Damaged("it is indexed as another kind of object".into()));
    }
    Ok(record)
}

pub fn missing(link: ObjectId) -> StoreError {
    StoreError::Damaged(format!("it links to {link}, which is missing"))
}
