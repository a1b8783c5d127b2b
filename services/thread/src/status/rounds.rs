//! What happens while a supervisor is open: round after round, it looks at its project's work,
//! does the upkeep that is due and that its budget allows, and writes reminders.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_stream::try_stream;
use futures::future::join_all;
use futures::{Stream, StreamExt};
use threadle_proto::pb::WorkState;
use threadle_proto::{Problem, pb};
use threadle_record::chat::Chat;
use threadle_record::{Millis, Usage};
use threadle_service::ledger::decode;
use threadle_service::{Commit, now, problems, wire, with_heartbeats};
use threadle_status::{Source, Standing};
use tokio_util::sync::CancellationToken;

use super::reminders::Tally;
use super::subject::Subject;
use super::supervisor::Desk;
use super::upkeep::Kept;
use crate::Threads;

const PAUSE: Duration = Duration::from_millis(500);
/// The pause is at least this many times what it took to look, however much work there is.
const IDLE_SHARE: u32 = 20;
const REQUESTS_AT_ONCE: u64 = 4;
/// What is set aside for a reply, until its cost is known.
const REPLY_TOKENS: u64 = 500;
/// How long upkeep rests when no request has reached a model, as while a provider is down.
const REST: Millis = 60_000;

struct Rounds {
    threads: Arc<Threads>,
    supervisor: Chat,
    opened_at: Millis,
    caught_up: bool,
    rests_until: Millis,
    /// The work that was active in the last round, or that finished too lately for a reminder.
    followed: HashSet<String>,
    tally: Tally,
}

/// What a round's upkeep came to.
#[derive(PartialEq)]
enum Upkeep {
    NoneToDo,
    Done,
    Elsewhere,
}

impl Threads {
    pub(super) async fn supervise(
        self: Arc<Self>,
        id: &str,
    ) -> Result<impl Stream<Item = Result<pb::SuperviseResponse, Problem>> + use<>, Problem> {
        let mut rounds = Rounds {
            supervisor: self.supervisor(id).await?,
            threads: self,
            opened_at: now(),
            caught_up: false,
            rests_until: 0,
            followed: HashSet::new(),
            tally: Tally::default(),
        };
        let mut last = rounds.response().await?;
        let mut sent = last;
        let changes = try_stream! {
            yield sent;
            loop {
                let pause = Box::pin(rounds.round()).await?;
                let response = rounds.response().await?;
                if std::mem::replace(&mut sent, response) != response {
                    yield response;
                }
                let rest = rounds.threads.host.draining.run_until_cancelled(tokio::time::sleep(pause));
                rest.await.ok_or_else(problems::stopping)?;
            }
        };
        Ok(with_heartbeats(Box::pin(changes)).map(move |change: Option<Result<_, Problem>>| {
            last = change.unwrap_or(Ok(last))?;
            Ok(last)
        }))
    }

    /// Makes the requests that `set_aside` tokens were reserved for, and lets go of the desk.
    async fn do_upkeep(
        &self,
        supervisor: &Chat,
        due: Vec<(Subject, Source)>,
        set_aside: u64,
        unwanted: CancellationToken,
    ) -> Result<Vec<Kept>, Problem> {
        let requests = due.iter().map(|(subject, level)| {
            unwanted.run_until_cancelled(async {
                let model = self.upkeep_model("", Some(&supervisor.agent))?;
                self.read_up(subject, *level, &model, "").await
            })
        });
        let (mut kept, mut refund) = (Vec::new(), set_aside);
        let share = set_aside / due.len() as u64;
        for outcome in join_all(requests).await {
            let failure = |it: Problem| Kept { answer: Err(it.message), usage: Usage::default() };
            let outcome = outcome.map(|outcome| outcome.unwrap_or_else(failure));
            // A request whose cost is unknown keeps what was set aside for it.
            if outcome.as_ref().is_none_or(|it| it.answer.is_ok() && it.usage.total() == 0) {
                refund -= share;
            }
            kept.extend(outcome);
        }
        let name = Desk::ref_name(supervisor);
        while let Some(found) = self.patient.get(&name).await? {
            let (mut desk, mut commit): (Desk, _) = (decode(&found.value)?, Commit::default());
            desk.spent = desk.spent.saturating_sub(refund);
            for Kept { usage, .. } in &kept {
                desk.usage += *usage;
                desk.spent = desk.spent.saturating_add(usage.total());
            }
            let version = found.state.unwrap_or_default().version;
            commit.write(&name, version, &desk).placement = Some(pb::Placement::default());
            if problems::unless_conflict(self.patient.commit(commit).await)?.is_some() {
                break;
            }
        }
        Ok(kept)
    }
}

impl Rounds {
    async fn response(&self) -> Result<pb::SuperviseResponse, Problem> {
        let name = Desk::ref_name(&self.supervisor);
        let (desk, _) = self.threads.read_or_default::<Desk>(&name).await?;
        Ok(pb::SuperviseResponse {
            usage: Some(wire::usage(desk.usage)),
            tokens_left: desk.tokens_left(self.threads.host.config.status.hourly_tokens),
            caught_up: self.caught_up,
        })
    }

