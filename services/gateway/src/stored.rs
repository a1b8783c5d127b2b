//! Turns that are stored in a ref of their own, and so outlive whoever asked for them.
//!
//! A command starts only once its turn is stored, on condition that the caller's claim holds. Its
//! outcome is stored before the caller hears of it, so finished work is never done again.

use futures::StreamExt;
use prost::Message as _;
use threadle_config::Command;
use threadle_proto::{Problem, pb};
use threadle_record::canonical;
use threadle_record::canonical::Blob;
use threadle_record::thread::Mail;
use threadle_service::ledger::decode;
use threadle_service::{Commit, Signal, problems};

use crate::Gateway;
use crate::adapter::Adapter;
use crate::line::LIVENESS_CHECK;
use crate::live::Live;
use crate::outcome::{self, Fault};
use crate::turn::Turn;

canonical! {
    pub struct StoredTurn {
        /// The request on whose behalf the turn was started.
        pub requester: String,
        /// A `TurnRequest`, while the turn is queued for a worker.
        pub request: Blob,
        /// A `TurnOutcome`, once the turn is over.
        pub outcome: Option<Blob>,
        /// How many workers were lost while they had it.
        pub losses: u32,
    }
}

/// A stored turn as it was read, or as we hold it.
pub struct Found {
    pub at: pb::RefVersion,
    pub record: StoredTurn,
    pub held: bool,
}

impl Found {
    pub fn new(found: pb::Ref) -> Result<Self, Problem> {
        let version = found.state.unwrap_or_default().version;
        Ok(Self {
            record: decode(&found.value)?,
            at: pb::RefVersion { name: found.name, version },
            held: found.held,
        })
    }

    pub fn outcome(&self) -> Option<Result<pb::TurnOutcome, Problem>> {
        let outcome = pb::TurnOutcome::decode(self.record.outcome.as_ref()?.0.as_slice());
        Some(outcome.map(|outcome| self.label(outcome)).map_err(problems::damaged))
    }

    /// Tells the caller which ref the outcome belongs to.
    pub fn label(&self, outcome: pb::TurnOutcome) -> pb::TurnOutcome {
        pb::TurnOutcome { stored: Some(self.at.clone()), ..outcome }
    }
}

impl Gateway {
    pub async fn find_turn(&self, name: &str) -> Result<Option<Found>, Problem> {
        self.ledger.get(name).await?.map(Found::new).transpose()
    }

    /// Writes the turn's ref over `version`, if the caller's claim holds. `None` means that another
    /// gateway wrote it first.
    pub async fn store_turn(
        &self,
        turn: &Turn,
        version: u64,
        record: StoredTurn,
        placement: pb::Placement,
    ) -> Result<Option<Found>, Problem> {
        let (name, mut commit) = (turn.ref_name(), Commit::default());
        commit.write(&name, version, &record).placement = Some(placement);
        if let Some(claim) = &turn.request.claim {
            commit.check(claim.clone());
        }
        match self.ledger.commit(commit).await {
            Ok(states) => Ok(Some(Found {
                at: pb::RefVersion { name, version: states[0].version },
                record,
                held: true,
            })),
            Err(problem) if problems::is_conflict(&problem) => {
                let now =
                    self.ledger.get(&name).await?.and_then(|found| found.state).unwrap_or_default();
                // If the turn's ref is as we expected, it is the caller that lost its claim.
                if now.version == version { Err(problem) } else { Ok(None) }
            }
            Err(problem) => Err(problem),
        }
    }

