//! The agent that needs no model: it makes up a valid output, and says that it did.

use threadle_proto::pb;
use threadle_proto::pb::activity::Kind;
use threadle_reply::excerpt;

use super::{Attempt, Said};
use crate::live::Live;
use crate::outcome::Fault;

const QUOTED_CHARS: usize = 200;

pub fn say(attempt: &Attempt<'_>, live: &Live) -> Result<Said, Fault> {
    let request = &attempt.turn.request;
    let context = request.context.clone().unwrap_or_default();
    let (role, step) =
        (if context.role.is_empty() { "agent" } else { &context.role }, context.step_number);
    // Both a poke's prompt and a question's end with what the person wrote.
    let heard =
        excerpt(request.prompt.trim_end().rsplit("\n\n").next().unwrap_or_default(), QUOTED_CHARS);
    let doing = match request.kind() {
        pb::TurnKind::Poke => format!("would revise step {step} here, as asked: {heard}"),
        pb::TurnKind::Question => format!("would explain step {step} here, in answer to: {heard}"),
        pb::TurnKind::Chat => format!("would reply here to: {heard}"),
        pb::TurnKind::Step | pb::TurnKind::Unspecified => format!("would do step {step} here."),
    };
    let body = format!("This is a rehearsal, and no model was called. The {role} {doing}");
    live.show(Kind::Text(body.clone()));
    let Some(schema) = attempt.schema else { return Ok(Said::text(body)) };
    let status = schema
        .statuses()
        .find(|status| *status == request.rehearsal_status)
        .or(schema.statuses().next());
    let output = schema.sample(status.unwrap_or_default(), "rehearsal");
    let output = output.map_err(|error| Fault::Permanent(error.to_string()))?;
    Ok(Said::Structured { output_json: serde_json::Value::Object(output).to_string(), body })
}
