//! The progress events that follow from the end of a thread's or a chat's own event log.

use threadle_proto::{Problem, pb};
use threadle_record::chat::{self, Chat};
use threadle_record::human::{Question, QuestionState};
use threadle_record::thread::{self, Rest, StateChange, Thread};
use threadle_record::{Millis, Object, Step};
use threadle_service::ledger::decode;
use threadle_status::{Change, Events, Source, line};

use super::{asked, phase, reply, result, suspended, turn_of};
use crate::Threads;
use crate::status::subject::{Subject, Work};

/// Enough for twenty events, even if half of the entries make none.
const ENTRIES: u64 = 48;

/// Replays a log, remembering what each field was so that an event can say what changed.
#[derive(Default)]
struct Replay<'a> {
    root: &'a str,
    events: Events,
    /// The time of the latest entry that has one.
    at: Millis,
    phase: String,
    progress: String,
    next_step: String,
    stoppage: String,
}

impl Replay<'_> {
    fn note(&mut self, change: Change, texts: [&str; 2]) {
        self.events.add(change, texts, Source::Record, self.at);
    }

    fn progress(&mut self, now: String) {
        let before = std::mem::replace(&mut self.progress, now.clone());
        // The same result again is a repeat to count, and no empty change.
        self.note(Change::ProgressUpdated, [if before == now { "" } else { &before }, &now]);
    }

    fn next_role(&mut self, role: &str) {
        let before = std::mem::replace(&mut self.next_step, turn_of(role));
        self.note(Change::NextStepChanged, [&before, &turn_of(role)]);
    }

    fn stoppage(&mut self, now: String) {
        let before = std::mem::replace(&mut self.stoppage, now.clone());
        if before != now {
            self.note(Change::BlockerResolved, [&before, ""]);
            self.note(Change::BlockerAdded, ["", &now]);
        }
    }

    fn step(&mut self, step: &Step) {
        if !self.progress.is_empty() && step.revises.is_none() {
            self.next_role(&step.role);
        }
        self.at = step.completed_at;
        let (role, began) = phase(step);
        let before = std::mem::replace(&mut self.phase, role.to_owned());
        if began == step.number {
            self.note(Change::PhaseChanged, [&before, role]);
        }
        self.progress(result(step, self.root));
    }

    fn state(&mut self, change: &StateChange) {
        self.at = change.at;
        let is_suspended = change.rest == Some(Rest::Suspended);
        self.stoppage(if is_suspended {
            suspended(&change.reason, self.root)
        } else {
            String::new()
        });
        let end = match change.rest {
            Some(Rest::Ended) => "ended",
            Some(Rest::Cancelled) => "cancelled",
            _ => return,
        };
        let before = std::mem::replace(&mut self.phase, end.to_owned());
        self.note(Change::PhaseChanged, [&before, end]);
        if change.rest == Some(Rest::Ended) {
            self.note(Change::HandoffReady, ["", "it has ended"]);
        }
    }

    fn question(&mut self, question: &Question) {
        self.at = self.at.max(question.asked_at);
        let text = asked(question, self.root);
        match question.state {
            QuestionState::Open => self.note(Change::BlockerAdded, ["", &text]),
            _ => self.note(Change::BlockerResolved, [&text, ""]),
        }
    }

    fn turn(&mut self, turn: &Object, error: &str) {
        if let Object::Turn(turn) = turn {
            self.at = turn.completed_at;
        }
        let failure = line(error, self.root);
        self.stoppage(if error.is_empty() { failure } else { format!("Failed: {failure}") });
        self.progress(reply(turn, self.root));
    }
}

impl Threads {
    pub(super) async fn recorded_events(&self, subject: &Subject) -> Result<Events, Problem> {
        let name = match &subject.work {
            Work::Thread(thread) => Thread::ref_name(thread.id),
            Work::Chat(chat) => Chat::ref_name(chat.id),
        };
        let mut replay = Replay { root: subject.root(), ..Replay::default() };
        let mut cursor = subject.cursor.saturating_sub(ENTRIES);
        while cursor < subject.cursor {
            let entries = self.ledger.read_log(&name, pb::Log::Events, cursor).await?;
            cursor = entries.last().map_or(subject.cursor, |last| last.number);
            for entry in entries.iter().filter(|entry| entry.number <= subject.cursor) {
                self.replay_entry(&mut replay, subject, &entry.value).await?;
            }
        }
        if let Some(thread) = subject.thread().filter(|thread| thread.head.is_some()) {
            replay.next_role(&thread.next_role);
        }
        Ok(replay.events)
    }

    async fn replay_entry(
        &self,
        replay: &mut Replay<'_>,
        subject: &Subject,
        entry: &[u8],
    ) -> Result<(), Problem> {
        match &subject.work {
            Work::Thread(_) => match decode(entry)? {
                thread::Event::StepMade(id) => replay.step(&self.ledger.step(id).await?),
                thread::Event::StateChanged(change) => replay.state(&change),
                thread::Event::Question(question) => replay.question(&question),
                _ => {}
            },
            Work::Chat(_) => match decode(entry)? {
                chat::Event::Replied(reply) => {
                    replay.turn(&self.ledger.object(reply.object).await?, &reply.error);
                }
                chat::Event::Question(question) => replay.question(&question),
                _ => {}
            },
        }
        Ok(())
    }
}
