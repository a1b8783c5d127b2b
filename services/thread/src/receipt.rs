//! The stored result of a call that changed a thread, which a retry of that call returns.

use threadle_proto::Problem;
use threadle_record::thread::{Request, Thread};
use threadle_record::{ThreadId, canonical};
use threadle_service::ledger::decode;
use threadle_service::{Ledger, problems};

canonical! {
    pub struct Receipt {
        pub fingerprint: u64,
        /// The thread as the call left it.
        pub thread: Thread,
        /// The call's events are those after the first number, up to the second.
        pub first_event: u64,
        pub last_event: u64,
        pub notices: Vec<String>,
        /// Why a poke failed.
        pub failure: Option<String>,
    }
}

impl Receipt {
    pub fn prefix(thread: ThreadId) -> String {
        format!("receipt/{thread}/")
    }

    pub fn name(thread: ThreadId, request: &Request) -> String {
        Self::prefix(thread) + &request.id
    }

    /// The receipt of this very request, and its version.
    pub async fn find(
        ledger: &Ledger,
        thread: ThreadId,
        request: &Request,
    ) -> Result<Option<(Self, u64)>, Problem> {
        let Some(found) = ledger.get(&Self::name(thread, request)).await? else { return Ok(None) };
        let receipt: Self = decode(&found.value)?;
        check_same(receipt.fingerprint, request)?;
        Ok(Some((receipt, found.state.unwrap_or_default().version)))
    }
}

/// Refuses a request whose id was first used for another.
pub fn check_same(fingerprint: u64, request: &Request) -> Result<(), Problem> {
    if fingerprint == request.fingerprint { Ok(()) } else { Err(problems::request_id_reused()) }
}

canonical! {
    /// The result of a call that belongs to no one thread, or that outlives its thread.
    struct Note {
        fingerprint: u64,
        values: Vec<String>,
    }
}

fn note_name(request: &Request) -> String {
    format!("request/{}", request.id)
}

pub async fn recall(ledger: &Ledger, request: &Request) -> Result<Option<Vec<String>>, Problem> {
    let Some(found) = ledger.get(&note_name(request)).await? else { return Ok(None) };
    let note: Note = decode(&found.value)?;
    check_same(note.fingerprint, request)?;
    Ok(Some(note.values))
}

pub fn remember(commit: &mut threadle_service::Commit, request: &Request, values: Vec<String>) {
    commit.write(&note_name(request), 0, &Note { fingerprint: request.fingerprint, values });
}
