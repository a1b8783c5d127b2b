//! The checkpoints of a model's or a coding agent's turn, by which no finished tool call is made twice.
//!
//! A turn writes nothing until it calls a tool. Its first checkpoint stores the turn, on condition
//! that the caller's claim holds, and each later one needs that stored turn to be ours still. A
//! checkpoint is a turn object with only the new messages, linked to the one before. They hang
//! from a ref of their own, which outlasts a failure, a stop and a crash.

use std::time::{Duration, Instant};

use threadle_proto::pb::turn_outcome::Kind;
use threadle_proto::{Problem, pb};
use threadle_record::{Millis, Object, ObjectId, Usage, canonical};
use threadle_service::ledger::decode;
use threadle_service::{Commit, now, problems};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::Gateway;
use crate::adapter::Adapter;
use crate::live::Live;
use crate::outcome::Transcript;
use crate::question::Asking;
use crate::stored::{Found, StoredTurn};
use crate::turn::Turn;

canonical! {
    struct Work {
        tip: Option<ObjectId>,
        started: Vec<String>,
        notes: Vec<String>,
        usage: Usage,
        model_calls: u32,
        /// The time that the turn has had, not counting time parked.
        elapsed: Millis,
        awaited: Option<Asking>,
    }
}

pub struct Journal {
    work: Work,
    work_at: pb::RefVersion,
    /// The stored turn: ours once `is_held`, and until then the one that ours will replace.
    turn_at: pb::RefVersion,
    is_held: bool,
    stored: watch::Sender<Option<pb::RefVersion>>,
    /// How many of the transcript's messages are in checkpoints.
    saved: usize,
    earlier: Duration,
    began: Instant,
    /// A commit runs in a task of its own, so that a stop never leaves its fate unknown.
    pending: Option<JoinHandle<Result<Vec<pb::RefState>, Problem>>>,
}

impl Journal {
    fn new(turn: &Turn) -> Self {
        Self {
            work: Work::default(),
            work_at: pb::RefVersion { name: turn.work_name(), version: 0 },
            turn_at: pb::RefVersion { name: turn.ref_name(), version: 0 },
            is_held: false,
            stored: watch::Sender::default(),
            saved: 0,
            earlier: Duration::ZERO,
            began: Instant::now(),
            pending: None,
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.earlier + self.began.elapsed()
    }

    async fn settle(&mut self) -> Result<(), Problem> {
        let Some(pending) = &mut self.pending else { return Ok(()) };
        let committed = pending.await;
        self.pending = None;
        let states = committed.map_err(problems::internal)??;
        self.work_at.version = states[0].version;
        if let Some(turn) = states.get(1) {
            (self.turn_at.version, self.is_held) = (turn.version, true);
            self.stored.send_replace(Some(self.turn_at.clone()));
        }
        Ok(())
    }
}

impl Gateway {
    pub async fn take_journalled(
        &self,
        turn: &Turn,
        adapter: &Adapter<'_>,
        live: &Live,
    ) -> Result<pb::TurnOutcome, Problem> {
        let (mut journal, mut transcript) = (Box::new(Journal::new(turn)), Transcript::default());
        let (mut signal, mut stored) =
            (self.ledger.signal(&journal.turn_at.name), journal.stored.subscribe());
        if turn.request.resumed {
            while let Some(found) = self.find_turn(&journal.turn_at.name).await? {
                if let Some(outcome) = found.outcome() {
                    return outcome;
                }
                if !found.held {
                    journal.turn_at = found.at;
                    break;
                }
                if let Some(outcome) = self.follow(turn, &found, live).await {
                    return Ok(outcome);
                }
            }
            if let Some(found) = self.ledger.get(&journal.work_at.name).await? {
                journal.work = decode(&found.value)?;
                journal.work_at.version = found.state.unwrap_or_default().version;
                journal.earlier = Duration::from_millis(journal.work.elapsed);
                transcript = self.replay(journal.work.clone()).await?;
                journal.saved = transcript.messages.len();
            }
        }
        let has_work = journal.work_at.version != 0;
        transcript.journal = Some(journal);
        if has_work {
            self.checkpoint(turn, &mut transcript).await?;
        }
        let unwanted = async {
            let held = tokio::select! {
                biased;
                Ok(held) = stored.wait_for(Option::is_some) => held.clone().unwrap_or_default(),
                () = live.abandoned.cancelled() => return,
            };
            self.lost(&held, &mut signal).await;
        };
        let stop =
            async { live.interrupted.run_until_cancelled(unwanted).await.unwrap_or_default() };
        let (transcript, result) = self.converse_from(transcript, turn, adapter, live, stop).await;
        let outcome = turn.conclude(&transcript, result);
        self.close_journal(transcript, outcome).await
    }

