//! Reads the `plans` mailbox, and passes what a task says on to its plan's inbox.
//!
//! Any process can do this for any plan, so no plan has to be held in order to be asked. A process
//! opens the desk only once there is a plan to serve.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use threadle_plan::record::{Ask, Mail, Plan, State};
use threadle_proto::{Problem, pb};
use threadle_record::thread::Thread;
use threadle_record::{PlanId, ThreadId};
use threadle_service::Commit;
use threadle_service::ledger::decode;

use super::Plans;
use super::stored::RUNNING_PLAN;

pub const ASK: &str = "task.ask";
const PROGRESS: &str = "task.progress";
const WINDOW: u32 = 32;
const REOPEN_AFTER: Duration = Duration::from_secs(1);
const LOOK_FOR_PLANS: Duration = Duration::from_secs(10);

/// A server must answer for plans that it has never held, such as those from before its start.
pub async fn open_when_needed(plans: Arc<Plans>) {
    let labels = vec![RUNNING_PLAN.to_owned()];
    let request = pb::ListRefsRequest { labels, page_size: 1, ..Default::default() };
    while !plans.threads.patient.list(request.clone()).await.is_ok_and(|found| !found.is_empty()) {
        tokio::time::sleep(LOOK_FOR_PLANS).await;
    }
    plans.open_desk();
}

impl Plans {
    pub(super) fn open_desk(self: &Arc<Self>) {
        self.desk.call_once(|| {
            let plans = Arc::clone(self);
            self.threads.host.spawn(async move {
                loop {
                    let Err(problem) = plans.serve_desk().await;
                    tracing::debug!("plans cannot read the bus: {problem}");
                    tokio::time::sleep(REOPEN_AFTER).await;
                }
            });
        });
    }

    async fn serve_desk(&self) -> Result<std::convert::Infallible, Problem> {
        let mut subscription = self.mailbox().subscribe(&[], WINDOW).await?;
        loop {
            let pb::Delivery { delivery_id, message, .. } = subscription.next().await?;
            let message = message.unwrap_or_default();
            match self.pass_on(&message).await? {
                Ok(()) => subscription.acknowledge(delivery_id),
                Err(reason) if message.correlation_id.is_empty() => {
                    subscription.refuse(delivery_id, reason)
                }
                Err(reason) => {
                    let answer = json!({ "available": false, "reason": reason });
                    self.mailbox().reply(&message, answer.to_string()).await?;
                    subscription.acknowledge(delivery_id);
                }
            }
        }
    }

    /// The inner error is what is wrong with the message.
    async fn pass_on(&self, message: &pb::BusMessage) -> Result<Result<(), String>, Problem> {
        let thread = message.sender.split('/').next().and_then(|id| id.parse().ok());
        let (Some(thread), Some(plan)) = (thread, self.running_plan_of(thread).await?) else {
            return Ok(Err("only a task of a running plan may write here, as THREAD/ROLE".into()));
        };
        let payload: Value = serde_json::from_str(&message.payload_json).unwrap_or_default();
        let is_request = !message.correlation_id.is_empty();
        let mail = match (message.topic.as_str(), payload["task"].as_str()) {
            (PROGRESS, _) if !is_request => Mail::Shared((thread, message.payload_json.clone())),
            (ASK, Some(task)) if is_request => Mail::Asked(Ask {
                thread,
                task: task.to_owned(),
                address: message.sender.clone(),
                correlation_id: message.correlation_id.clone(),
            }),
            _ => {
                return Ok(Err(format!(
                    "send any JSON on {PROGRESS}, or request {{\"task\": NAME}} on {ASK}"
                )));
            }
        };
        let mut commit = Commit::default();
        commit.append(&Plan::ref_name(plan), pb::Log::Inbox, &mail);
        self.threads.patient.commit(commit).await.map(|_| Ok(()))
    }

    async fn running_plan_of(&self, thread: Option<ThreadId>) -> Result<Option<PlanId>, Problem> {
        let (ledger, Some(thread)) = (&self.threads.patient, thread) else { return Ok(None) };
        let Some(found) = ledger.get(&Thread::ref_name(thread)).await? else { return Ok(None) };
        let Some(id) = decode::<Thread>(&found.value)?.plan else { return Ok(None) };
        let Some(found) = ledger.get(&Plan::ref_name(id)).await? else { return Ok(None) };
        Ok((decode::<Plan>(&found.value)?.state == State::Running).then_some(id))
    }
}
