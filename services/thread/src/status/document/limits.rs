//! How much of its limits some work has used, and what may stop it soon.

use threadle_config::{AgentKind, Config};
use threadle_proto::pb;
use threadle_record::Object;
use threadle_service::now;

use crate::status::subject::Subject;

/// The share of a limit, in percent, from which it is a risk.
const NEAR: u64 = 80;

pub fn describe(
    document: &mut pb::StatusDocument,
    subject: &Subject,
    tip: Option<&Object>,
    config: &Config,
) {
    if document.state() == pb::WorkState::Finished {
        return;
    }
    let run = subject.thread().and_then(|thread| thread.run.as_ref());
    let mut limits = Vec::new();
    if let Some(run) = run.filter(|_| subject.is_running) {
        let seconds = now().saturating_sub(run.started_at) / 1000;
        limits.push((run.steps.into(), run.max_steps.into(), "steps in this run"));
        limits.extend(run.max_tokens.map(|most| (run.tokens, most, "tokens in this run")));
        limits.extend(run.max_time.map(|most| (seconds, most / 1000, "seconds in this run")));
        if let Some(wait) = run.wait.as_ref().filter(|wait| !wait.reason.is_empty()) {
            document.risks.push(format!("It is retrying: {}", subject.line(&wait.reason)));
        }
    } else if run.is_some() {
        document.risks.push("The command that was running it died".to_owned());
    }
    limits.extend(tip.and_then(|tip| context(tip, config)));
    let mut used = Vec::new();
    for (count, most, what) in limits {
        used.push(format!("{count} of {most} {what}"));
        if count.saturating_mul(100) >= most.saturating_mul(NEAR) {
            document.risks.push(format!("It has used {count} of {most} {what}"));
        }
    }
    document.budget = used.join(", ");
}

/// How much of its model's context a turn filled: the mean of its requests, which is all that its
/// usage tells.
fn context(tip: &Object, config: &Config) -> Option<(u64, u64, &'static str)> {
    let (agent, usage, messages) = match tip {
        Object::Step(step) => (&step.agent, step.usage, &step.messages),
        Object::Turn(turn) => (&turn.agent, turn.usage, &turn.messages),
        _ => return None,
    };
    let AgentKind::Llm(llm) = &config.agent(agent).ok()?.kind else { return None };
    let requests = 1 + messages.iter().filter(|it| it.tool_calls().next().is_some()).count();
    let read = usage.input_tokens / requests as u64;
    (read > 0).then_some((read, llm.context_tokens.into(), "tokens of context"))
}
