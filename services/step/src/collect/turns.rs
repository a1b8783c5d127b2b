//! Finds the index entries of chats' turns that no chat needs.
//!
//! A fork reads the entries of the chats that it came from, so deleting a chat has to leave them.
//! A chat that is made later is a fork of one in the snapshot, and shares no more than that did.

use std::collections::HashMap;

use threadle_proto::pb;
use threadle_record::chat::{Chat, TurnEntry};
use threadle_record::{ObjectId, SessionId, canonical};

use crate::store::Result;

#[derive(Default)]
pub struct Turns {
    /// The last turn of each chat that some chat needs.
    needed: HashMap<SessionId, u32>,
    entries: Vec<(SessionId, u32, ObjectId)>,
}

impl Turns {
    /// Notes any ref. Returns whether it is an entry, whose links then count only if it is needed.
    pub fn take(&mut self, write: &pb::RefWrite) -> Result<bool> {
        if write.name.starts_with(Chat::REF_PREFIX) {
            let chat: Chat = canonical::decode(&write.value)?;
            for (id, last) in chat.ancestors.into_iter().chain([(chat.id, u32::MAX)]) {
                let needed = self.needed.entry(id).or_default();
                *needed = last.max(*needed);
            }
        }
        let Some((id, turn)) = Chat::parse_entry_name(&write.name) else { return Ok(false) };
        self.entries.push((id, turn, canonical::decode::<TurnEntry>(&write.value)?.object));
        Ok(true)
    }

    /// The objects of the entries that are needed.
    pub fn needed(&self) -> impl Iterator<Item = ObjectId> {
        let needed = self.entries.iter().filter(|&&(id, turn, _)| self.is_needed(id, turn));
        needed.map(|&(_, _, object)| object)
    }

    /// The names of the other entries.
    pub fn orphans(&self) -> Vec<String> {
        let orphans = self.entries.iter().filter(|&&(id, turn, _)| !self.is_needed(id, turn));
        orphans.map(|&(id, turn, _)| Chat { id, ..Chat::default() }.entry_name(turn)).collect()
    }

    fn is_needed(&self, id: SessionId, turn: u32) -> bool {
        self.needed.get(&id).is_some_and(|&last| turn <= last)
    }
}
