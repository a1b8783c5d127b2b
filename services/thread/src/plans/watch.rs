//! Streams a plan's events to a client, from the plan's log.

use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use futures::{Stream, StreamExt};
use threadle_plan::Board;
use threadle_plan::record::{Duty, Event, Finish, Start, State};
use threadle_proto::pb::plan_event::Kind;
use threadle_proto::{Problem, pb};
use threadle_service::with_heartbeats;

use super::stored::Stored;
use super::{Plans, view};

/// Nothing announces that a plan's command has died, so its watchers look this often.
const LIVENESS_CHECK: Duration = Duration::from_millis(500);

/// What a client is told of an event that the board has just had.
fn news(board: &Board, event: &Event) -> Option<Kind> {
    match event {
        Event::Started(Start { slot, .. })
        | Event::Finished(Finish { slot, .. })
        | Event::Failed((slot, _))
        | Event::Shared((slot, _)) => {
            let task = &board.tasks()[slot.task as usize];
            let view = view::task(board, task, slot.item as usize);
            Some(if task.duty == Duty::Work { Kind::Task(view) } else { Kind::Helper(view) })
        }
        Event::Proposed(_) if board.awaits_approval().is_none() => None,
        Event::Proposed(_) | Event::Adopted | Event::Rejected(_) => {
            Some(Kind::Reflection(view::reflection(board, board.reflections().len())))
        }
        Event::StateChanged(_)
        | Event::Expanded(_)
        | Event::Called(_)
        | Event::Asked(_)
        | Event::Answered(_) => None,
    }
}

impl Plans {
    pub(super) async fn watch(
        self: Arc<Self>,
        request: pb::WatchPlanRequest,
    ) -> Result<impl Stream<Item = Result<pb::PlanEvent, Problem>>, Problem> {
        let stored = Stored::find(&self.threads.ledger, &request.plan_id).await?;
        let (plan_id, mut last) = (stored.plan.id.to_string(), request.cursor);
        Ok(with_heartbeats(Box::pin(self.kinds(stored, request))).map(move |item| {
            let (cursor, kind) = item.unwrap_or(Ok((last, Kind::Heartbeat(pb::Heartbeat {}))))?;
            last = cursor;
            Ok(pb::PlanEvent { cursor, plan_id: plan_id.clone(), kind: Some(kind) })
        }))
    }

    fn kinds(
        self: Arc<Self>,
        mut stored: Stored,
        request: pb::WatchPlanRequest,
    ) -> impl Stream<Item = Result<(u64, Kind), Problem>> {
        try_stream! {
            let ledger = &self.threads.ledger;
            let mut replay = self.beginning(ledger, &stored.plan).await?;
            let mut log = ledger.watch(&stored.name, 0);
            while stored.is_running() || replay.cursor < stored.state.events {
                let tail = tokio::time::timeout(LIVENESS_CHECK, log.next()).await.ok().flatten();
                let is_quiet = tail.is_none();
                for entry in tail.transpose()?.unwrap_or_default().events {
                    let event = replay.apply(&entry)?;
                    let is_wanted = !request.result_only && entry.number > request.cursor;
                    if let Some(kind) = is_wanted.then(|| news(&replay.board, &event)).flatten() {
                        yield (entry.number, kind);
                    }
                }
                let is_stale = !stored.is_running() && replay.cursor > stored.state.events;
                if is_quiet || is_stale || replay.board.state().0 != State::Running {
                    stored = stored.again(ledger).await?;
                }
            }
            yield (replay.cursor, Kind::Result(self.view(&stored, &replay.board).await?));
        }
    }
}
