//! Sessions' past turns. They are immutable, so a turn reads only the one that is new to it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use threadle_proto::Problem;
use threadle_record::{Message, ObjectId, Turn};
use threadle_service::{Ledger, problems};

const CACHE_BYTES: u64 = 128 << 20;

pub struct History {
    ledger: Ledger,
    cache: Cache<ObjectId, Arc<Turn>, ByBytes>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<ObjectId, Arc<Turn>> for ByBytes {
    fn weight(&self, _: &ObjectId, turn: &Arc<Turn>) -> u64 {
        const OVERHEAD: u64 = 512;
        OVERHEAD + bytes(turn) as u64
    }
}

fn bytes(turn: &Turn) -> usize {
    turn.messages.iter().map(Message::text_bytes).sum()
}

impl History {
    pub fn new(ledger: &Ledger) -> Self {
        Self { ledger: ledger.clone(), cache: Cache::with_weighter(1024, CACHE_BYTES, ByBytes) }
    }

    /// The latest turns up to `tip`, oldest first, as far back as it takes to reach `max_bytes`.
    pub async fn turns(
        &self,
        tip: Option<ObjectId>,
        max_bytes: usize,
    ) -> Result<Vec<Arc<Turn>>, Problem> {
        let (mut turns, mut size, mut next) = (Vec::new(), 0, tip);
        while let Some(id) = next.filter(|_| size < max_bytes) {
            let turn = self.turn(id).await?;
            (size, next) = (size + bytes(&turn), turn.parent);
            turns.push(turn);
        }
        turns.reverse();
        Ok(turns)
    }

    /// The turns up to `tip` that a model is still sent, oldest first: all but those that a summary
    /// stands for.
    pub async fn unsummarised(&self, tip: Option<ObjectId>) -> Result<Vec<Arc<Turn>>, Problem> {
        let (mut turns, mut next, mut wanted) = (Vec::new(), tip, None::<u32>);
        while let Some(id) = next.filter(|_| wanted != Some(0)) {
            let turn = self.turn(id).await?;
            for message in turn.messages.iter().rev() {
                wanted = wanted
                    .map(|count| count.saturating_sub(1))
                    .or_else(|| Some(message.summary()?.kept));
            }
            next = turn.parent;
            turns.push(turn);
        }
        turns.reverse();
        Ok(turns)
    }

    pub async fn turn(&self, id: ObjectId) -> Result<Arc<Turn>, Problem> {
        self.cache.get_or_insert_async(&id, self.load(id)).await
    }

    /// Saves reading back a turn that has just been committed.
    pub fn remember(&self, id: ObjectId, turn: Turn) {
        self.cache.insert(id, Arc::new(turn));
    }

    async fn load(&self, id: ObjectId) -> Result<Arc<Turn>, Problem> {
        let (object, mut sources) = (self.ledger.object(id).await?, HashMap::new());
        for source in object.quoted().collect::<Vec<_>>() {
            if let Entry::Vacant(entry) = sources.entry(source) {
                entry.insert(self.ledger.object(source).await?);
            }
        }
        let turn = object.session_turn(&sources);
        turn.map(Arc::new)
            .ok_or_else(|| problems::damaged(format_args!("{id} is not a whole turn")))
    }
}
