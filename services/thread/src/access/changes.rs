//! Lists the records of who changed what, and deletes the old ones.

use std::time::Duration;

use threadle_proto::{Problem, pb, timestamp};
use threadle_record::access::Change;
use threadle_service::ledger::decode;
use threadle_service::lookup::{self, Kind};
use threadle_service::{Commit, Ledger, now};

const FORGET_EVERY: Duration = Duration::from_mins(10);
const KINDS: [(Kind, &str); 4] = [
    (Kind::Thread, "thread/"),
    (Kind::Session, "chat/"),
    (Kind::Plan, "plan/"),
    (Kind::Question, "question/"),
];

pub async fn list(
    ledger: &Ledger,
    asked: pb::ListChangesRequest,
) -> Result<pb::ListChangesResponse, Problem> {
    let (size, subject) = (lookup::page_size(asked.page_size), asked.subject.trim());
    let mut request = pb::ListRefsRequest { page_size: size as u32, ..Default::default() };
    let refs = if subject.is_empty() {
        (request.prefix, request.after_name) = (Change::REF_PREFIX.to_owned(), asked.page_token);
        ledger.list(request).await?
    } else {
        request.before_position = lookup::page_position(&asked.page_token)?;
        let of = |subject: &str| pb::ListRefsRequest {
            labels: vec![Change::label(subject)],
            ..request.clone()
        };
        let exact = ledger.list(of(subject)).await?;
        if exact.is_empty() {
            ledger.list(of(&whole_id(ledger, subject).await?)).await?
        } else {
            exact
        }
    };
    let next_page_token = match refs.get(size - 1) {
        Some(last) if subject.is_empty() => last.name.clone(),
        Some(last) => last.position.to_string(),
        None => String::new(),
    };
    let mut changes = Vec::new();
    for found in refs {
        let Change { at, token, by_tool, method, subjects } = decode(&found.value)?;
        if asked.token.is_empty() || asked.token.trim().eq_ignore_ascii_case(&token) {
            changes.push(pb::Change { at: Some(timestamp(at)), token, by_tool, method, subjects });
        }
    }
    Ok(pb::ListChangesResponse { changes, next_page_token })
}

/// The id that starts with `text`, or the text itself if none does.
async fn whole_id(ledger: &Ledger, text: &str) -> Result<String, Problem> {
    for (kind, names) in KINDS {
        match ledger.find(kind, names, text).await {
            Ok(found) => return Ok(found.name.trim_start_matches(names).to_owned()),
            Err(problem) if problem.code == tonic::Code::NotFound => {}
            Err(problem) => return Err(problem),
        }
    }
    Ok(text.to_owned())
}

/// Replicas may delete the same records at once, which does no harm.
pub async fn keep_forgetting(ledger: Ledger, keep: Duration) {
    loop {
        tokio::time::sleep(keep.min(FORGET_EVERY)).await;
        if let Err(problem) = forget(&ledger, keep).await {
            tracing::warn!("old changes were not deleted: {problem}");
        }
    }
}

async fn forget(ledger: &Ledger, keep: Duration) -> Result<(), Problem> {
    let cutoff = Duration::from_millis(now()).saturating_sub(keep);
    let request = pb::ListRefsRequest {
        prefix: Change::REF_PREFIX.to_owned(),
        after_name: Change::names_at(cutoff.as_nanos() as u64),
        ..Default::default()
    };
    loop {
        let old = ledger.list(request.clone()).await?;
        if old.is_empty() {
            return Ok(());
        }
        let mut commit = Commit::default();
        old.iter().for_each(|found| commit.delete(&found.name));
        ledger.commit(commit).await?;
    }
}
