//! Things said to an agent on the side.
//!
//! Each btw is a ref, and whoever holds that answers it: the owner of the live turn if there is
//! one, since only it knows what the agent is doing this moment, and otherwise the gateway that was
//! called, from the turn's checkpoints. The commit that stores the answer also queues the note.

mod assistant;
mod history;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use futures::{Stream, StreamExt};
use prost::Message as _;
use threadle_config::AgentKind;
use threadle_proto::pb::btw_update::Kind as Update;
use threadle_proto::{Problem, pb};
use threadle_record::chat::Event;
use threadle_record::human::Exchange;
use threadle_record::thread::Mail;
use threadle_record::{BtwId, canonical};
use threadle_service::ledger::decode;
use threadle_service::{Commit, lookup, now, problems, wire, with_heartbeats};
use tokio::time::Instant;
use tonic::Code;

use crate::Gateway;
use crate::line::LIVENESS_CHECK;
use crate::live::Scene;
use crate::turn::Turn;

/// An owner that has not taken a btw by then is between turns, or frozen.
const OWNER_TAKES_WITHIN: Duration = Duration::from_secs(5);
/// A btw is an aside. A note is copied into its thread's record until it is delivered.
const MAX_TEXT_BYTES: usize = 64 << 10;

canonical! {
    struct Btw {
        fingerprint: u64,
        /// The ref of the thread or the chat.
        target: String,
        in_chat: bool,
        /// The side assistant is to tell a question from information.
        undecided: bool,
        exchange: Exchange,
        is_over: bool,
        error: String,
    }
}

pub fn btw_prefix(scope: &str) -> String {
    format!("btw/{scope}/")
}

impl Btw {
    /// Writes it over `version` as finished, and tells its thread or chat.
    fn finish(&mut self, commit: &mut Commit, name: &str, version: u64) {
        self.is_over = true;
        commit.write(name, version, self).placement = Some(pb::Placement::default());
        commit.append(name, pb::Log::Events, &Mail::Wake);
        if self.error.is_empty() {
            let exchange = Box::new(self.exchange.clone());
            if self.in_chat {
                commit.append(&self.target, pb::Log::Events, &Event::Btw(exchange.clone()));
            }
            commit.append(&self.target, pb::Log::Inbox, &Mail::Told(exchange));
        }
    }
}

impl Gateway {
    /// Returns once the btw is on disk.
    pub async fn btw(
        self: &Arc<Self>,
        asked: pb::BtwRequest,
    ) -> Result<impl Stream<Item = Result<pb::BtwUpdate, Problem>> + use<>, Problem> {
        self.check_btw(&asked.text)?;
        let (kind, turn) = (asked.kind(), asked.turn.unwrap_or_default());
        let request = lookup::request(&asked.request_id, kind.as_str_name(), &asked.text)?;
        let id = BtwId::derive(&[turn.scope.as_bytes(), request.id.as_bytes()]);
        let (name, mut commit) = (format!("{}{id}", btw_prefix(&turn.scope)), Commit::default());
        let mut btw = Btw {
            fingerprint: request.fingerprint,
            target: turn.claim.clone().unwrap_or_default().name,
            in_chat: turn.kind() == pb::TurnKind::Chat,
            undecided: kind == pb::BtwKind::Unspecified,
            exchange: Exchange { id, text: asked.text, at: now(), ..Exchange::default() },
            ..Btw::default()
        };
        if kind == pb::BtwKind::Info {
            btw.exchange.note = btw.exchange.text.trim().to_owned();
            btw.exchange.answer = self.how_a_note_arrives(&turn.agent).to_owned();
            btw.finish(&mut commit, &name, 0);
        } else {
            if self.answers_aside(&turn).is_none() {
                self.side_model(&turn.agent)?;
            }
            commit.write(&name, 0, &btw);
            if asked.has_owner {
                commit.append(&btw.target, pb::Log::Inbox, &Mail::Btw(name.clone()));
            }
        }
        if problems::unless_conflict(self.ledger.commit(commit).await)?.is_none()
            && self.read_btw(&name).await?.0.fingerprint != request.fingerprint
        {
            return Err(problems::request_id_reused());
        }
        let ours_at =
            Instant::now() + if asked.has_owner { OWNER_TAKES_WITHIN } else { Duration::ZERO };
        let updates = Box::pin(Arc::clone(self).follow_btw(name, turn, ours_at));
        let updates = futures::stream::iter([None]).chain(with_heartbeats(updates));
        Ok(updates
            .map(move |kind| Ok(pb::BtwUpdate { id: id.to_string(), kind: kind.transpose()? })))
    }

