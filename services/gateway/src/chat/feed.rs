//! A running turn's activity, for watchers in this process. Others read its ticket's drafts.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use threadle_proto::pb::activity::Kind;
use threadle_record::SessionId;
use tokio::sync::watch;

/// A watcher that is more turns behind than this gets their replies and not their activity.
const FEEDS_KEPT: usize = 4;

/// Holds nothing for a chat that has no turn and no watcher here.
#[derive(Clone, Default)]
pub struct Rooms(Arc<Mutex<HashMap<SessionId, Weak<Room>>>>);

pub struct Room {
    rooms: Rooms,
    id: SessionId,
    /// By the id of the turn's request.
    feeds: Mutex<VecDeque<(String, Feed)>>,
}

/// All of a turn's activity so far, with neighbouring texts joined.
#[derive(Clone, Default)]
pub struct Feed(watch::Sender<Vec<Kind>>);

pub struct Reader {
    activity: watch::Receiver<Vec<Kind>>,
    /// The last item read, and how many of its bytes.
    index: usize,
    offset: usize,
}

impl Rooms {
    pub fn enter(&self, id: SessionId) -> Arc<Room> {
        let mut rooms = self.0.lock();
        rooms.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let room = Arc::new(Room { rooms: self.clone(), id, feeds: Mutex::default() });
            rooms.insert(id, Arc::downgrade(&room));
            room
        })
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        let mut rooms = self.rooms.0.lock();
        if rooms.get(&self.id).is_some_and(|room| room.strong_count() == 0) {
            rooms.remove(&self.id);
        }
    }
}

impl Room {
    pub fn add(&self, request_id: &str, feed: &Feed) {
        let mut feeds = self.feeds.lock();
        feeds.retain(|(id, _)| id != request_id);
        feeds.push_front((request_id.to_owned(), feed.clone()));
        feeds.truncate(FEEDS_KEPT);
    }

    /// For a turn that turned out not to be taken here.
    pub fn remove(&self, request_id: &str) {
        self.feeds.lock().retain(|(id, _)| id != request_id);
    }

    pub fn reader(&self, request_id: &str) -> Option<Reader> {
        self.feeds.lock().iter().find(|(id, _)| id == request_id).map(|(_, feed)| feed.reader())
    }
}

impl Feed {
    pub fn push(&self, kind: Kind) {
        self.0.send_modify(|all| match (all.last_mut(), kind) {
            (_, Kind::Text(more) | Kind::Reasoning(more)) if more.is_empty() => {}
            (Some(Kind::Text(text)), Kind::Text(more))
            | (Some(Kind::Reasoning(text)), Kind::Reasoning(more)) => text.push_str(&more),
            (_, kind) => all.push(kind),
        });
    }

    pub fn reader(&self) -> Reader {
        let mut activity = self.0.subscribe();
        activity.mark_changed();
        Reader { activity, index: 0, offset: 0 }
    }
}

impl Reader {
    /// Waits until there may be more, or returns `false` if there never will. It is safe to cancel.
    pub async fn wait(&mut self) -> bool {
        self.activity.changed().await.is_ok()
    }

    /// What is new since the last call.
    pub fn take(&mut self) -> Vec<Kind> {
        let (all, mut new) = (self.activity.borrow_and_update(), Vec::new());
        for (index, kind) in all.iter().enumerate().skip(self.index) {
            let from = if index == self.index { self.offset } else { 0 };
            let (length, unread) = match kind {
                Kind::Text(text) => (text.len(), Kind::Text(text[from..].to_owned())),
                Kind::Reasoning(text) => (text.len(), Kind::Reasoning(text[from..].to_owned())),
                other => (1, other.clone()),
            };
            new.extend((from < length).then_some(unread));
            (self.index, self.offset) = (index, length);
        }
        new
    }
}
