//! Turns and cleanups that wait in the ledger for a worker, wherever it may connect.

use std::sync::Arc;

use prost::Message;
use threadle_proto::pb::gateway_frame::Kind as Order;
use threadle_proto::pb::worker_frame::Kind as Frame;
use threadle_proto::{Problem, pb};
use threadle_record::canonical;
use threadle_record::canonical::Blob;
use threadle_record::human::Exchange;
use threadle_record::thread::Mail;
use threadle_service::ledger::{Claims, Drafts, decode};
use threadle_service::{Commit, Signal, now, problems, telemetry, wire};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Seat, queue_name};
use crate::Gateway;
use crate::live::Live;
use crate::outcome;
use crate::stored::{Found, StoredTurn};
use crate::turn::Turn;

const CLEANUP_PREFIX: &str = "cleanup/";
const MAX_CLAIM: u32 = 256;
const PAUSE_MILLIS_PER_LOSS: u64 = 200;

canonical! {
    struct Cleanup {
        agent: String,
        session_id: String,
    }
}

fn waiting_in(queue: String) -> pb::Placement {
    pb::Placement { queue, ..pb::Placement::default() }
}

/// Turns that lose their workers together come back apart, so that only the guilty one fails.
fn after_losses(queue: String, losses: u32) -> pb::Placement {
    let longest = PAUSE_MILLIS_PER_LOSS * u64::from(losses);
    let due_at = if losses > 1 { now() + fastrand::u64(..longest) } else { 0 };
    pb::Placement { due_at, ..waiting_in(queue) }
}

fn waiting(turn: &Turn, found: &Found) -> pb::TurnOutcome {
    found.label(outcome::parked(format!("worker {}", turn.request.agent), None))
}

impl Gateway {
    /// Has a worker drop its own state for a session, as soon as one is connected.
    pub fn queue_cleanup(commit: &mut Commit, agent: &str, session_id: &str) {
        let name = format!("{CLEANUP_PREFIX}{:032x}", fastrand::u128(..));
        let cleanup = Cleanup { agent: agent.to_owned(), session_id: session_id.to_owned() };
        commit.write(&name, 0, &cleanup).placement = Some(waiting_in(queue_name(agent, false)));
    }

    /// What became of the turn, if it was queued before. It is told of its notes, some of which may
    /// be new.
    pub(super) async fn queued_outcome(
        &self,
        turn: &Turn,
    ) -> Result<Option<pb::TurnOutcome>, Problem> {
        let found = self.find_turn(&turn.ref_name()).await?;
        if found.is_some() && !turn.request.notes.is_empty() {
            let mut commit = Commit::default();
            for note in &turn.request.notes {
                let id = note.id.parse().map_err(problems::invalid)?;
                let told = Exchange { id, note: note.text.clone(), ..Exchange::default() };
                commit.append(&turn.ref_name(), pb::Log::Inbox, &Mail::Told(Box::new(told)));
            }
            self.ledger.commit(commit).await?;
        }
        found.map(|found| found.outcome().unwrap_or_else(|| Ok(waiting(turn, &found)))).transpose()
    }

    pub(super) async fn enqueue(
        &self,
        turn: &Turn,
        losses: u32,
    ) -> Result<pb::TurnOutcome, Problem> {
        loop {
            let record = StoredTurn {
                request: Blob(turn.request.encode_to_vec()),
                losses,
                ..StoredTurn::default()
            };
            let placement =
                after_losses(queue_name(&turn.request.agent, turn.is_question()), losses);
            if let Some(found) = self.store_turn(turn, 0, record, placement).await? {
                return Ok(waiting(turn, &found));
            }
            if let Some(outcome) = self.queued_outcome(turn).await? {
                return Ok(outcome);
            }
        }
    }

    /// Claims from a queue for as long as it has workers here.
    pub(super) async fn claim_turns(self: Arc<Self>, queue: String) {
        let (mut claims, queues) = (Claims::new(&self.ledger), [queue]);
        while !self.host.draining.is_cancelled()
            && let Some(room) = self.workers.room_to_claim(&queues[0])
        {
            for (claimed, signal) in claims.next(&queues, room.clamp(1, MAX_CLAIM)).await {
                // Waiting here keeps us from claiming what another gateway could serve sooner.
                let seat = self.workers.seat(&queues[0]).await;
                let (gateway, queue) = (Arc::clone(&self), queues[0].clone());
                self.host.spawn_work(async move {
                    let served = gateway.serve_claimed(claimed, signal, seat, queue).await;
                    if let Some(problem) =
                        served.err().filter(|problem| !problems::is_conflict(problem))
                    {
                        tracing::error!("a queued turn was not served: {problem}");
                    }
                });
            }
        }
    }

