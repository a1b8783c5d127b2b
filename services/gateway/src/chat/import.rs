//! Read-only chats, whose turns are read from a coding agent's log.
//!
//! A chat's id is derived from its log's, and a piece is added only where the last one ended, in
//! one commit. So no record is added twice, whoever sends it and however often.

use threadle_proto::{Problem, pb};
use threadle_record::chat::{Chat, Event, Imported, Prompt, Reply, Rights, State, TurnEntry};
use threadle_record::thread::Request;
use threadle_record::{
    Field, Message, Millis, Object, Part, Quote, Reasoning, SessionId, Speaker, Summary, ToolCall,
    ToolResult, Turn, Usage,
};
use threadle_service::{Commit, Workspace, now, problems, tombstone, wire};
use tonic::Code;

use super::{Stored, life, send};
use crate::Gateway;

const MAX_NAME_BYTES: usize = 4096;

impl Gateway {
    /// The log's chat, with the piece if that is the next. `None` if it has no chat.
    pub(super) async fn import(
        &self,
        asked: pb::ImportSessionRequest,
        maker: Option<Rights>,
    ) -> Result<Option<Stored>, Problem> {
        let log = checked(asked.log.unwrap_or_default())?;
        let messages = asked.messages.into_iter().map(|message| self.recorded(message));
        let messages = messages.collect::<Result<Vec<_>, _>>()?;
        let usage = wire::read_usage(asked.usage);
        let only_reads = messages.is_empty() && usage == Usage::default();
        if !only_reads && log.records <= asked.after {
            return Err(problems::invalid("`log.records` must be greater than `after`"));
        }
        let identity = ["import", &log.source, &log.source_id, &log.device];
        let id = SessionId::derive(&identity.map(str::as_bytes));
        let mut has_lost = false;
        loop {
            let found = self.ledger.get(&Chat::ref_name(id)).await?;
            let found = found.as_ref().map(Stored::read).transpose()?;
            // What stood in the way was no other importer, but what a deletion leaves.
            if has_lost && found.is_none() {
                return Err(deleted(id));
            }
            let is_next = match &found {
                Some(Stored { chat, .. }) => {
                    let records = chat.imported.as_ref().map(|it| it.records);
                    chat.state != State::Closed && records == Some(asked.after)
                }
                None => asked.after == 0 && !messages.is_empty(),
            };
            if only_reads || !is_next {
                return Ok(found);
            }
            let mut stored = match found {
                Some(stored) => stored,
                None => self.new_import(id, &log, messages[0].at, maker.clone())?,
            };
            let mut commit = Commit::default();
            let events = add_turns(&mut stored.chat, &mut commit, &messages, usage);
            threadle_status::note_calls(&mut stored.chat.facts, &log.directory, &messages);
            stored.chat.facts.project.clone_from(&log.project);
            stored.chat.imported = Some(log.clone());
            tombstone::check_absent(&mut commit, &stored.name());
            let index = commit.writes();
            stored.write(&mut commit, None);
            events.iter().for_each(|event| commit.append(&stored.name(), pb::Log::Events, event));
            if let Some(states) = problems::unless_conflict(self.ledger.commit(commit).await)? {
                return Ok(Some(Stored { state: states[index], ..stored }));
            }
            has_lost = true;
        }
    }

    fn new_import(
        &self,
        id: SessionId,
        log: &Imported,
        began: Millis,
        maker: Option<Rights>,
    ) -> Result<Stored, Problem> {
        let chat = Chat {
            id,
            agent: log.source.clone(),
            metadata: vec![("device".to_owned(), log.device.clone())],
            // The log's own directory is on another machine, or is not the sender's to choose.
            cwd: Workspace::new(&self.host).map_err(problems::internal)?.thread_directory("")?,
            maker,
            created_at: if began == 0 { now() } else { began },
            ..Chat::default()
        };
        Ok(Stored { chat, state: pb::RefState::default() })
    }

    fn recorded(&self, message: pb::Message) -> Result<Message, Problem> {
        let (role, mut parts) = (message.role(), Vec::new());
        let pb::Message { content: text, reasoning, tool_call_id: call_id, is_error, .. } = message;
        let speaker = match role {
            pb::MessageRole::User => {
                parts.push(Part::Text(text));
                Speaker::User
            }
            pb::MessageRole::Assistant => {
                let reasoning = Reasoning { text: reasoning, ..Reasoning::default() };
                parts.extend((!reasoning.text.is_empty()).then_some(Part::Reasoning(reasoning)));
                parts.extend((!text.is_empty()).then_some(Part::Text(text)));
                parts.extend(message.tool_calls.into_iter().map(|it| {
                    Part::ToolCall(ToolCall {
                        id: it.id,
                        name: it.name,
                        arguments: it.arguments_json,
                    })
                }));
                Speaker::Assistant
            }
            pb::MessageRole::Tool => {
                parts.push(Part::ToolResult(ToolResult { call_id, text, is_error }));
                Speaker::Tool
            }
            pb::MessageRole::System => {
                parts.push(Part::Summary(Summary { text, kept: 0 }));
                Speaker::System
            }
            pb::MessageRole::Unspecified => return Err(problems::invalid("a message has no role")),
        };
        let at = message.created_at.map_or(0, millis);
        let message = Message { speaker, parts, interrupted: message.interrupted, at };
        let limit = self.host.config.limits.text_bytes;
        problems::check_size("a message", message.text_bytes(), limit).map(|()| message)
    }

