//! Makes a status document from the record, at no cost in tokens, and lays the digest over it.

mod events;
mod limits;

use serde_json::Value;
use threadle_proto::pb::{StatusSource, WorkKind, WorkState};
use threadle_proto::{Problem, pb, timestamp};
use threadle_record::chat::State;
use threadle_record::human::Question;
use threadle_record::thread::{Rest, Thread};
use threadle_record::{Message, Object, Speaker, Step};
use threadle_service::{now, wire};
use threadle_status::{Mark, clipped, folder_of, line, name};
use threadle_workflow::END;

use super::subject::{Subject, Work};
use crate::Threads;
use crate::place::read_output;

const FIELDS: usize = 8;
const QUESTIONS: usize = 5;
const RESULT_CHARS: usize = 300;

/// A step's status and fields, and the start of its text.
fn result(step: &Step, root: &str) -> String {
    let output = read_output(&step.output).unwrap_or_default();
    let fields = output.iter().filter(|(name, _)| *name != "$status").take(FIELDS);
    // On a line of its own, a value that is a diff is known for one.
    let fields = fields.map(|(name, value)| match value {
        Value::String(text) => line(&format!("{name}:\n{text}"), root),
        other => line(&format!("{name}: {other}"), root),
    });
    let texts = fields.chain([line(&step.body, root)]).filter(|text| !text.is_empty());
    let said = format!("{} replied {}", step.role, step.status);
    clipped(&[said].into_iter().chain(texts).collect::<Vec<_>>().join("; "), RESULT_CHARS)
}

/// The last thing that the agent said in a chat's turn.
fn reply(turn: &Object, root: &str) -> String {
    let Object::Turn(turn) = turn else { return String::new() };
    let said = turn.messages.iter().rev().filter(|it| it.speaker == Speaker::Assistant);
    let mut lines = said.map(Message::text).map(|text| line(&text, root));
    lines.find(|text| !text.is_empty()).unwrap_or_default()
}

/// A thread's phase is the role that joined it last. Returns that, and the step at which it did.
/// So two roles that hand work back and forth stay in one phase.
fn phase(head: &Step) -> (&str, u32) {
    let others = head.others.iter().map(|other| (other.role.as_str(), other.began));
    others.fold((&head.role, head.session_began), |a, b| if b.1 > a.1 { b } else { a })
}

fn asked(question: &Question, root: &str) -> String {
    let wants = if question.approval { "Needs approval" } else { "Asks" };
    format!("{wants}: {}", line(&question.text, root))
}

fn suspended(reason: &str, root: &str) -> String {
    format!("Suspended: {}", line(reason, root))
}

fn turn_of(role: &str) -> String {
    match role {
        "" => String::new(),
        END => "End the thread".to_owned(),
        role => format!("{role} takes the next step"),
    }
}

fn next_in_thread(subject: &Subject, thread: &Thread) -> String {
    let wait = thread.run.as_ref().filter(|_| subject.is_running).and_then(|run| run.wait.as_ref());
    match wait {
        Some(wait) => format!("{} waits for {}", thread.next_role, subject.line(&wait.waiting_for)),
        None if subject.stoppage().is_some() => {
            format!("Resume it: {}", turn_of(&thread.next_role))
        }
        None => turn_of(&thread.next_role),
    }
}

impl Subject {
    /// How far it has got, given its last step or turn.
    pub(super) fn mark(&self, tip: Option<&Object>) -> Mark {
        let phase = if let Some(Object::Step(head)) = tip { phase(head).1 } else { 0 };
        Mark { cursor: self.cursor, tip: self.tip_key(), phase, at: now() }
    }

    fn recorded(&self, tip: Option<&Object>) -> pb::StatusDocument {
        let (facts, root, state) = (self.facts(), self.root(), self.state());
        let [project, device, folder, who] =
            [&*facts.project, &facts.device, &folder_of(root), self.name()].map(name);
        let mut document = pb::StatusDocument {
            id: self.id.clone(),
            kind: self.kind().into(),
            state: state.into(),
            display_name: match self.kind() {
                WorkKind::Imported => format!("{who} in {folder} on {device}"),
                _ => format!("{who} in {folder}"),
            },
            project,
            device,
            folder,
            goal: self.line(self.title()),
            phase: "not started".to_owned(),
            key_files: facts.files.clone(),
            key_commands: facts.commands.clone(),
            updated_at: Some(timestamp(self.updated_at())),
            updated_from: StatusSource::Record.into(),
            ..Default::default()
        };
        let stoppage = match &self.work {
            Work::Thread(thread) => {
                if let Some(Object::Step(head)) = tip {
                    document.phase = phase(head).0.to_owned();
                    document.progress = format!("Step {}: {}", head.number, result(head, root));
                }
                if state == WorkState::Finished {
                    let ended = thread.rest == Rest::Ended;
                    document.phase = if ended { "ended" } else { "cancelled" }.to_owned();
                }
                document.next_step = next_in_thread(self, thread);
                document.usage = Some(wire::usage(thread.usage));
                self.stoppage().map(|reason| suspended(reason, root))
            }
            Work::Chat(chat) => {
                if let Some(turn) = tip {
                    (document.phase, document.progress) =
                        ("conversation".into(), reply(turn, root));
                }
                let next = match chat.state {
                    _ if state == WorkState::Finished => {
                        document.phase = "closed".to_owned();
                        ""
                    }
                    _ if self.is_running => "The agent is replying",
                    State::Paused => "Resume it",
                    _ if chat.imported.is_some() => "",
                    _ => "Send it a message",
                };
                document.next_step = next.to_owned();
                document.usage = Some(wire::usage(chat.usage));
                self.stoppage().map(|error| format!("Failed: {error}"))
            }
        };
        if state == WorkState::Blocked {
            let questions = self.questions.iter().take(QUESTIONS).map(|it| asked(it, root));
            document.blockers = stoppage.into_iter().chain(questions).collect();
            if let Some(question) = self.questions.first() {
                document.next_step = format!("Answer question {:.10}", question.id);
            }
        }
        document
    }
}

impl Threads {
    pub(super) async fn tip_of(&self, subject: &Subject) -> Result<Option<Object>, Problem> {
        match subject.tip() {
            Some(tip) => self.ledger.object(tip).await.map(Some),
            None => Ok(None),
        }
    }

    /// The document without its events, for one read.
    pub(super) async fn summary(&self, subject: &Subject) -> Result<pb::StatusDocument, Problem> {
        let tip = self.tip_of(subject).await?;
        let mut document = subject.recorded(tip.as_ref());
        limits::describe(&mut document, subject, tip.as_ref(), &self.host.config);
        if let Some(digest) = &subject.digest {
            digest.overlay(&mut document, subject.mark(tip.as_ref()), subject.updated_at());
            document.upkeep_usage = Some(wire::usage(digest.usage));
        }
        Ok(document)
    }

    pub(super) async fn document(&self, subject: &Subject) -> Result<pb::StatusDocument, Problem> {
        let written = subject.digest.as_ref().map(|it| it.events.clone()).unwrap_or_default();
        let events = self.recorded_events(subject).await?.merged(written).shown();
        Ok(pb::StatusDocument { events, ..self.summary(subject).await? })
    }

    pub(super) async fn status(&self, id: &str) -> Result<pb::StatusDocument, Problem> {
        self.document(&self.subject(id).await?).await
    }
}
