//! Pause, stop and cancel.
//!
//! A thread that somebody holds is told through its inbox, so that its runner can end the turn and
//! keep what was said. Any other is changed directly, as is one whose holder does not answer.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use threadle_proto::{Problem, pb};
use threadle_record::TurnId;
use threadle_record::thread::{Mail, Request, Rest};
use threadle_service::{Commit, problems, questions};
use tokio::time::Instant;

use crate::Threads;
use crate::receipt::Receipt;
use crate::rules::{Halt, Order};
use crate::stored::{Change, Stored};

/// A holder that takes longer than this to obey is frozen, and has the thread taken from it.
const ANSWER_WITHIN: Duration = Duration::from_secs(4);
const LIVENESS_CHECK: Duration = Duration::from_millis(250);

impl Threads {
    pub async fn control(
        self: &Arc<Self>,
        request: &Request,
        id: &str,
        order: Order,
    ) -> Result<pb::Thread, Problem> {
        let mut stored = Stored::find(&self.ledger, id).await?;
        let (id, overdue) = (stored.thread.id, Instant::now() + ANSWER_WITHIN);
        loop {
            // A receipt whose thread still has a run says which run the order was sent to.
            let (sent_to, version) = match Receipt::find(&self.ledger, id, request).await? {
                Some((receipt, version))
                    if order != Order::Pause && receipt.thread.run.is_some() =>
                {
                    (receipt.thread.run.map(|run| run.request.id), version)
                }
                Some((receipt, _)) => {
                    if order == Order::Cancel {
                        questions::withdraw(&self.ledger, &id.to_string(), |_| true).await?;
                    }
                    return Ok(self.result_of(receipt).await?.thread.unwrap_or_default());
                }
                None => (None, 0),
            };
            let run = stored.thread.run.as_ref().map(|run| run.request.id.clone());
            let target = run.filter(|run| {
                order == Order::Cancel || sent_to.as_ref().is_none_or(|sent_to| sent_to == run)
            });
            let is_listening = if order == Order::Pause {
                stored.live_run().is_some()
            } else {
                stored.held && Instant::now() < overdue
            };
            let note = |commit: &mut Commit, stored: &Stored, last_event, has_run: bool| {
                let mut thread = stored.thread.clone();
                thread.run = thread.run.filter(|_| has_run);
                let receipt = Receipt {
                    fingerprint: request.fingerprint,
                    thread,
                    last_event,
                    ..Receipt::default()
                };
                commit.write(&Receipt::name(id, request), version, &receipt);
            };
            let mut change = Change::default();
            let written = match target {
                Some(run) if is_listening && sent_to.as_ref() == Some(&run) => {
                    let mut events = self.ledger.watch(&stored.name, stored.state.events);
                    let _ = tokio::time::timeout(LIVENESS_CHECK, events.next()).await;
                    Ok(())
                }
                Some(run) if is_listening => {
                    change.commit.append(&stored.name, pb::Log::Inbox, &mail(order, run));
                    note(&mut change.commit, &stored, stored.state.events, true);
                    self.ledger.commit(change.commit).await.map(drop)
                }
                None if order != Order::Cancel || stored.thread.rest == Rest::Cancelled => {
                    note(&mut change.commit, &stored, stored.state.events, false);
                    self.ledger.commit(change.commit).await.map(drop)
                }
                _ => {
                    if order != Order::Pause {
                        self.drop_turns(&stored, &mut change.commit).await?;
                    }
                    let halt = Halt::ordered(&stored.thread, order);
                    let last_event = stored.halt(&mut change, halt, Receipt::default()).last_event;
                    note(&mut change.commit, &stored, last_event, false);
                    self.save(&self.ledger, &mut stored, change).await
                }
            };
            problems::unless_conflict(written)?;
            stored = Stored::load(&self.ledger, id).await?;
        }
    }

    /// Deletes the thread's stored turns, which has their gateways stop them.
    pub async fn drop_turns(&self, stored: &Stored, commit: &mut Commit) -> Result<(), Problem> {
        self.ledger.delete_all(commit, &TurnId::ref_prefix(&stored.thread.id.to_string())).await
    }
}

fn mail(order: Order, run: String) -> Mail {
    match order {
        Order::Pause => Mail::Pause(run),
        Order::Stop => Mail::Stop(run),
        Order::Cancel => Mail::Cancel(run),
    }
}
