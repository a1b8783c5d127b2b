//! Finds threads by the labels on their refs.

use futures::TryStreamExt;
use threadle_proto::pb::ThreadState::{Running, Suspended, Unspecified};
use threadle_proto::{Problem, pb};
use threadle_record::thread::Thread;
use threadle_service::lookup;

use crate::stored::Stored;
use crate::{Threads, labelled, view};

const EVERY_THREAD: &str = "thread";

pub fn state_label(state: pb::ThreadState) -> String {
    format!("state={}", view::state_word(state))
}

fn workflow_label(name: &str) -> String {
    format!("workflow={name}")
}

pub fn user_label(key: &str, value: &str) -> String {
    format!("label:{key}={value}")
}

pub fn labels(thread: &Thread) -> pb::Labels {
    // A running thread has both states, because it is at rest the moment that its command dies.
    let states = [Some(Some(thread.rest)), thread.run.as_ref().map(|_| None)];
    let states = states.into_iter().flatten().map(|rest| state_label(view::state(rest)));
    let own = thread.labels.iter().map(|(key, value)| user_label(key, value));
    let fixed = [EVERY_THREAD.to_owned(), workflow_label(&thread.workflow_name)];
    pb::Labels { labels: fixed.into_iter().chain(states).chain(own).collect() }
}

impl Threads {
    pub async fn list(
        &self,
        request: pb::ListThreadsRequest,
    ) -> Result<pb::ListThreadsResponse, Problem> {
        let filter = request.filter.unwrap_or_default();
        let size = lookup::page_size(request.page_size);
        let (state, reason) = (filter.state(), filter.reason.to_lowercase());
        let own: Vec<_> = filter.labels.iter().map(|(key, value)| user_label(key, value)).collect();
        let workflow = (!filter.workflow.is_empty()).then(|| workflow_label(&filter.workflow));
        // Only a thread that is suspended, or whose run waits, has a reason.
        let kinds = match (state, reason.is_empty()) {
            (Unspecified, true) if workflow.is_some() => vec![None],
            (Unspecified, true) => vec![Some(EVERY_THREAD.to_owned())],
            (Unspecified, false) => vec![Some(state_label(Suspended)), Some(state_label(Running))],
            (Suspended | Running, _) | (_, true) => vec![Some(state_label(state))],
            (_, false) => Vec::new(),
        };
        let mut position = lookup::page_position(&request.page_token)?;
        let mut refs = labelled::merged(kinds.into_iter().map(|kind| {
            let labels = own.iter().cloned().chain(kind).chain(workflow.clone());
            labelled::with_all(&self.ledger, labels.collect(), position, size + 1)
        }));

        let mut listed = pb::ListThreadsResponse::default();
        while let Some(found) = refs.try_next().await? {
            let before = std::mem::replace(&mut position, found.position);
            let thread = Stored::read(found)?.view(String::new());
            if [Unspecified, thread.state()].contains(&state)
                && thread.reason.to_lowercase().contains(&reason)
            {
                if listed.threads.len() == size {
                    listed.next_page_token = before.to_string();
                    break;
                }
                listed.threads.push(thread);
            }
        }
        Ok(listed)
    }
}
