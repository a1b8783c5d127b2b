//! Finds steps, threads and sessions in a store, by the ids that people type.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use threadle_proto::Problem;
use threadle_record::thread::Thread;
use threadle_record::{Object, ObjectId, Step, Turn};
use threadle_service::ledger::decode;
use threadle_service::lookup::{self, Kind};
use threadle_service::problems;

use crate::Store;
use crate::store::PAGE_BYTES;

pub struct History(pub Arc<dyn Store>);

impl History {
    pub async fn find(&self, kind: Kind, id: &str) -> Result<ObjectId, Problem> {
        let prefix = kind.prefix(id)?;
        kind.only(&prefix, self.0.find(prefix.clone(), matches!(kind, Kind::Step)).await?)
    }

    pub async fn record(&self, id: ObjectId) -> Result<Vec<u8>, Problem> {
        self.0.record(id).await?.ok_or_else(|| problems::damaged(format_args!("{id} is missing")))
    }

    pub async fn object(&self, id: ObjectId) -> Result<Object, Problem> {
        decode(&self.record(id).await?)
    }

    pub async fn step(&self, id: &str) -> Result<(ObjectId, Step), Problem> {
        let found = self.find(Kind::Step, id).await?;
        self.steps(Some(found), 1).await?.pop().ok_or_else(|| Kind::Step.not_found(found))
    }

    pub async fn thread(&self, id: &str) -> Result<Thread, Problem> {
        let (prefix, request) = lookup::threads(id)?;
        decode(&Kind::Thread.only(&prefix, self.0.list_refs(request).await?)?.value)
    }

    /// A page of the steps from `first` backwards.
    pub async fn steps(
        &self,
        first: Option<ObjectId>,
        count: usize,
    ) -> Result<Vec<(ObjectId, Step)>, Problem> {
        let Some(first) = first else { return Ok(Vec::new()) };
        let previous = |object: &Object| match object {
            Object::Step(step) => step.previous,
            _ => None,
        };
        let as_step = |(id, object)| match object {
            Object::Step(step) => Ok((id, *step)),
            _ => Err(problems::damaged(format_args!("{id} is not a step"))),
        };
        self.0.chain(first, previous, count).await?.into_iter().map(as_step).collect()
    }

    /// A page of a session's turns from `tip` backwards.
    pub async fn turns(
        &self,
        tip: ObjectId,
        count: usize,
    ) -> Result<Vec<(ObjectId, Turn)>, Problem> {
        let (mut turns, mut sources, mut bytes) = (Vec::new(), HashMap::new(), 0);
        for (id, object) in self.0.chain(tip, Object::parent, count).await? {
            for source in object.quoted() {
                if let Entry::Vacant(entry) = sources.entry(source) {
                    entry.insert(self.object(source).await?);
                }
            }
            let turn = object.session_turn(&sources).ok_or_else(|| Kind::Step.not_found(id))?;
            bytes += turn.messages.iter().map(|message| message.text_bytes()).sum::<usize>();
            turns.push((id, turn));
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        Ok(turns)
    }
}
