//! Lets one request at a time use a session, in the order that they came, across processes.
//!
//! Each request has a ticket: a ref that its gateway holds, and that carries the session's label
//! while it waits or runs. Afterwards the ticket keeps the result, for a retry to find.

use std::time::Duration;

use futures::StreamExt;
use threadle_proto::{Problem, pb};
use threadle_record::canonical::Blob;
use threadle_record::thread::{Mail, Request};
use threadle_record::{TurnId, canonical};
use threadle_service::ledger::decode;
use threadle_service::{Commit, Mode, Signal, problems};
use tonic::Code;

use crate::Gateway;

/// Nothing announces that the holder of a ticket or a turn has died, so those who wait look this often.
pub const LIVENESS_CHECK: Duration = Duration::from_millis(500);

canonical! {
    struct Record {
        fingerprint: u64,
        result: Option<Blob>,
    }
}

pub struct Ticket {
    pub at: pb::RefVersion,
    /// Where another server claims it if its own is gone. Empty if none is to.
    pub queue: &'static str,
    /// Tells this process's claim loop that the ticket is being worked on.
    pub working: Option<Signal>,
    label: String,
    fingerprint: u64,
}

pub enum Joined {
    InLine(Ticket),
    /// The request was made before, with this result.
    Done(Vec<u8>),
}

/// This gateway was taken for dead, and lost a ticket. Repeating the request works.
pub fn displaced() -> Problem {
    let message = "the request was taken from this gateway while it was out of touch";
    Problem::new(Code::Unavailable, "REPLICA_DISPLACED", message)
}

impl Gateway {
    /// Whoever gets a ticket must [`finish`](Ticket::finish) it or [`leave`](Self::leave_line).
    pub async fn join_line(&self, mut ticket: Ticket) -> Result<Joined, Problem> {
        loop {
            ticket.working = None;
            let Some(earlier) = self.ledger.get(&ticket.at.name).await? else {
                let mut commit = Commit::default();
                self.issue(&mut ticket, &mut commit).await?;
                match problems::unless_conflict(self.ledger.commit(commit).await)? {
                    Some(states) => ticket.at.version = states[0].version,
                    None => continue,
                }
                return Ok(Joined::InLine(ticket));
            };
            if let Some(result) = ticket.result_in(&earlier)? {
                return Ok(Joined::Done(result));
            }
            self.outlast(earlier).await?;
        }
    }

    /// The result of the ticket's request, if that was made before and has one.
    pub async fn earlier_result(&self, ticket: &Ticket) -> Result<Option<Vec<u8>>, Problem> {
        self.ledger.get(&ticket.at.name).await?.map_or(Ok(None), |found| ticket.result_in(&found))
    }

    /// Has the commit create the ticket, held by this process.
    pub async fn issue(&self, ticket: &mut Ticket, commit: &mut Commit) -> Result<(), Problem> {
        let queue = if self.host.mode == Mode::Server { ticket.queue } else { "" };
        let holder = self.ledger.hold(queue).await?;
        ticket.working = Some(self.ledger.signal(&ticket.at.name));
        let write = commit.write(&ticket.at.name, 0, &ticket.unfinished());
        (write.labels, write.placement) =
            (Some(pb::Labels { labels: vec![ticket.label.clone()] }), Some(holder));
        Ok(())
    }

    /// Leaves a ticket that we hold for another server to claim.
    pub async fn hand_over(&self, ticket: &Ticket) -> Result<(), Problem> {
        let mut commit = Commit::default();
        commit.write(&ticket.at.name, ticket.at.version, &ticket.unfinished()).placement =
            Some(pb::Placement { queue: ticket.queue.to_owned(), ..Default::default() });
        problems::unless_conflict(self.ledger.commit(commit).await).map(drop)
    }

    /// Whether a live process holds the ticket, or a server is about to. A command cannot know that
    /// there is one.
    pub fn is_attended(&self, ticket: &pb::Ref) -> bool {
        let is_queued = ticket.placement.as_ref().is_some_and(|it| !it.queue.is_empty());
        ticket.held || (is_queued && self.host.mode == Mode::Server)
    }

    /// Whether nobody has a ticket in the line that this one is for.
    pub async fn is_line_empty(&self, ticket: &Ticket) -> Result<bool, Problem> {
        let any = pb::ListRefsRequest {
            labels: vec![ticket.label.clone()],
            page_size: 1,
            ..Default::default()
        };
        Ok(self.ledger.list(any).await?.is_empty())
    }

    /// Waits until every ticket ahead of this one is finished or abandoned.
    pub async fn wait_in_line(&self, ticket: &Ticket) -> Result<(), Problem> {
        let position = self.ledger.get(&ticket.at.name).await?.map_or(1, |own| own.position);
        let ahead = pb::ListRefsRequest {
            labels: vec![ticket.label.clone()],
            before_position: position,
            page_size: 1,
            ..Default::default()
        };
        while let Some(next) = self.ledger.list(ahead.clone()).await?.pop() {
            self.outlast(next).await?;
        }
        Ok(())
    }

    /// Waits a while for another's ticket to change, or removes it if its holder is dead.
    pub async fn outlast(&self, other: pb::Ref) -> Result<(), Problem> {
        if self.host.draining.is_cancelled() {
            return Err(problems::stopping());
        }
        if self.is_attended(&other) {
            let _ = tokio::time::timeout(LIVENESS_CHECK, self.ledger.watch(&other.name, 0).next())
                .await;
            return Ok(());
        }
        let version = other.state.unwrap_or_default().version;
        self.leave_line(pb::RefVersion { name: other.name, version }).await
    }

    /// Deletes a ticket, unless it has been finished meanwhile.
    pub async fn leave_line(&self, ticket: pb::RefVersion) -> Result<(), Problem> {
        let mut commit = Commit::default();
        commit.delete(&ticket.name);
        commit.check(ticket);
        problems::unless_conflict(self.ledger.commit(commit).await).map(drop)
    }
}

impl Ticket {
    /// A ticket that is not in the ledger yet.
    pub fn new(scope: &str, session: &str, request: &Request) -> Self {
        let at = pb::RefVersion { name: TurnId::ticket_prefix(scope) + &request.id, version: 0 };
        let label = format!("line={session}");
        Self { at, queue: "", working: None, label, fingerprint: request.fingerprint }
    }

    fn result_in(&self, earlier: &pb::Ref) -> Result<Option<Vec<u8>>, Problem> {
        let record: Record = decode(&earlier.value)?;
        if record.fingerprint != self.fingerprint {
            return Err(problems::request_id_reused());
        }
        Ok(record.result.map(|result| result.0))
    }

    fn unfinished(&self) -> Record {
        Record { fingerprint: self.fingerprint, result: None }
    }

    pub fn finish(&self, commit: &mut Commit, result: Vec<u8>) {
        let record = Record { fingerprint: self.fingerprint, result: Some(Blob(result)) };
        let write = commit.write(&self.at.name, self.at.version, &record);
        (write.labels, write.placement) =
            (Some(pb::Labels::default()), Some(pb::Placement::default()));
        commit.append(&self.at.name, pb::Log::Events, &Mail::Wake);
    }
}
