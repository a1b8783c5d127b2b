//! Takes a chat's turns, one at a time and in order, across processes.
//!
//! A message to a chat that is free costs one commit before its agent starts: its ticket, and the
//! event that it was accepted. A server's turn is taken over by another. One whose command died
//! goes on when its request is repeated, and is ended as interrupted when another message comes first.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use threadle_proto::pb::activity::Kind as Activity;
use threadle_proto::{Problem, pb};
use threadle_record::chat::{Event, Prompt, Reply};
use threadle_record::thread::{Mail, Request};
use threadle_record::{Object, SessionId};
use threadle_service::ledger::{Drafts, decode};
use threadle_service::{Commit, Mode, Share, Signal, lookup, now, problems, wire};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Stored;
use super::feed::{Feed, Room};
use crate::Gateway;
use crate::line::{Joined, Ticket, displaced};
use crate::live::Live;

const TITLE_CHARS: usize = 80;
const DRAFT_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Sending {
    gateway: Arc<Gateway>,
    id: SessionId,
    request: Request,
    content: String,
    room: Arc<Room>,
    feed: Feed,
    /// Raised by mail for the chat.
    signal: Signal,
    /// Dropped once the message has its place in the line.
    placed: Option<oneshot::Sender<()>>,
    _share: Share,
    bytes: Share,
}

/// The title of a chat that begins with this message.
pub(super) fn title(message: &str) -> String {
    threadle_reply::excerpt(message.trim().lines().next().unwrap_or_default(), TITLE_CHARS)
}

impl Gateway {
    /// Returns once the message has its place in the line. Its turn does not depend on the future.
    pub(super) async fn send(
        self: &Arc<Self>,
        asked: pb::SendMessageRequest,
    ) -> Result<BoxFuture<'static, Result<pb::ChatReply, Problem>>, Problem> {
        if self.host.draining.is_cancelled() {
            return Err(problems::stopping());
        }
        if asked.content.trim().is_empty() {
            return Err(problems::invalid("the message is empty"));
        }
        problems::check_size(
            "the message",
            asked.content.len(),
            self.host.config.limits.text_bytes,
        )?;
        let share = self.host.runs.admit()?;
        let stored = self.open_chat(&asked.session_id).await?;
        let (id, (placed, has_place)) = (stored.chat.id, oneshot::channel());
        let request = lookup::request(&asked.request_id, "SendMessage", &asked.content)?;
        let mut sending = Sending::new(self, &stored, request, asked.content, share);
        sending.bytes.check()?;
        sending.placed = Some(placed);
        let gateway = Arc::clone(self);
        let task = self.host.spawn_work(async move {
            let reply = Box::pin(sending.see_through(stored, asked.interrupt)).await?;
            gateway.chat_reply(id, reply).await
        });
        let _ = has_place.await;
        Ok(Box::pin(async { task.await.map_err(problems::internal)? }))
    }
}

impl Sending {
    pub(super) fn new(
        gateway: &Arc<Gateway>,
        stored: &Stored,
        request: Request,
        content: String,
        share: Share,
    ) -> Self {
        Self {
            gateway: Arc::clone(gateway),
            id: stored.chat.id,
            request,
            bytes: gateway.host.prompts.take(content.len()),
            content,
            room: gateway.rooms.enter(stored.chat.id),
            feed: Feed::default(),
            signal: gateway.ledger.signal(&stored.name()),
            placed: None,
            _share: share,
        }
    }

    async fn see_through(mut self, mut stored: Stored, interrupt: bool) -> Result<Reply, Problem> {
        let (gateway, mut ticket) = (Arc::clone(&self.gateway), stored.ticket(&self.request));
        let is_free = stored.chat.current.is_none()
            && stored.check_active().is_ok()
            && gateway.is_line_empty(&ticket).await?;
        let has_begun = is_free && self.begin(&mut stored, &mut ticket).await?;
        if !has_begun {
            // A repeated request has its place already, and may wait long for its first.
            if gateway.ledger.get(&ticket.at.name).await?.is_some() {
                self.placed = None;
            }
            ticket = match gateway.join_line(ticket).await? {
                Joined::InLine(ticket) => ticket,
                Joined::Done(reply) => return decode(&reply),
            };
        }
        self.placed = None;
        let taken = async {
            if !has_begun {
                stored = Box::pin(self.wait_for_turn(&mut ticket, interrupt)).await?;
            }
            self.take(stored, &ticket, !has_begun).await
        };
        let reply = taken.await;
        self.tidy_up(ticket, reply).await
    }

    /// Gives up the ticket of a turn that did not end here.
    pub(super) async fn tidy_up(
        &self,
        ticket: Ticket,
        reply: Result<Reply, Problem>,
    ) -> Result<Reply, Problem> {
        let Err(problem) = &reply else { return reply };
        self.room.remove(&self.request.id);
        if problem.is_transient() && self.gateway.host.mode == Mode::Server {
            self.gateway.hand_over(&ticket).await?;
        } else {
            self.gateway.leave_line(ticket.at).await?;
        }
        reply
    }

