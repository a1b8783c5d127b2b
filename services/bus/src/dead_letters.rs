//! Lists, replays and purges dead letters. A store keeps them by mailbox.

use prost::Message;
use threadle_proto::{Problem, pb, timestamp};
use threadle_service::problems::{self, invalid};
use uuid::Uuid;

use crate::message::{self, Origin};
use crate::store::{Clearing, EntryId, Fate, READ_BYTES, Store, Terms};

const MAX_PAGE: usize = 1000;
const MAX_REQUEST_ID_BYTES: usize = 200;

pub struct Selection {
    pub request_id: String,
    pub agent: String,
    pub ids: Vec<String>,
    pub fate: Fate,
}

pub fn page_size(asked: u32) -> usize {
    if asked == 0 { 100 } else { MAX_PAGE.min(asked as usize) }
}

/// A page token is the last letter's id and address.
pub async fn list(
    store: &dyn Store,
    origin: &Origin,
    request: pb::ListDeadLettersRequest,
) -> Result<pb::ListDeadLettersResponse, Problem> {
    let mut page = Page { letters: Vec::new(), limit: page_size(request.page_size), bytes: 0 };
    let (after, agent) = match request.page_token.split_once(' ') {
        None if request.page_token.is_empty() => (Some(EntryId::default()), &*request.agent),
        Some((id, agent)) if request.agent.is_empty() || agent == request.agent => {
            (id.parse().ok(), agent)
        }
        _ => (None, ""),
    };
    let after = after.ok_or_else(|| invalid("page_token is not from this list"))?;
    if !agent.is_empty() {
        origin.act_as("agent", agent)?;
        page.fill(store, agent, after).await?;
    }
    let mut last = agent.to_owned();
    while request.agent.is_empty() && !page.is_full() {
        let mailboxes = store.mailboxes(&last, MAX_PAGE).await?.mailboxes;
        let Some(end) = mailboxes.last() else { break };
        last.clone_from(&end.agent);
        for mailbox in mailboxes {
            if mailbox.dead_letters > 0 && origin.act_as("agent", &mailbox.agent).is_ok() {
                page.fill(store, &mailbox.agent, EntryId::default()).await?;
            }
        }
    }
    let end = page.letters.last().filter(|_| page.is_full());
    let next_page_token = end.map(|end| format!("{} {}", end.id, end.agent)).unwrap_or_default();
    Ok(pb::ListDeadLettersResponse { dead_letters: page.letters, next_page_token })
}

struct Page {
    letters: Vec<pb::DeadLetter>,
    limit: usize,
    bytes: usize,
}

impl Page {
    fn is_full(&self) -> bool {
        self.letters.len() >= self.limit || self.bytes >= READ_BYTES
    }

    async fn fill(
        &mut self,
        store: &dyn Store,
        agent: &str,
        mut after: EntryId,
    ) -> Result<(), Problem> {
        while !self.is_full() {
            let found = store.dead_letters(agent, after, self.limit - self.letters.len()).await?;
            let Some(last) = found.last() else { break };
            after = last.id;
            for dead in found {
                let letter = pb::DeadLetter {
                    id: dead.id.to_string(),
                    agent: agent.to_owned(),
                    message: message::decode(&dead.body),
                    reason: dead.reason,
                    attempts: dead.attempts,
                    died_at: Some(timestamp(dead.died_at)),
                };
                self.bytes += letter.encoded_len();
                self.letters.push(letter);
            }
        }
        Ok(())
    }
}

pub async fn clear(store: &dyn Store, terms: Terms, selection: Selection) -> Result<u32, Problem> {
    let Selection { request_id, agent, ids, fate } = selection;
    if ids.len() > MAX_PAGE || request_id.len() > MAX_REQUEST_ID_BYTES {
        let limits = format!("{MAX_PAGE} ids, and a request_id of {MAX_REQUEST_ID_BYTES} bytes");
        return Err(invalid(format_args!("a call takes at most {limits}")));
    }
    let parse = |id: &String| {
        id.parse().map_err(|()| invalid(format_args!("{id:?} is not a dead letter's id")))
    };
    let ids: Vec<EntryId> = ids.iter().map(parse).collect::<Result<_, _>>()?;
    let mark = blake3::hash(format!("{fate:?} {agent:?} {ids:?}").as_bytes()).to_string();
    // The prefix keeps it apart from the keys of replies, which start with a UUID.
    let key = format!(
        "call:{}",
        if request_id.is_empty() { Uuid::now_v7().to_string() } else { request_id }
    );
    let clearing = Clearing { terms, agent, ids, fate, key, mark: mark.clone() };
    let (first_mark, cleared) = store.clear_dead_letters(clearing).await?;
    if first_mark == mark { Ok(cleared) } else { Err(problems::request_id_reused()) }
}
