//! A model behind an HTTP API. It is sent the whole session each time, in a stable order, so that
//! the provider can cache all but the end.

use threadle_config::Llm;
use threadle_model::{Completion, Delta, ModelError, Request, Stop};
use threadle_proto::pb::activity::Kind;
use threadle_record::{Message, Speaker, Usage};

use super::{Attempt, Said};
use crate::Gateway;
use crate::live::Live;
use crate::outcome::Fault;

pub async fn say(
    gateway: &Gateway,
    llm: &Llm,
    attempt: &Attempt<'_>,
    live: &Live,
) -> Result<(Said, Usage), Fault> {
    let turn = attempt.turn;
    let history = gateway.history.turns(turn.tip, usize::MAX).await?;
    let prompt = Message::new(Speaker::User, turn.request.prompt.as_str());
    let earlier = history.iter().flat_map(|turn| &turn.messages);
    let messages: Vec<&Message> = earlier.chain([&prompt]).chain(attempt.earlier).collect();
    let system = match &llm.system {
        Some(own) => format!("{own}\n\n{}", turn.request.instructions),
        None => turn.request.instructions.clone(),
    };
    let json_schema = attempt.repair.and(attempt.schema).map(|schema| schema.for_provider());
    let request = Request {
        system: &system,
        messages: &messages,
        tools: &[],
        json_schema: json_schema.as_ref(),
        max_bytes: gateway.host.config.limits.text_bytes,
    };
    let mut show = |delta: Delta<'_>| match delta {
        Delta::Text(text) => live.show(Kind::Text(text.to_owned())),
        Delta::Reasoning(text) => live.show(Kind::Reasoning(text.to_owned())),
    };
    let completion = match gateway.models.complete(llm, request, &mut show).await {
        Err(ModelError::SchemaUnsupported(_)) => {
            gateway.models.complete(llm, Request { json_schema: None, ..request }, &mut show).await
        }
        completion => completion,
    };
    let Completion { mut message, usage, stop } = completion?;
    if stop == Stop::Refusal {
        let refusal = threadle_reply::excerpt(&message.text(), 300);
        return Err(Fault::Permanent(format!("the model refused to answer: {refusal}")));
    }
    message.interrupted = stop == Stop::Length;
    Ok((Said::Text(message), usage))
}

impl From<ModelError> for Fault {
    fn from(error: ModelError) -> Self {
        match error {
            ModelError::Transient { message, retry_after } => {
                Self::Transient { message, retry_after }
            }
            ModelError::ContextOverflow(message) => Self::Permanent(format!(
                "the session is too long for the model, which `resume --fresh-session` mends: {message}"
            )),
            ModelError::SchemaUnsupported(message) | ModelError::Permanent(message) => {
                Self::Permanent(message)
            }
        }
    }
}
