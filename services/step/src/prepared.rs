//! The part of a commit that is the same in every store: checking its form, and packing it.

use threadle_proto::pb;
use threadle_record::{ObjectId, canonical};

use crate::StoreError;
use crate::packed::Packed;
use crate::store::{Result, blocking};

/// A larger commit is hashed and compressed off the async workers.
const INLINE_BYTES: usize = 256 << 10;

/// A commit with all the work done that needs no database.
pub struct Prepared {
    pub request: pb::CommitRequest,
    pub objects: Vec<Packed>,
    /// What it links to and does not itself hold.
    pub links: Vec<ObjectId>,
}

impl Prepared {
    pub async fn of(request: pb::CommitRequest) -> Result<Self> {
        if request.objects.iter().map(Vec::len).sum::<usize>() <= INLINE_BYTES {
            Self::new(request)
        } else {
            blocking(|| Self::new(request)).await
        }
    }

    fn new(mut request: pb::CommitRequest) -> Result<Self> {
        let (mut objects, mut links) = (Vec::<Packed>::new(), Vec::new());
        let mut note_links = |record: &[u8], held: &[Packed]| -> Result<()> {
            let found =
                canonical::links(record).map_err(|error| StoreError::Invalid(error.to_string()))?;
            links.extend(found.filter(|link| held.iter().all(|object| object.id != *link)));
            Ok(())
        };
        let ids = &request.object_ids;
        if !ids.is_empty() && ids.len() != request.objects.len() * ObjectId::BYTES {
            return Err(StoreError::Invalid("the commit has not one id for each object".into()));
        }
        let mut ids = ids.as_chunks().0.iter().copied().map(ObjectId);
        for record in std::mem::take(&mut request.objects) {
            note_links(&record, &objects)?;
            let id = ids.next().unwrap_or_else(|| ObjectId::of(&record));
            objects.push(Packed::new(id, &record)?);
        }
        for (index, write) in request.refs.iter().enumerate() {
            if request.refs[..index].iter().any(|earlier| earlier.name == write.name) {
                return Err(StoreError::Invalid(format!("the commit writes {} twice", write.name)));
            }
            note_links(&write.value, &objects)?;
        }
        for append in &request.appends {
            match append.log() {
                pb::Log::Events | pb::Log::Inbox => note_links(&append.value, &objects)?,
                pb::Log::Drafts => {}
                pb::Log::Unspecified => {
                    return Err(StoreError::Invalid("an append names no log".into()));
                }
            }
        }
        links.sort_unstable();
        links.dedup();
        Ok(Self { request, objects, links })
    }

    pub fn needs_sync(&self) -> bool {
        let pb::CommitRequest { refs, appends, deletes, .. } = &self.request;
        let only_drafts = appends.iter().all(|append| append.log() == pb::Log::Drafts);
        !(only_drafts && self.objects.is_empty() && refs.is_empty() && deletes.is_empty())
    }
}
