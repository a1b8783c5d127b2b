//! Streams a chat's events, with each turn's activity between its prompt and its reply.

use std::sync::Arc;

use async_stream::try_stream;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use prost::Message as _;
use threadle_proto::pb::activity::Kind as Activity;
use threadle_proto::pb::session_event::Kind;
use threadle_proto::{Problem, pb};
use threadle_record::TurnId;
use threadle_record::chat::{Event, State};
use threadle_service::ledger::decode;
use threadle_service::{problems, wire, with_heartbeats};

use super::feed::{Reader, Room};
use super::{Stored, list, state};
use crate::Gateway;
use crate::line::LIVENESS_CHECK;

/// Where a turn's activity comes from.
enum Tap {
    Closed,
    Here(Reader),
    Elsewhere(BoxStream<'static, Vec<Activity>>),
}

impl Tap {
    /// It is safe to cancel.
    async fn next(&mut self) -> Vec<Activity> {
        let next = match self {
            Self::Closed => None,
            Self::Here(reader) => reader.wait().await.then(|| reader.take()),
            Self::Elsewhere(drafts) => drafts.next().await,
        };
        match next {
            Some(activity) => activity,
            None => std::future::pending().await,
        }
    }

    /// Closes it, and returns what it still had.
    fn drain(&mut self) -> Vec<Activity> {
        match std::mem::replace(self, Self::Closed) {
            Self::Here(mut reader) => reader.take(),
            Self::Closed | Self::Elsewhere(_) => Vec::new(),
        }
    }
}

fn shown(activity: Activity) -> Kind {
    Kind::Activity(pb::Activity { kind: Some(activity) })
}

impl Gateway {
    pub(super) fn watch_chat(
        self: &Arc<Self>,
        stored: Stored,
        cursor: u64,
    ) -> impl Stream<Item = Result<pb::SessionEvent, Problem>> + use<> {
        let (session_id, mut last) = (stored.scope(), cursor.min(stored.state.events));
        let room = self.rooms.enter(stored.chat.id);
        with_heartbeats(Box::pin(Arc::clone(self).kinds(stored, room, last))).map(move |item| {
            let (cursor, kind) = item.unwrap_or(Ok((last, Kind::Heartbeat(pb::Heartbeat {}))))?;
            last = cursor;
            Ok(pb::SessionEvent { cursor, session_id: session_id.clone(), kind: Some(kind) })
        })
    }

    fn kinds(
        self: Arc<Self>,
        stored: Stored,
        room: Arc<Room>,
        mut cursor: u64,
    ) -> impl Stream<Item = Result<(u64, Kind), Problem>> {
        try_stream! {
            let mut log = self.ledger.watch(&stored.name(), cursor);
            // `stored` says how things stood at this event, so only later ones change the two below.
            let known = stored.state.events;
            let mut is_closed = stored.chat.state == State::Closed;
            let mut tap = stored.chat.current.as_ref().map_or(Tap::Closed, |it| self.tap(&stored, &room, &it.request.id));
            while cursor < known || !is_closed || !matches!(tap, Tap::Closed) {
                let (activity, tail) = tokio::select! {
                    biased;
                    activity = tap.next(), if cursor >= known => (activity, None),
                    tail = log.next() => (Vec::new(), tail),
                };
                for activity in activity {
                    yield (cursor, shown(activity));
                }
                for entry in tail.transpose()?.unwrap_or_default().events {
                    let event: Event = decode(&entry.value)?;
                    if entry.number > known {
                        let before = match (&event, &mut tap) {
                            (Event::Replied(_), tap) => tap.drain(),
                            (_, Tap::Here(reader)) => reader.take(),
                            _ => Vec::new(),
                        };
                        for activity in before {
                            yield (cursor, shown(activity));
                        }
                        match &event {
                            Event::Prompted(prompt) => tap = self.tap(&stored, &room, &prompt.request.id),
                            Event::StateChanged(state) => is_closed = *state == State::Closed,
                            _ => {}
                        }
                    }
                    cursor = entry.number;
                    yield (cursor, self.event(&stored, event).await?);
                }
            }
        }
    }

    fn tap(&self, stored: &Stored, room: &Room, request_id: &str) -> Tap {
        if let Some(reader) = room.reader(request_id) {
            return Tap::Here(reader);
        }
        let (ledger, ticket) =
            (self.ledger.clone(), TurnId::ticket_prefix(&stored.scope()) + request_id);
        Tap::Elsewhere(Box::pin(async_stream::stream! {
            // After a crash the turn goes on under a new ticket of the same name.
            loop {
                let mut log = ledger.watch(&ticket, 0);
                while let Some(Ok(tail)) = log.next().await {
                    let drafts = tail.drafts.iter().flat_map(|draft| pb::Activity::decode(draft.value.as_slice()));
                    let activity: Vec<_> = drafts.filter_map(|activity| activity.kind).collect();
                    yield activity;
                }
                tokio::time::sleep(LIVENESS_CHECK).await;
            }
        }))
    }

    async fn event(&self, stored: &Stored, event: Event) -> Result<Kind, Problem> {
        Ok(match event {
            Event::Prompted(prompt) => {
                let turn = self.prompt_only(&stored.chat.agent, &prompt).await?;
                let message = list::messages(&turn, prompt.turn).next();
                Kind::Prompt(pb::ChatPrompt { request_id: prompt.request.id, message })
            }
            Event::Replied(reply) => Kind::Reply(self.chat_reply(stored.chat.id, reply).await?),
            Event::StateChanged(new) => Kind::State(state(new).into()),
            Event::Question(question) => Kind::Question(wire::question(*question)),
            Event::Btw(exchange) => Kind::Btw(wire::exchange(*exchange)),
            Event::Reminder(encoded) => {
                Kind::Reminder(pb::Reminder::decode(&*encoded.0).map_err(problems::damaged)?)
            }
        })
    }
}
