//! What is left of a deleted thread, chat or plan.
//!
//! Each has an id that is derived from the request that made it, so without this a late retry of
//! that request would make it again.

use threadle_proto::{Problem, pb};
use threadle_record::{canonical, status};

use crate::{Commit, Ledger};

pub const PREFIX: &str = "deleted/";

/// `name` is that of the deleted ref.
pub fn name(name: &str) -> String {
    format!("{PREFIX}{name}")
}

/// Has the commit that creates the ref fail with a conflict if that was once deleted.
pub fn check_absent(commit: &mut Commit, ref_name: &str) {
    commit.check(pb::RefVersion { name: name(ref_name), version: 0 });
}

/// Has the commit delete a ref that is still at this version, and its status document.
pub async fn bury<'a>(
    ledger: &Ledger,
    commit: &'a mut Commit,
    doomed: pb::RefVersion,
    request_id: &str,
) -> Result<&'a mut pb::RefWrite, Problem> {
    let tombstone = name(&doomed.name);
    // What has come back from a backup has one already.
    let earlier = ledger.get(&tombstone).await?.and_then(|found| found.state).unwrap_or_default();
    let id = doomed.name.rsplit('/').next().unwrap_or_default();
    ledger.delete_all(commit, &status::ref_prefix(id)).await?;
    commit.delete(&doomed.name);
    commit.check(doomed);
    Ok(commit.write(&tombstone, earlier.version, &request_id.to_owned()))
}

/// The name of the ref that this request deleted, if it did and the name starts with `prefix`.
pub async fn recall(
    ledger: &Ledger,
    prefix: &str,
    request_id: &str,
) -> Result<Option<String>, Problem> {
    let value = canonical::encode(&request_id.to_owned());
    let found = ledger.list_all(&name(prefix)).await?.into_iter().find(|it| it.value == value);
    Ok(found.map(|found| found.name[PREFIX.len()..].to_owned()))
}
