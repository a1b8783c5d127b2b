//! The objects of one snapshot and their links, with a mark on those that must be kept.

use std::collections::HashMap;

use threadle_record::ObjectId;

#[derive(Default)]
pub struct Graph {
    places: HashMap<ObjectId, u32>,
    /// Each comes after all that it links to.
    nodes: Vec<Node>,
}

struct Node {
    id: ObjectId,
    links: Box<[u32]>,
    is_marked: bool,
}

impl Graph {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Returns a link to an object that was not added before, in which case the store is damaged
    /// and nothing can be known to be unreachable.
    pub fn add(
        &mut self,
        id: ObjectId,
        links: impl Iterator<Item = ObjectId>,
    ) -> Result<(), ObjectId> {
        let links = links.map(|link| self.places.get(&link).copied().ok_or(link));
        let links = links.collect::<Result<_, _>>()?;
        self.places.insert(id, self.nodes.len() as u32);
        self.nodes.push(Node { id, links, is_marked: false });
        Ok(())
    }

    /// Marks these and all that they reach. One that is newer than the snapshot is passed over.
    pub fn mark(&mut self, roots: impl IntoIterator<Item = ObjectId>) {
        let mut open: Vec<u32> =
            roots.into_iter().filter_map(|id| self.places.get(&id).copied()).collect();
        while let Some(place) = open.pop() {
            let node = &mut self.nodes[place as usize];
            if !std::mem::replace(&mut node.is_marked, true) {
                open.extend(std::mem::take(&mut node.links));
            }
        }
    }

    pub fn is_marked(&self, id: &ObjectId) -> bool {
        self.nodes[self.places[id] as usize].is_marked
    }

    /// The last `count` unmarked objects before the place `end`, and the place of the first of them.
    pub fn unmarked_before(&self, end: usize, count: usize) -> (Vec<ObjectId>, usize) {
        let places = (0..end).rev().filter(|&place| !self.nodes[place].is_marked);
        let places: Vec<_> = places.take(count).collect();
        let ids = places.iter().map(|&place| self.nodes[place].id).collect();
        (ids, places.last().copied().unwrap_or(0))
    }
}
