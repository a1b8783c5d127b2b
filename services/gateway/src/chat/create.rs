//! Creates chats and forks. A chat's id is derived from its request's, so a retry finds it.

use std::time::Duration;

use threadle_proto::{Problem, pb};
use threadle_record::chat::{Chat, Rights, State, TurnEntry};
use threadle_record::status::Facts;
use threadle_record::thread::Request;
use threadle_record::{Message, Object, SessionId, Speaker, Turn};
use threadle_service::{Commit, Workspace, lookup, now, problems, tombstone};
use tonic::Code;

use super::{Stored, life};
use crate::Gateway;

const MAX_METADATA: usize = 32;
const MAX_ENTRY_BYTES: usize = 4096;

impl Gateway {
    /// `begun` has what no request can choose: the maker, a title, and whether it supervises.
    pub async fn create_chat(
        &self,
        asked: pb::CreateSessionRequest,
        begun: Chat,
    ) -> Result<Stored, Problem> {
        let (request, config) =
            (lookup::request(&asked.request_id, "CreateSession", &asked)?, &self.host.config);
        let is_long = |(key, value): (&String, &String)| key.len() + value.len() > MAX_ENTRY_BYTES;
        if asked.metadata.len() > MAX_METADATA || asked.metadata.iter().any(is_long) {
            return Err(problems::invalid(format_args!(
                "metadata may have {MAX_METADATA} entries, each of at most {MAX_ENTRY_BYTES} bytes"
            )));
        }
        problems::check_size(
            "the instructions",
            asked.instructions.len(),
            config.limits.text_bytes,
        )?;
        let ttl = asked.ttl.map_or(Ok(config.session.ttl), Duration::try_from);
        let ttl = ttl.map_err(|_| problems::invalid("the ttl is negative"))?;
        let workspace = Workspace::new(&self.host).map_err(problems::internal)?;
        let (cwd, mut commit) = (workspace.thread_directory(&asked.cwd)?, Commit::default());
        let mut chat = Chat {
            agent: self.chat_agent(&asked.agent)?,
            metadata: asked.metadata.into_iter().collect(),
            facts: match begun.is_supervisor {
                true => Facts { project: asked.project, ..Facts::default() },
                false => threadle_status::facts(&asked.project, &cwd).map_err(problems::invalid)?,
            },
            cwd,
            title: begun.title,
            is_supervisor: begun.is_supervisor,
            instructions: (!asked.instructions.is_empty())
                .then(|| commit.object(&Object::Text(asked.instructions))),
            expires_at: (!ttl.is_zero()).then(|| {
                now()
                    .saturating_add(ttl.as_millis().try_into().unwrap_or(u64::MAX))
                    .min(life::LATEST)
            }),
            ..new_chat(&request, begun.maker)
        };
        if !asked.seed.is_empty() {
            let bytes = asked.seed.iter().map(|message| message.content.len()).sum();
            problems::check_size("the seed", bytes, config.limits.text_bytes)?;
            let messages = asked.seed.into_iter().map(seeded).collect::<Result<Vec<_>, _>>()?;
            (chat.turns, chat.messages) = (1, messages.len() as u64);
            let turn = Turn {
                agent: chat.agent.clone(),
                messages,
                completed_at: now(),
                ..Turn::default()
            };
            let object = commit.object(&Object::Turn(turn));
            chat.tip = Some(object);
            commit.write(&chat.entry_name(1), 0, &TurnEntry { object, messages: chat.messages });
        }
        let id = chat.id;
        self.store_new(chat, commit)
            .await?
            .ok_or_else(|| problems::damaged(format_args!("session {id} is half made")))
    }