    /// Makes this the chat's current turn, and issues the ticket if it is new. `false` if somebody
    /// else changed either first.
    async fn begin(&self, stored: &mut Stored, ticket: &mut Ticket) -> Result<bool, Problem> {
        let (ledger, mut commit) = (&self.gateway.ledger, Commit::default());
        let text = commit.object(&Object::Text(self.content.clone()));
        let prompt =
            Prompt { request: self.request.clone(), turn: stored.chat.turns + 1, text, at: now() };
        stored.chat.current = Some(prompt.clone());
        if stored.chat.title.is_empty() {
            stored.chat.title = title(&self.content);
        }
        stored.write(&mut commit, Some(Event::Prompted(prompt)));
        match ticket.at.version {
            0 => self.gateway.issue(ticket, &mut commit).await?,
            _ => commit.check(ticket.at.clone()),
        }
        // Before the commit, since a watcher looks for the feed as soon as it sees the event.
        let is_new = self.room.reader(&self.request.id).is_none();
        if is_new {
            self.room.add(&self.request.id, &self.feed);
        }
        let Some(states) = problems::unless_conflict(ledger.commit(commit).await)? else {
            if is_new {
                self.room.remove(&self.request.id);
            }
            return Ok(false);
        };
        stored.state = states[0];
        ticket.at.version = states.get(1).map_or(ticket.at.version, |state| state.version);
        Ok(true)
    }

    /// Returns the chat once this is its current turn.
    async fn wait_for_turn(
        &self,
        ticket: &mut Ticket,
        mut interrupt: bool,
    ) -> Result<Stored, Problem> {
        let (gateway, mut is_first) = (&self.gateway, false);
        loop {
            let mut stored = gateway.load_chat(self.id).await?;
            if let Some(current) =
                stored.chat.current.as_ref().filter(|it| it.request.id == self.request.id)
            {
                let is_same = current.request == self.request;
                return is_same.then_some(stored).ok_or_else(problems::request_id_reused);
            }
            stored.check_active()?;
            if gateway.host.draining.is_cancelled() {
                return Err(problems::stopping());
            }
            if !gateway.is_at(&ticket.at).await? {
                return Err(displaced());
            }
            if std::mem::take(&mut interrupt) {
                gateway.cancel_current(&stored).await?;
            } else if !is_first {
                gateway.wait_in_line(ticket).await?;
                is_first = true;
            } else if stored.chat.current.is_some() {
                match gateway.current_ticket(&stored).await? {
                    Some(other) if gateway.is_attended(&other) => gateway.outlast(other).await?,
                    other => gateway.end_abandoned(stored, other).await?,
                }
            } else if self.begin(&mut stored, ticket).await? {
                return Ok(stored);
            }
        }
    }

    pub(super) async fn take(
        &mut self,
        stored: Stored,
        ticket: &Ticket,
        resumed: bool,
    ) -> Result<Reply, Problem> {
        let (gateway, feed) = (Arc::clone(&self.gateway), self.feed.clone());
        self.room.add(&self.request.id, &feed);
        let mut unshown = feed.reader();
        let live = Live::new(CancellationToken::new(), move |kind| feed.push(kind));
        live.show(Activity::Started(pb::TurnStarted {
            agent: stored.chat.agent.clone(),
            ..Default::default()
        }));
        let request =
            gateway.turn_request(&stored, self.content.clone(), ticket.at.clone()).await?;
        // Older notes first, whichever way they come.
        request.notes.iter().cloned().for_each(|note| live.hear(note));
        let (name, mut cursor) = (stored.name(), stored.chat.inbox_cursor);
        if stored.state.inbox > cursor {
            self.read_inbox(&name, &mut cursor, &live).await?;
        }
        let listen = async {
            loop {
                tokio::select! {
                    () = self.signal.raised() => {}
                    () = gateway.host.draining.cancelled(), if gateway.host.mode == Mode::Command && !live.interrupted.is_cancelled() => live.interrupted.cancel(),
                }
                if let Err(problem) = self.read_inbox(&name, &mut cursor, &live).await {
                    return problem;
                }
            }
        };
        let show_elsewhere = async {
            while unshown.wait().await {
                tokio::time::sleep(DRAFT_INTERVAL).await;
                let mut drafts = Drafts::default();
                unshown.take().into_iter().for_each(|kind| drafts.push(kind));
                drafts.flush(&gateway.ledger, &ticket.at.name, ticket.at.clone()).await;
            }
            std::future::pending().await
        };
        let outcome = tokio::select! {
            biased;
            outcome = Box::pin(gateway.until_settled(pb::TurnRequest { resumed, ..request }, &live)) => outcome?,
            problem = listen => return Err(problem),
            never = show_elsewhere => never,
        };
        Box::pin(gateway.end_own(self.id, ticket, outcome, live.interrupted.is_cancelled())).await
    }

    async fn read_inbox(&self, name: &str, cursor: &mut u64, live: &Live) -> Result<(), Problem> {
        loop {
            let entries = self.gateway.ledger.read_log(name, pb::Log::Inbox, *cursor).await?;
            let Some(last) = entries.last() else { return Ok(()) };
            *cursor = last.number;
            for entry in &entries {
                match decode(&entry.value)? {
                    Mail::Stop(request) if request == self.request.id => live.interrupted.cancel(),
                    Mail::Btw(btw) => self.gateway.answer_btw(btw, live.scene()),
                    Mail::Told(told) => {
                        told.note().iter().for_each(|note| live.hear(wire::note(note)))
                    }
                    _ => {}
                }
            }
        }
    }
}