    /// Returns how long to pause before the next.
    async fn round(&mut self) -> Result<Duration, Problem> {
        let (threads, began, looked_at) = (Arc::clone(&self.threads), Instant::now(), now());
        self.supervisor = threads.supervisor(&self.supervisor.id.to_string()).await?;
        // Read first, so that upkeep which another stream does meanwhile makes ours conflict.
        let desk = threads.ledger.get(&Desk::ref_name(&self.supervisor)).await?;
        let mut subjects = threads.supervised(&self.supervisor).await?;
        for subject in &subjects {
            self.followed.remove(&subject.id);
        }
        // An old thread that finishes is not among the newest finished.
        for id in self.followed.drain() {
            subjects.extend(threads.subject(&id).await.ok());
        }
        subjects.sort_by_cached_key(|it| (it.state() != WorkState::Blocked, !it.updated_at()));
        let pause = PAUSE.max(began.elapsed() * IDLE_SHARE);

        let upkeep = self.upkeep(desk.unwrap_or_default(), &subjects).await?;
        let is_first = !self.caught_up && upkeep == Upkeep::NoneToDo;
        let mut reminded_to = 0;
        if upkeep == Upkeep::NoneToDo {
            let tally = std::mem::take(&mut self.tally);
            reminded_to =
                threads.remind(&self.supervisor, &subjects, tally, looked_at, is_first).await?;
        }
        self.caught_up |= is_first;
        let is_owed =
            |it: &Subject| it.state() != WorkState::Finished || it.changed_at() > reminded_to;
        self.followed = subjects.into_iter().filter(is_owed).map(|it| it.id).collect();
        Ok(if upkeep == Upkeep::Done { Duration::ZERO } else { pause })
    }

    async fn level_due(&self, subject: &Subject) -> Result<Option<Source>, Problem> {
        let config = &self.threads.host.config.status;
        let digest = subject.digest.as_deref();
        let has_moved =
            digest.and_then(|it| it.whole).is_some_and(|it| it.tip != subject.tip_key());
        // Only a thread's head can tell that it has entered a new phase.
        let head = match subject.thread() {
            Some(_) if has_moved => self.threads.tip_of(subject).await?,
            _ => None,
        };
        let (updated_at, is_free_form) = (subject.updated_at(), subject.chat().is_some());
        let work = Standing { mark: subject.mark(head.as_ref()), updated_at, is_free_form };
        // What happened before the supervisor was opened is caught up on at once.
        let debounce = if updated_at <= self.opened_at { Duration::ZERO } else { config.debounce };
        Ok(digest.unwrap_or(&Default::default()).due(work, debounce, config.refresh_after))
    }

    /// Makes a few of the requests that are due, for the first of the subjects. `found` is the desk.
    async fn upkeep(&mut self, found: pb::Ref, subjects: &[Subject]) -> Result<Upkeep, Problem> {
        let (threads, name) = (Arc::clone(&self.threads), Desk::ref_name(&self.supervisor));
        if found.held {
            return Ok(Upkeep::Elsewhere);
        }
        let mut desk: Desk =
            if found.value.is_empty() { Desk::default() } else { decode(&found.value)? };
        let config = &threads.host.config.status;
        let share = u64::from(config.request_tokens) + REPLY_TOKENS;
        let room = REQUESTS_AT_ONCE.min(desk.tokens_left(config.hourly_tokens) / share) as usize;
        let mut due = Vec::new();
        for subject in subjects.iter().filter(|it| it.state() != WorkState::Finished) {
            if now() < self.rests_until || due.len() == room.max(1) {
                break;
            }
            due.extend(self.level_due(subject).await?.map(|level| (subject.clone(), level)));
        }
        self.tally.is_out_of_tokens = due.len() > room;
        if due.is_empty() || room == 0 {
            return Ok(Upkeep::NoneToDo);
        }

        // In a task of its own, so that the desk is let go of even if the supervisor is closed.
        let (unwanted, supervisor) = (threads.host.draining.child_token(), self.supervisor.clone());
        let _when_dropped = unwanted.clone().drop_guard();
        let task = self.threads.host.spawn_work(async move {
            let (set_aside, mut commit) = (share * due.len() as u64, Commit::default());
            desk.set_aside(set_aside);
            commit.write(&name, found.state.unwrap_or_default().version, &desk).placement =
                Some(threads.patient.hold("").await?);
            match problems::unless_conflict(threads.patient.commit(commit).await)? {
                Some(_) => threads.do_upkeep(&supervisor, due, set_aside, unwanted).await,
                None => Ok(Vec::new()),
            }
        });
        let kept = task.await.map_err(problems::internal)??;
        if !kept.is_empty() && kept.iter().all(|it| it.answer.is_err() && it.usage.total() == 0) {
            self.rests_until = now() + REST;
        }
        kept.into_iter().for_each(|kept| self.tally.add(kept));
        Ok(Upkeep::Done)
    }
}