    /// The log's own agent is elsewhere, so the default agent answers for it, and takes no notes.
    pub(super) fn answer_from_transcript(
        &self,
        stored: &Stored,
        btw: &mut pb::BtwRequest,
    ) -> Result<(), Problem> {
        if btw.kind() == pb::BtwKind::Info {
            return stored.check_writable();
        }
        let Some(agent) = &self.host.config.default_agent else {
            let message = "there is no agent to answer for an imported session";
            return Err(Problem::new(Code::FailedPrecondition, "NO_ANSWERER", message).hint(
                "set `default_agent`, or talk to `threadle session fork SESSION --agent A`",
            ));
        };
        btw.set_kind(pb::BtwKind::Question);
        btw.turn.get_or_insert_default().agent.clone_from(agent);
        Ok(())
    }
}

impl Stored {
    pub(super) fn check_writable(&self) -> Result<(), Problem> {
        if self.chat.imported.is_none() {
            return Ok(());
        }
        let id = self.chat.id;
        let message = format!("session {id:.10} was imported, and is read-only");
        Err(Problem::new(Code::FailedPrecondition, "SESSION_READ_ONLY", message).hint(format_args!(
            "ask it with `threadle btw {id:.10} \"…\"`, or go on with `threadle takeover {id:.10}`"
        )))
    }
}

/// Returns the events that watchers are to be told. The last turn is charged all the usage.
fn add_turns(chat: &mut Chat, commit: &mut Commit, all: &[Message], usage: Usage) -> Vec<Event> {
    let mut events = Vec::new();
    let mut turns = all.chunk_by(|_, next| next.speaker != Speaker::User).peekable();
    while let Some(messages) = turns.next() {
        let mut messages = messages.to_vec();
        chat.turns += 1;
        chat.messages += messages.len() as u64;
        let request = Request { id: format!("import-{}", chat.turns), fingerprint: 0 };
        let completed_at = messages.iter().map(|it| it.at).max().filter(|&at| at > 0);
        let completed_at = completed_at.unwrap_or_else(now);
        if let Some(first) = messages.first_mut().filter(|it| it.speaker == Speaker::User) {
            let prompt = first.text();
            if chat.title.is_empty() {
                chat.title = send::title(&prompt);
            }
            let text = commit.object(&Object::Text(prompt.clone()));
            first.parts = vec![Quote::part(Some(text), Field::Body, &prompt)];
            let (request, at) =
                (request.clone(), if first.at == 0 { completed_at } else { first.at });
            events.push(Event::Prompted(Prompt { request, turn: chat.turns, text, at }));
        }
        let usage = if turns.peek().is_none() { usage } else { Usage::default() };
        let last = messages.iter().rfind(|message| message.speaker == Speaker::Assistant);
        let interrupted = last.is_some_and(|message| message.interrupted);
        let turn =
            Turn { parent: chat.tip, agent: chat.agent.clone(), messages, usage, completed_at };
        let object = commit.object(&Object::Turn(turn));
        chat.tip = Some(object);
        commit.write(
            &chat.entry_name(chat.turns),
            0,
            &TurnEntry { object, messages: chat.messages },
        );
        let reply = Reply {
            request_id: request.id,
            turn: chat.turns,
            object,
            interrupted,
            error: String::new(),
        };
        events.push(Event::Replied(reply));
    }
    chat.usage += usage;
    events
}

/// Zero, which stands for an unknown time, if it is before 1970.
fn millis(time: pb::Timestamp) -> Millis {
    let millis =
        time.seconds.saturating_mul(1000).saturating_add(i64::from(time.nanos / 1_000_000));
    Millis::try_from(millis).unwrap_or_default().min(life::LATEST)
}

fn deleted(id: SessionId) -> Problem {
    let message = format!("its session {id:.10} was deleted, and is not made again");
    Problem::new(Code::FailedPrecondition, "SESSION_DELETED", message)
        .hint("import it as a new session, with another --device")
}

fn checked(log: pb::ImportedLog) -> Result<Imported, Problem> {
    let pb::ImportedLog { source, source_id, device, project, directory, records, mark } = log;
    if [&source, &source_id, &device].iter().any(|name| name.trim().is_empty()) {
        return Err(problems::invalid("a log needs a `source`, a `source_id` and a `device`"));
    }
    let texts = [&source, &source_id, &device, &project, &directory];
    if texts.iter().any(|text| text.len() > MAX_NAME_BYTES) {
        let message = format!("each of a log's names may have at most {MAX_NAME_BYTES} bytes");
        return Err(problems::invalid(message));
    }
    Ok(Imported { source, source_id, device, project, directory, records, mark })
}

pub fn shown(log: Imported) -> pb::ImportedLog {
    let Imported { source, source_id, device, project, directory, records, mark } = log;
    pb::ImportedLog { source, source_id, device, project, directory, records, mark }
}