    /// Stores the outcome of a turn that we hold, and wakes `caller` if it is parked.
    pub async fn finish_turn(
        &self,
        mut held: Found,
        outcome: pb::TurnOutcome,
        caller: Option<&str>,
    ) -> Result<pb::TurnOutcome, Problem> {
        let record =
            StoredTurn { outcome: Some(Blob(outcome.encode_to_vec())), ..StoredTurn::default() };
        let mut commit = Commit::default();
        commit.write(&held.at.name, held.at.version, &record).placement =
            Some(pb::Placement::default());
        commit.append(&held.at.name, pb::Log::Events, &Mail::Wake);
        if let Some(caller) = caller {
            commit.append(caller, pb::Log::Inbox, &Mail::Wake);
        }
        match self.ledger.commit(commit).await {
            Ok(states) => held.at.version = states[0].version,
            // The turn was taken from us. If our caller still holds its own claim, it can use this.
            Err(problem) if problems::is_conflict(&problem) => {}
            Err(problem) => return Err(problem),
        }
        Ok(held.label(outcome))
    }

    /// Waits until a ref that we hold is deleted or taken over.
    pub async fn lost(&self, held: &pb::RefVersion, signal: &mut Signal) {
        loop {
            signal.raised().await;
            if self.is_at(held).await == Ok(false) {
                return;
            }
        }
    }

    pub async fn is_at(&self, held: &pb::RefVersion) -> Result<bool, Problem> {
        let state = self.ledger.get(&held.name).await?.and_then(|found| found.state);
        Ok(state.is_some_and(|state| state.version == held.version))
    }

    /// Waits a while for a turn that a live gateway holds. It has an outcome if the caller leaves.
    pub async fn follow(&self, turn: &Turn, found: &Found, live: &Live) -> Option<pb::TurnOutcome> {
        let mut events = self.ledger.watch(&found.at.name, 0);
        tokio::select! {
            () = live.unwanted() => Some(found.label(turn.conclude(&Default::default(), Err(Fault::stopped())))),
            _ = tokio::time::timeout(LIVENESS_CHECK, events.next()) => None,
        }
    }

    pub async fn take_stored(
        &self,
        turn: &Turn,
        command: &Command,
        live: &Live,
    ) -> Result<pb::TurnOutcome, Problem> {
        let name = turn.ref_name();
        let mut found = None;
        loop {
            if let Some(found) = &found
                && let Some(outcome) = self.settle(turn, command, found, live).await?
            {
                return Ok(outcome);
            }
            if found.as_ref().is_none_or(|found| !found.held) {
                let signal = self.ledger.signal(&name);
                let record = StoredTurn {
                    requester: turn.request.requester.clone(),
                    ..StoredTurn::default()
                };
                let version = found.as_ref().map_or(0, |found| found.at.version);
                if let Some(held) =
                    self.store_turn(turn, version, record, self.ledger.hold("").await?).await?
                {
                    if found.is_some() {
                        live.notice(
                            "an earlier run of this command was interrupted; running it again",
                        );
                    }
                    return self.run_held(turn, command, held, signal, live).await;
                }
            }
            found = self.find_turn(&name).await?;
        }
    }

    /// The outcome of a turn that was started before, unless it must be looked at or run again.
    async fn settle(
        &self,
        turn: &Turn,
        command: &Command,
        found: &Found,
        live: &Live,
    ) -> Result<Option<pb::TurnOutcome>, Problem> {
        if let Some(outcome) = found.outcome() {
            return outcome.map(Some);
        }
        if found.held {
            return Ok(self.follow(turn, found, live).await);
        }
        let nobody_asked_again = found.record.requester == turn.request.requester;
        Ok((nobody_asked_again && !command.idempotent && !turn.is_question()).then(|| {
            found.label(outcome::failed(
                "a crash interrupted the command, so it may have done part of its work; \
                 resume to run it again, or set `idempotent = true` on the agent",
            ))
        }))
    }

    async fn run_held(
        &self,
        turn: &Turn,
        command: &Command,
        held: Found,
        mut signal: Signal,
        live: &Live,
    ) -> Result<pb::TurnOutcome, Problem> {
        let stop = async {
            tokio::select! {
                () = live.interrupted.cancelled() => {}
                () = self.lost(&held.at, &mut signal) => {}
            }
        };
        let (transcript, result) =
            self.converse(turn, &Adapter::Command(command), live, stop).await;
        self.finish_turn(held, turn.conclude(&transcript, result), None).await
    }
}
