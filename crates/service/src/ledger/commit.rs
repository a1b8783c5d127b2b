//! Builds one atomic write to the ledger.

use threadle_proto::pb;
use threadle_record::canonical::{Canonical, encode};
use threadle_record::{Object, ObjectId};

#[derive(Clone, Default)]
pub struct Commit(pb::CommitRequest);

impl Commit {
    /// Add an object after those that it links to.
    pub fn object(&mut self, object: &Object) -> ObjectId {
        let record = encode(object);
        let id = ObjectId::of(&record);
        self.0.objects.push(record);
        self.0.object_ids.extend(id.0);
        id
    }

    /// Writes a ref that must be at `version`, or absent if that is zero. Set the placement or the
    /// labels of the result to change those too.
    pub fn write(&mut self, name: &str, version: u64, value: &impl Canonical) -> &mut pb::RefWrite {
        let (name, value) = (name.to_owned(), encode(value));
        self.0.refs.push_mut(pb::RefWrite { name, version, value, placement: None, labels: None })
    }

    pub fn append(&mut self, name: &str, log: pb::Log, value: &impl Canonical) {
        self.append_bytes(name, log, encode(value));
    }

    pub(super) fn append_bytes(&mut self, name: &str, log: pb::Log, value: Vec<u8>) {
        self.0.appends.push(pb::Append { name: name.to_owned(), log: log.into(), value });
    }

    /// Fails the commit unless the ref is at this version.
    pub fn check(&mut self, expected: pb::RefVersion) {
        self.0.checks.push(expected);
    }

    pub fn delete(&mut self, name: &str) {
        self.0.deletes.push(name.to_owned());
    }

    /// How many refs the commit writes so far, which is the index of the next in its result.
    pub fn writes(&self) -> usize {
        self.0.refs.len()
    }
}

impl From<Commit> for pb::CommitRequest {
    fn from(commit: Commit) -> Self {
        commit.0
    }
}

impl From<pb::CommitRequest> for Commit {
    fn from(request: pb::CommitRequest) -> Self {
        Self(request)
    }
}