    fn check_btw(&self, text: &str) -> Result<(), Problem> {
        if !self.host.config.btw.enabled {
            let problem =
                Problem::new(Code::FailedPrecondition, "BTW_DISABLED", "btw is turned off");
            return Err(problem.hint("set `[btw] enabled = true` in the config"));
        }
        if text.trim().is_empty() {
            return Err(problems::invalid("the text is empty"));
        }
        if text.len() > MAX_TEXT_BYTES {
            let message = format!("the text is over the limit of {MAX_TEXT_BYTES} bytes for a btw");
            return Err(Problem::new(Code::InvalidArgument, "TEXT_TOO_LARGE", message));
        }
        Ok(())
    }

    fn how_a_note_arrives(&self, agent: &str) -> &'static str {
        match self.host.config.agent(agent).as_ref().map(|agent| &agent.kind) {
            Ok(AgentKind::Llm(_)) => "Noted. It goes with the agent's next request to its model.",
            Ok(AgentKind::Worker) => {
                "Noted. The worker can read it during its turn; if not, it goes with the next prompt."
            }
            Ok(AgentKind::Acp(acp)) if threadle_acp::steers(acp) == Some(true) => {
                "Noted. The agent takes it mid-turn, or with the next prompt if it is not at work."
            }
            Ok(AgentKind::Acp(acp)) if threadle_acp::steers(acp).is_none() => {
                "Noted. The agent takes it mid-turn if it can be steered, and else with the next prompt."
            }
            _ => "Noted. It goes with the next prompt.",
        }
    }

    async fn read_btw(&self, name: &str) -> Result<(Btw, pb::Ref), Problem> {
        let found = self.ledger.get(name).await?;
        let found = found.ok_or_else(|| failed("its thread was deleted, or its session closed"))?;
        Ok((decode(&found.value)?, found))
    }

    /// Streams the answer, and has this gateway give it if nobody else is by `ours_at`.
    fn follow_btw(
        self: Arc<Self>,
        name: String,
        turn: pb::TurnRequest,
        ours_at: Instant,
    ) -> impl Stream<Item = Result<Update, Problem>> {
        try_stream! {
            let (mut log, mut shown, mut last_draft) = (self.ledger.watch(&name, 0), String::new(), 0);
            let btw = loop {
                let (btw, found) = self.read_btw(&name).await?;
                if btw.is_over {
                    break btw;
                }
                if !found.held && Instant::now() >= ours_at {
                    let turn = Arc::new(Turn::new(&self, turn.clone())?);
                    let messages = self.checkpointed(&turn.work_name()).await?.messages;
                    self.answer_btw(name.clone(), Scene { turn: Some(turn), messages, ..Scene::default() });
                }
                let Ok(Some(Ok(tail))) = tokio::time::timeout(LIVENESS_CHECK, log.next()).await else { continue };
                let seen = last_draft;
                for draft in tail.drafts.into_iter().filter(move |draft| draft.number > seen) {
                    last_draft = draft.number;
                    let activity = pb::Activity::decode(draft.value.as_slice()).unwrap_or_default();
                    if let Some(pb::activity::Kind::Text(text)) = activity.kind {
                        shown += &text;
                        yield Update::Text(text);
                    }
                }
            };
            if !btw.error.is_empty() {
                Err(failed(&btw.error))?;
            }
            if let Some(rest) = btw.exchange.answer.strip_prefix(&shown).filter(|rest| !rest.is_empty()) {
                yield Update::Text(rest.to_owned());
            }
            yield Update::Done(wire::exchange(btw.exchange));
        }
    }

    /// Answers a btw from the scene, in the background, unless somebody else has taken it.
    pub fn answer_btw(self: &Arc<Self>, name: String, scene: Scene) {
        let gateway = Arc::clone(self);
        self.host.spawn_work(async move {
            if let Err(problem) = problems::unless_conflict(gateway.take_btw(name, scene).await) {
                tracing::warn!("a btw was not answered: {problem}");
            }
        });
    }

    async fn take_btw(&self, name: String, scene: Scene) -> Result<(), Problem> {
        let (mut btw, found) = self.read_btw(&name).await?;
        let Some(turn) = scene.turn.clone().filter(|_| !btw.is_over && !found.held) else {
            return Ok(());
        };
        let mut commit = Commit::default();
        commit.write(&name, found.state.unwrap_or_default().version, &btw).placement =
            Some(self.ledger.hold("").await?);
        let held = pb::RefVersion { version: self.ledger.commit(commit).await?[0].version, name };
        match self.consult(&turn, scene, &btw, &held).await {
            Ok(exchange) => btw.exchange = exchange,
            Err(error) => btw.error = error,
        }
        let mut commit = Commit::default();
        btw.finish(&mut commit, &held.name, held.version);
        self.ledger.commit(commit).await.map(drop)
    }
}

fn failed(why: &str) -> Problem {
    Problem::new(Code::Aborted, "BTW_FAILED", format_args!("the btw was not answered: {why}"))
}
