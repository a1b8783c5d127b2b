//! Which objects are reached. Objects are looked at newest first, so each comes after all that link
//! to it, and the links of those that are reached need not be kept.

use std::collections::HashSet;

use threadle_record::ObjectId;

/// The first eight bytes of each hash. Two objects that share them are both kept, which is safe.
#[derive(Default)]
pub struct Marks(HashSet<u64>);

/// An object that nothing is known to reach.
pub struct Unreached {
    pub id: ObjectId,
    pub links: Box<[u64]>,
}

impl Marks {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn mark(&mut self, ids: impl IntoIterator<Item = ObjectId>) {
        self.0.extend(ids.into_iter().map(|id| id.key()));
    }

    /// Takes out the objects that are marked, and marks what they link to.
    pub fn spare(&mut self, newest_first: &mut Vec<Unreached>) {
        newest_first.retain(|object| {
            let is_marked = self.0.contains(&object.id.key());
            if is_marked {
                self.0.extend(&object.links);
            }
            !is_marked
        });
    }
}
