//! A function in another process. It is sent only what its session has not seen.

use threadle_proto::pb;
use threadle_proto::pb::activity::Kind as Activity;
use threadle_proto::pb::gateway_frame::Kind as Order;
use threadle_proto::pb::worker_frame::Kind as Frame;
use threadle_record::{TurnId, Usage};
use threadle_service::{problems, telemetry, wire};

use super::{Attempt, Said};
use crate::Gateway;
use crate::live::Live;
use crate::outcome::Fault;
use crate::workers::Seat;

/// A thread's reason is one line in a table, and may be stored at every retry.
const ERROR_CHARS: usize = 2000;

pub async fn say(
    gateway: &Gateway,
    seat: &Seat,
    attempt: &Attempt<'_>,
    live: &Live,
) -> Result<(Said, Usage), Fault> {
    let mut assignment = seat.assign(Order::Turn(offer(attempt)));
    loop {
        match assignment.next().await.ok_or(Fault::WorkerLost)? {
            Frame::Text(text) => {
                let limit = gateway.host.config.limits.text_bytes;
                problems::check_size("its reply", live.shown_bytes() + text.len(), limit)?;
                live.show(Activity::Text(text));
            }
            Frame::Progress(line) => {
                live.show(Activity::Progress(threadle_reply::excerpt(&line, ERROR_CHARS)))
            }
            Frame::Reply(pb::WorkerReply { text, output_json, usage }) => {
                let said = if output_json.is_empty() {
                    Said::text(text)
                } else {
                    Said::Structured { output_json, body: text }
                };
                return Ok((said, wire::read_usage(usage)));
            }
            Frame::Error(pb::WorkerError { message, permanent }) => {
                let message = threadle_reply::excerpt(&message, ERROR_CHARS);
                return Err(if permanent {
                    Fault::Permanent(message)
                } else {
                    Fault::Transient { message, retry_after: None }
                });
            }
            _ => {}
        }
    }
}

fn offer(attempt: &Attempt<'_>) -> pb::WorkerTurn {
    let request = &attempt.turn.request;
    let mut offer = pb::WorkerTurn {
        turn_id: request.turn_id.clone(),
        kind: request.kind,
        agent: request.agent.clone(),
        session_id: request.session_id.clone(),
        tip: wire::optional_id(attempt.turn.tip),
        cwd: request.cwd.clone(),
        context: request.context.clone(),
        attempt: request.failures + 1,
        traceparent: telemetry::traceparent(),
        ..Default::default()
    };
    if request.first || attempt.repair.is_some() {
        offer.schema_json.clone_from(&request.schema_json);
    }
    if let (Some(repair), Some(asked)) = (attempt.repair, attempt.earlier.last()) {
        offer.turn_id =
            TurnId::derive(&[request.turn_id.as_bytes(), &repair.number.to_le_bytes()]).to_string();
        offer.rejected.clone_from(&repair.rejected);
        offer.prompt = asked.text();
        return offer;
    }
    if request.first {
        offer.forked_from.clone_from(&request.forked_from);
        offer.instructions.clone_from(&request.instructions);
    }
    offer.prompt.clone_from(&request.prompt);
    offer
}