    pub(super) async fn fork_chat(
        &self,
        asked: pb::ForkSessionRequest,
        maker: Option<Rights>,
    ) -> Result<Stored, Problem> {
        let request = lookup::request(&asked.request_id, "ForkSession", &asked)?;
        loop {
            let stored = self.open_chat(&asked.session_id).await?;
            let mut commit = Commit::default();
            // So that a chat which is closing does not miss this fork.
            commit.check(pb::RefVersion { name: stored.name(), version: stored.state.version });
            let source = stored.chat;
            let turns = asked.turn.unwrap_or(source.turns);
            if turns > source.turns {
                return Err(problems::invalid(format_args!(
                    "session {:.10} has no turn {turns}; it has {}",
                    source.id, source.turns
                )));
            }
            let last = if turns == 0 { None } else { Some(self.turn_entry(&source, turns).await?) };
            let agent =
                self.chat_agent(if asked.agent.is_empty() { &source.agent } else { &asked.agent })?;
            let mut ancestors = source.ancestors;
            ancestors.push((source.id, turns));
            ancestors.iter_mut().for_each(|(_, shared)| *shared = turns.min(*shared));
            ancestors.dedup_by_key(|(_, shared)| *shared);
            let dependent = source.state != State::Closed;
            let lifetime = source.expires_at.map(|end| end.saturating_sub(source.created_at));
            let fork = Chat {
                branches: agent == source.agent && turns > 0 && source.imported.is_none(),
                agent,
                metadata: source.metadata,
                title: if turns == 0 { String::new() } else { source.title },
                cwd: source.cwd,
                instructions: source.instructions,
                expires_at: if dependent {
                    source.expires_at
                } else {
                    lifetime.map(|it| (now() + it).min(life::LATEST))
                },
                tip: last.as_ref().map(|last| last.object),
                turns,
                messages: last.map_or(0, |last| last.messages),
                ancestors,
                forked_from: Some(source.id),
                dependent,
                facts: source.facts,
                is_supervisor: source.is_supervisor,
                ..new_chat(&request, maker.clone())
            };
            if let Some(stored) = self.store_new(fork, commit).await? {
                return Ok(stored);
            }
        }
    }

    fn chat_agent(&self, chosen: &str) -> Result<String, Problem> {
        let config = &self.host.config;
        let Some(name) =
            Some(chosen).filter(|name| !name.is_empty()).or(config.default_agent.as_deref())
        else {
            let names: Vec<_> = config.agents().map(|(name, _)| name).collect();
            let problem = Problem::new(
                Code::FailedPrecondition,
                "AGENT_UNKNOWN",
                "no agent was chosen for the chat",
            );
            return Err(problem.hint(format_args!(
                "pass --agent with PROVIDER/MODEL or one of {}, or set `default_agent`",
                names.join(", ")
            )));
        };
        config.agent(name).map_err(|error| problems::unknown_agent(&error))?;
        Ok(name.to_owned())
    }

    /// The chat, or the one that the same request made before. `None` if another check failed.
    async fn store_new(&self, chat: Chat, mut commit: Commit) -> Result<Option<Stored>, Problem> {
        let (mut stored, index) =
            (Stored { chat, state: pb::RefState::default() }, commit.writes());
        stored.write(&mut commit, None);
        tombstone::check_absent(&mut commit, &stored.name());
        life::schedule_expiry(&mut commit, &stored.chat);
        if let Some(states) = problems::unless_conflict(self.ledger.commit(commit).await)? {
            return Ok(Some(Stored { state: states[index], ..stored }));
        }
        match self.ledger.get(&stored.name()).await?.as_ref().map(Stored::read).transpose()? {
            Some(first) if first.chat.fingerprint != stored.chat.fingerprint => {
                Err(problems::request_id_reused())
            }
            None if self.ledger.get(&tombstone::name(&stored.name())).await?.is_some() => {
                Err(lookup::Kind::Session.not_found(stored.chat.id))
            }
            first => Ok(first),
        }
    }
}

fn new_chat(request: &Request, maker: Option<Rights>) -> Chat {
    let id = SessionId::derive(&[b"chat", request.id.as_bytes()]);
    Chat { id, maker, fingerprint: request.fingerprint, created_at: now(), ..Chat::default() }
}

fn seeded(message: pb::Message) -> Result<Message, Problem> {
    match message.role() {
        pb::MessageRole::User => Ok(Message::new(Speaker::User, message.content)),
        pb::MessageRole::Assistant => Ok(Message::new(Speaker::Assistant, message.content)),
        _ => Err(problems::invalid("a seed may hold only the user's and the assistant's messages")),
    }
}