    /// What a turn had done by its last checkpoint, if it made any.
    pub async fn checkpointed(&self, work_name: &str) -> Result<Transcript, Problem> {
        let work =
            self.ledger.get(work_name).await?.map(|found| decode(&found.value)).transpose()?;
        self.replay(work.unwrap_or_default()).await
    }

    async fn replay(&self, work: Work) -> Result<Transcript, Problem> {
        let Work { tip, started, notes, usage, model_calls, awaited, .. } = work;
        let checkpoints = self.history.turns(tip, usize::MAX).await?;
        let messages = checkpoints.iter().flat_map(|it| it.messages.iter().cloned()).collect();
        Ok(Transcript { messages, usage, notes, model_calls, started, awaited, journal: None })
    }

    /// Returns once the transcript is on disk.
    pub async fn checkpoint(
        &self,
        turn: &Turn,
        transcript: &mut Transcript,
    ) -> Result<(), Problem> {
        let journal = transcript.journal.as_mut().expect("a model's turn has a journal");
        let (mut commit, mut tip) = (Commit::default(), journal.work.tip);
        let placement = if journal.is_held { None } else { Some(self.ledger.hold("").await?) };
        if transcript.messages.len() > journal.saved {
            tip = Some(commit.object(&Object::Turn(threadle_record::Turn {
                parent: tip,
                agent: turn.request.agent.clone(),
                messages: transcript.messages[journal.saved..].to_vec(),
                usage: Usage::default(),
                completed_at: now(),
            })));
        }
        journal.saved = transcript.messages.len();
        journal.work = Work {
            tip,
            started: transcript.started.clone(),
            notes: transcript.notes.clone(),
            usage: transcript.usage,
            model_calls: transcript.model_calls,
            elapsed: journal.elapsed().as_millis() as Millis,
            awaited: transcript.awaited.clone(),
        };
        commit.write(&journal.work_at.name, journal.work_at.version, &journal.work);
        if journal.is_held {
            commit.check(journal.turn_at.clone());
        } else {
            commit
                .write(&journal.turn_at.name, journal.turn_at.version, &StoredTurn::default())
                .placement = placement;
            turn.request.claim.iter().for_each(|claim| commit.check(claim.clone()));
        }
        let ledger = self.ledger.clone();
        journal.pending = Some(self.host.spawn_work(async move { ledger.commit(commit).await }));
        journal.settle().await
    }

    /// Stores a reply. After any other outcome only the checkpoints stay, for the next attempt.
    async fn close_journal(
        &self,
        transcript: Transcript,
        mut outcome: pb::TurnOutcome,
    ) -> Result<pb::TurnOutcome, Problem> {
        let mut journal = transcript.journal.expect("a model's turn has a journal");
        if let Err(problem) = journal.settle().await {
            tracing::debug!("the checkpoint of a stopped turn was not stored: {problem}");
        }
        if !journal.is_held {
            return Ok(outcome);
        }
        let mut work =
            Work { usage: Usage::default(), model_calls: 0, elapsed: 0, ..journal.work.clone() };
        match outcome.kind {
            Some(Kind::Replied(_)) => {
                let held = Found { at: journal.turn_at, record: StoredTurn::default(), held: true };
                return self.finish_turn(held, outcome, None).await;
            }
            // The turn is not over, so its messages and its usage are reported when it is.
            Some(Kind::Parked(_)) => {
                let partial = transcript.messages.last().filter(|it| it.interrupted).cloned();
                (outcome.messages, outcome.usage) =
                    (canonical::encode(&Vec::from_iter(partial)), None);
                (work.usage, work.model_calls) = (transcript.usage, transcript.model_calls);
                work.elapsed = journal.elapsed().as_millis() as Millis;
            }
            // Whoever tries again after a failure starts with fresh limits.
            Some(Kind::Failed(_)) | None => {}
        }
        let mut release = Commit::default();
        release.delete(&journal.turn_at.name);
        release.check(journal.turn_at);
        let mut both = release.clone();
        both.write(&journal.work_at.name, journal.work_at.version, &work);
        if self.ledger.commit(both).await.is_err() {
            problems::unless_conflict(self.ledger.commit(release).await)?;
        }
        Ok(outcome)
    }
}
