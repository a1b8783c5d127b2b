//! Has the gateway take a turn, while showing its activity and listening for orders.

use std::time::Duration;

use threadle_proto::pb::activity::Kind as Activity;
use threadle_proto::pb::run_turn_response::Kind as Response;
use threadle_proto::pb::thread_event::Kind;
use threadle_proto::pb::turn_outcome::Kind as Outcome;
use threadle_proto::{Problem, pb};
use threadle_record::Millis;
use threadle_service::ledger::Drafts;
use threadle_service::{Mode, now};

use super::Runner;
use crate::rules::{self, Order};

/// How long a gateway gets to end a turn that it was told to interrupt.
const WIND_DOWN: Millis = 2000;
/// How soon to try again after losing the gateway.
const GATEWAY_RETRY: Millis = 500;

/// Waits until a time on the wall clock, or for ever.
pub async fn until(time: Option<Millis>) {
    match time {
        Some(time) => tokio::time::sleep(Duration::from_millis(time.saturating_sub(now()))).await,
        None => std::future::pending().await,
    }
}

fn without_gateway(outcome: Outcome) -> pb::TurnOutcome {
    pb::TurnOutcome { kind: Some(outcome), ..Default::default() }
}

impl Runner {
    /// A turn that is stopped, or that runs out of time, ends as failed with what it had said.
    pub(super) async fn call(
        &mut self,
        request: &mut pb::TurnRequest,
    ) -> Result<pb::TurnOutcome, Problem> {
        let context = request.context.as_ref();
        let (role, step_number) =
            context.map(|it| (it.role.clone(), it.step_number)).unwrap_or_default();
        let started = pb::TurnStarted { role, agent: request.agent.clone(), step_number };
        let mut exchange = self.threads.turns.exchange();
        let tag = exchange.tag;
        exchange.send(pb::RunTurnRequest {
            tag,
            turn: Some(std::mem::take(request)),
            ..Default::default()
        });

        let mut drafts = Drafts::default();
        // After a wait the turn may have been shown from elsewhere, or may only wait again. If it
        // does begin anew, watchers must be told to discard the text that they hold.
        let mut unannounced = Some(started);
        if let Some(started) = unannounced.take_if(|_| self.current().wait.is_none()) {
            self.show(Activity::Started(started), &mut drafts);
        }
        let (mut deadline, mut interrupted) = (rules::deadline(self.current()), false);
        let is_command = self.threads.host.mode == Mode::Command;
        loop {
            for request in self.post.for_turn.drain(..) {
                exchange.send(pb::RunTurnRequest { tag, ..request });
            }
            for activity in std::mem::take(&mut self.post.to_show) {
                self.show(activity, &mut drafts);
            }
            if self.post.is_urgent() {
                Box::pin(self.save_news()).await?;
            }
            let mut is_late = false;
            tokio::select! {
                biased;
                () = self.signal.raised() => Box::pin(self.read_inbox()).await?,
                () = until(deadline) => is_late = true,
                () = drafts.due() => Box::pin(drafts.flush(&self.threads.patient, &self.stored.name, self.stored.claim())).await,
                response = exchange.receive() => match response.map(|response| response.kind) {
                    Ok(Some(Response::Outcome(outcome))) => return Ok(outcome),
                    Ok(Some(Response::Activity(pb::Activity { kind: Some(activity) }))) => {
                        if let Some(started) = unannounced.take() {
                            self.show(Activity::Started(started), &mut drafts);
                        }
                        self.show(activity, &mut drafts);
                    }
                    Ok(_) => {}
                    Err(problem) if problem.is_transient() => {
                        let waiting_for = "the gateway".to_owned();
                        let parked = pb::TurnParked { waiting_for, reason: String::new(), retry_after: Some(GATEWAY_RETRY) };
                        return Ok(without_gateway(Outcome::Parked(parked)));
                    }
                    Err(problem) => return Err(problem),
                },
                () = self.threads.host.draining.cancelled(), if is_command && !interrupted => {
                    self.order = self.order.max(Some(Order::Stop));
                }
            }
            if interrupted && is_late {
                return Ok(without_gateway(Outcome::Failed(pb::TurnFailed::default())));
            }
            if !interrupted && (is_late || self.order.is_some()) {
                exchange.send(pb::RunTurnRequest { tag, ..Default::default() });
                (deadline, interrupted) = (Some(now() + WIND_DOWN), true);
            }
        }
    }

    fn show(&mut self, activity: Activity, drafts: &mut Drafts) {
        self.tell_activity(|| pb::Activity { kind: Some(activity.clone()) });
        drafts.push(activity);
    }

    pub(super) fn tell_activity(&mut self, activity: impl FnOnce() -> pb::Activity) {
        if self.follower.as_ref().is_some_and(|follower| follower.detail == pb::Detail::Unspecified)
        {
            self.tell(self.stored.state.events, Ok(Kind::Activity(activity())));
        }
    }
}