    async fn serve_claimed(
        &self,
        claimed: pb::Ref,
        signal: Signal,
        seat: Option<Seat>,
        queue: String,
    ) -> Result<(), Problem> {
        let mut commit = Commit::default();
        let version = claimed.state.unwrap_or_default().version;
        if claimed.name.starts_with(CLEANUP_PREFIX) {
            let cleanup: Cleanup = decode(&claimed.value)?;
            if clean_up(seat, &cleanup).await {
                commit.delete(&claimed.name);
            } else {
                commit.write(&claimed.name, version, &cleanup).placement = Some(waiting_in(queue));
            }
        } else {
            let mut held = Found::new(claimed)?;
            let request = pb::TurnRequest::decode(held.record.request.0.as_slice())
                .map_err(problems::damaged)?;
            let caller = request.claim.clone().unwrap_or_default().name;
            let span = telemetry::child_of(
                &request.traceparent,
                tracing::info_span!(parent: None, "queued turn"),
            );
            let served = match Turn::new(self, request) {
                Ok(turn) => {
                    let turn = Arc::new(turn);
                    self.serve_for(&caller, &turn, &mut held, signal, seat).instrument(span).await
                }
                Err(problem) => Some(outcome::failed(problem)),
            };
            if let Some(question) = served.as_ref().and_then(outcome::unanswered) {
                // The answer makes it due again. If that has come already, it is due now.
                let mut asleep = Commit::default();
                asleep.write(&held.at.name, version, &held.record).placement =
                    Some(pb::Placement { due_at: u64::MAX, ..waiting_in(queue.clone()) });
                asleep.check(question.clone());
                if problems::unless_conflict(self.ledger.commit(asleep).await)?.is_some() {
                    return Ok(());
                }
            } else if let Some(outcome) = served {
                return self.finish_turn(held, outcome, Some(&caller)).await.map(drop);
            }
            commit.write(&held.at.name, version, &held.record).placement =
                Some(after_losses(queue, held.record.losses));
        }
        self.ledger.commit(commit).await.map(drop)
    }

    /// Serves a turn whose caller is parked, and shows its activity in the caller's drafts.
    async fn serve_for(
        &self,
        caller: &str,
        turn: &Arc<Turn>,
        held: &mut Found,
        mut signal: Signal,
        seat: Option<Seat>,
    ) -> Option<pb::TurnOutcome> {
        let (losses, held) = (&mut held.record.losses, &held.at);
        let (sender, mut activity) = mpsc::unbounded_channel();
        let live = Live::new(CancellationToken::new(), move |kind| drop(sender.send(kind)));
        live.begin(turn);
        let mut mail = self.ledger.signal(&held.name);
        let mut cursor = self.hear_notes(&held.name, 0, &live).await;
        let listen = async {
            loop {
                mail.raised().await;
                cursor = self.hear_notes(&held.name, cursor, &live).await;
            }
        };
        let watch = async {
            self.lost(held, &mut signal).await;
            live.interrupted.cancel();
            std::future::pending().await
        };
        let show = async {
            let (mut drafts, context) =
                (Drafts::default(), turn.request.context.clone().unwrap_or_default());
            let started = pb::TurnStarted {
                role: context.role,
                agent: turn.request.agent.clone(),
                step_number: context.step_number,
            };
            drafts.push(pb::activity::Kind::Started(started));
            loop {
                tokio::select! {
                    Some(kind) = activity.recv() => drafts.push(kind),
                    () = drafts.due() => drafts.flush(&self.ledger, caller, held.clone()).await,
                }
            }
        };
        tokio::select! {
            outcome = self.serve_here(turn, seat, losses, &live, || live.interrupted.cancelled()) => outcome,
            never = watch => never,
            never = show => never,
            never = listen => never,
        }
    }

    /// Returns the new cursor. A note that is missed here goes with the next prompt.
    async fn hear_notes(&self, name: &str, after: u64, live: &Live) -> u64 {
        let entries = self.ledger.read_log(name, pb::Log::Inbox, after).await.unwrap_or_default();
        for entry in &entries {
            if let Ok(Mail::Told(told)) = decode(&entry.value) {
                told.note().iter().for_each(|note| live.hear(wire::note(note)));
            }
        }
        entries.last().map_or(after, |last| last.number)
    }
}

/// Whether a worker dealt with it. One whose handler fails is not asked again.
async fn clean_up(seat: Option<Seat>, cleanup: &Cleanup) -> bool {
    let Some(seat) = seat else { return false };
    let Cleanup { agent, session_id } = cleanup.clone();
    let mut assignment = seat.assign(Order::Cleanup(pb::SessionClosed { agent, session_id }));
    while let Some(frame) = assignment.next().await {
        if let Frame::Error(error) = &frame {
            tracing::warn!(cleanup.agent, error = ?error.message, "a worker could not clean up a session");
        }
        if matches!(frame, Frame::Reply(_) | Frame::Error(_)) {
            return true;
        }
    }
    false
}
