//! Plans: graphs of tasks, each of which runs as a thread.
//!
//! A plan is one ref, held and claimed as a thread's is. `threadle_plan` decides what it does, and
//! the runner here commits that. A thread tells its plan that it has ended in the commit that ends
//! it, so a plan advances through the ledger alone and a waiting one costs nothing.

mod approval;
mod control;
mod delete;
mod desk;
mod grpc;
mod launch;
mod news;
mod runner;
mod start;
mod stored;
mod view;
mod watch;

use std::sync::{Arc, Once, OnceLock};

use quick_cache::sync::Cache;
use threadle_client::Mailbox;
use threadle_plan::record::{Mail, Plan, Rested};
use threadle_proto::pb;
use threadle_proto::pb::plan_service_server::PlanServiceServer;
use threadle_record::PlanId;
use threadle_record::thread::{Rest, Run, Thread};
use threadle_service::{Commit, Mode, Router, Transport, roomy};

use self::stored::Replay;
use crate::{Threads, retention};

/// Holds the plans that were submitted to a server.
const QUEUE: &str = "plans";
const BOARDS_KEPT: usize = 128;

/// What every plan in this process shares.
pub struct Plans {
    threads: Arc<Threads>,
    /// The boards of plans that this server has let go of, so that taking one up again reads only
    /// what has happened since.
    boards: OnceLock<Cache<PlanId, Arc<Replay>>>,
    bus: Transport,
    mailbox: OnceLock<Mailbox>,
    desk: Once,
}

impl Plans {
    fn boards(&self) -> &Cache<PlanId, Arc<Replay>> {
        self.boards.get_or_init(|| Cache::new(BOARDS_KEPT))
    }
}

pub fn router(threads: &Arc<Threads>, bus: Transport) -> Router {
    let plans = Arc::new(Plans {
        threads: Arc::clone(threads),
        boards: OnceLock::new(),
        bus,
        mailbox: OnceLock::new(),
        desk: Once::new(),
    });
    if threads.host.mode == Mode::Server {
        threads.host.spawn(runner::take_over(Arc::clone(&plans)));
        threads.host.spawn(desk::open_when_needed(Arc::clone(&plans)));
        if let Some(kept) = threads.host.config.store.retention {
            threads.host.spawn(retention::keep(Arc::clone(threads), Arc::clone(&plans), kept));
        }
    }
    Router::default().with(roomy!(PlanServiceServer::new(grpc::Service(plans))))
}

/// Tells a thread's plan, if it has one, that the thread has come to rest. A plan waits on for one
/// that was only paused or stopped.
pub fn tell(thread: &Thread, commit: &mut Commit) {
    if thread.rest != Rest::Idle {
        send_rested(thread, thread.rest, commit);
    }
}

pub fn tell_deleted(thread: &Thread, commit: &mut Commit) {
    send_rested(thread, Rest::Cancelled, commit);
}

fn send_rested(thread: &Thread, rest: Rest, commit: &mut Commit) {
    if let Some(plan) = thread.plan {
        let (reason, head) = (thread.reason.clone(), thread.head);
        let rested = Rested { thread: thread.id, rest, reason, head };
        commit.append(&Plan::ref_name(plan), pb::Log::Inbox, &Mail::Rested(rested));
    }
}

/// The request id of the runs that a plan starts. It is new after a resume, as a thread's is.
fn run_id(plan: &Plan) -> String {
    format!("{}{}", Plan::REF_PREFIX, plan.resumes)
}

/// Whether a task's run was started by its plan, and not by a person.
pub fn is_own(run: &Run) -> bool {
    run.request.id.starts_with(Plan::REF_PREFIX)
}
