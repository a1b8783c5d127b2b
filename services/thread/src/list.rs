//! Finds threads by the labels on their refs.

use threadle_proto::{Problem, pb};
use threadle_record::thread::Thread;
use threadle_service::lookup;

use crate::stored::Stored;
use crate::{Threads, view};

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
        let state = Some(filter.state()).filter(|&state| state != pb::ThreadState::Unspecified);
        let mut labels: Vec<_> =
            filter.labels.iter().map(|(key, value)| user_label(key, value)).collect();
        labels.extend(state.map(state_label));
        labels.push(if filter.workflow.is_empty() {
            EVERY_THREAD.to_owned()
        } else {
            workflow_label(&filter.workflow)
        });
        let token = (!request.page_token.is_empty()).then(|| request.page_token.parse());
        let before_position = token.transpose().map_err(|_| lookup::bad_page_token())?.unwrap_or(0);

        let reason = filter.reason.to_lowercase();
        let page_size = if reason.is_empty() { (size as u32 + 1).min(1000) } else { 1000 };
        let mut query =
            pb::ListRefsRequest { labels, page_size, before_position, ..Default::default() };
        let mut threads = Vec::new();
        loop {
            let page = self.ledger.list(query.clone()).await?;
            let is_last = page.len() < page_size as usize;
            for found in page {
                let position = found.position;
                let thread = Stored::read(found)?.view(String::new());
                if state.is_none_or(|state| thread.state() == state)
                    && thread.reason.to_lowercase().contains(&reason)
                {
                    if threads.len() == size {
                        return Ok(pb::ListThreadsResponse {
                            threads,
                            next_page_token: query.before_position.to_string(),
                        });
                    }
                    threads.push(thread);
                }
                query.before_position = position;
            }
            if is_last {
                return Ok(pb::ListThreadsResponse { threads, next_page_token: String::new() });
            }
        }
    }
}
