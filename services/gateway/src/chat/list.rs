//! Lists chats by their labels, and their messages through the index of their turns.

use threadle_proto::{Problem, pb};
use threadle_record::chat::{Chat, Prompt, State};
use threadle_record::{Message, SessionId, Speaker, Turn, Usage, status};
use threadle_service::{lookup, now, wire};

use super::{LABEL, Stored, state};
use crate::Gateway;

const PAGE_BYTES: usize = 1 << 20;

fn state_label(state: pb::SessionState) -> String {
    format!("chat-state={}", state as i32)
}

fn agent_label(agent: &str) -> String {
    format!("chat-agent={agent}")
}

/// A hash, since an entry may be long and hold any character.
fn metadata_label(key: &str, value: &str) -> String {
    format!("chat-metadata={}", SessionId::derive(&[key.as_bytes(), value.as_bytes()]))
}

/// The label of the open forks that close with a chat.
pub fn dependent_label(id: SessionId) -> String {
    format!("fork-of={id}")
}

pub fn labels(chat: &Chat) -> pb::Labels {
    let mut labels =
        vec![LABEL.to_owned(), state_label(state(chat.state)), agent_label(&chat.agent)];
    labels.extend(chat.metadata.iter().map(|(key, value)| metadata_label(key, value)));
    labels.extend(
        chat.forked_from
            .filter(|_| chat.dependent && chat.state != State::Closed)
            .map(dependent_label),
    );
    labels.extend(chat.is_supervisor.then(|| status::supervisor_label(&chat.facts.project)));
    pb::Labels { labels }
}

/// A turn's messages, as a chat shows them.
pub fn messages(turn: &Turn, number: u32) -> impl Iterator<Item = pb::Message> {
    turn.messages.iter().map(move |it| message(it, turn, number))
}

fn message(message: &Message, turn: &Turn, number: u32) -> pb::Message {
    pb::Message { turn: number, ..wire::message(message, turn) }
}

impl Gateway {
    pub(super) async fn list_chats(
        &self,
        asked: pb::ListSessionsRequest,
    ) -> Result<pb::ListSessionsResponse, Problem> {
        let (size, wanted) = (lookup::page_size(asked.page_size), asked.state());
        let mut labels: Vec<_> =
            asked.metadata.iter().map(|(key, value)| metadata_label(key, value)).collect();
        // A chat whose time is up is closed, whatever its label says.
        if matches!(wanted, pb::SessionState::Active | pb::SessionState::Paused) {
            labels.push(state_label(wanted));
        }
        labels.push(if asked.agent.is_empty() {
            LABEL.to_owned()
        } else {
            agent_label(&asked.agent)
        });
        let before_position = lookup::page_position(&asked.page_token)?;
        let mut request = pb::ListRefsRequest {
            labels,
            page_size: size as u32,
            before_position,
            ..Default::default()
        };
        let mut listed = pb::ListSessionsResponse::default();
        loop {
            let page = self.ledger.list(request.clone()).await?;
            for found in &page {
                request.before_position = found.position;
                let stored = Stored::read(found)?;
                if wanted == pb::SessionState::Unspecified
                    || wanted == state(stored.chat.state_at(now()))
                {
                    listed.sessions.push(self.session(&stored).await?);
                }
                if listed.sessions.len() == size {
                    listed.next_page_token = found.position.to_string();
                    return Ok(listed);
                }
            }
            if page.len() < size {
                return Ok(listed);
            }
        }
    }

    /// A page token is the number of a turn and the index of the next message in it.
    pub(super) async fn list_messages(
        &self,
        asked: pb::ListMessagesRequest,
    ) -> Result<pb::ListMessagesResponse, Problem> {
        let chat = self.find_chat(&asked.session_id).await?.chat;
        let (last, backwards) =
            (chat.turns + u32::from(chat.current.is_some()), asked.newest_first);
        let (mut number, mut from) = match asked.page_token.split_once('.') {
            Some((turn, index)) => turn
                .parse::<u32>()
                .ok()
                .zip(index.parse::<usize>().ok())
                .ok_or_else(lookup::bad_page_token)?,
            None if !asked.page_token.is_empty() => return Err(lookup::bad_page_token()),
            None if backwards => (last, usize::MAX),
            None => (1, 0),
        };
        let (size, mut bytes) = (lookup::page_size(asked.page_size), 0);
        let mut page = pb::ListMessagesResponse::default();
        while (1..=last).contains(&number) {
            let turn = match &chat.current {
                Some(prompt) if number == last => {
                    self.prompt_only(&chat.agent, prompt).await?.into()
                }
                _ => self.history.turn(self.turn_entry(&chat, number).await?.object).await?,
            };
            let count = turn.messages.len();
            let indices: Vec<usize> = match backwards {
                true => (0..count.min(from.saturating_add(1))).rev().collect(),
                false => (from..count).collect(),
            };
            for index in indices {
                if page.messages.len() == size || bytes >= PAGE_BYTES {
                    page.next_page_token = format!("{number}.{index}");
                    return Ok(page);
                }
                bytes += turn.messages[index].text_bytes();
                page.messages.push(message(&turn.messages[index], &turn, number));
            }
            (number, from) = if backwards { (number - 1, usize::MAX) } else { (number + 1, 0) };
        }
        Ok(page)
    }

    /// A turn as it is recorded until it ends.
    pub(super) async fn prompt_only(&self, agent: &str, prompt: &Prompt) -> Result<Turn, Problem> {
        let message = Message::new(Speaker::User, self.ledger.text(prompt.text).await?);
        Ok(Turn {
            parent: None,
            agent: agent.to_owned(),
            messages: vec![message],
            usage: Usage::default(),
            completed_at: prompt.at,
        })
    }
}
