//! Conversions between records and the messages that several services send.

use std::time::Duration;

use threadle_proto::{output_struct, pb, timestamp};
use threadle_record::{ObjectId, Step, Usage};

pub fn step(id: ObjectId, step: Step) -> pb::Step {
    pb::Step {
        id: id.to_string(),
        session_id: step.session_id().to_string(),
        output: output_struct(&step.output),
        previous: optional_id(step.previous),
        revises: optional_id(step.revises),
        completed_at: Some(timestamp(step.completed_at)),
        duration: Some(Duration::from_millis(step.duration).into()),
        thread_id: step.thread.to_string(),
        usage: Some(usage(step.usage)),
        number: step.number,
        role: step.role,
        agent: step.agent,
        status: step.status,
        output_json: step.output,
        body: step.body,
        cwd: step.cwd,
        git_commit: step.git_commit,
    }
}

pub fn optional_id(id: Option<ObjectId>) -> String {
    id.map(|id| id.to_string()).unwrap_or_default()
}

pub fn usage(Usage { input_tokens, output_tokens, cached_tokens }: Usage) -> pb::Usage {
    pb::Usage { input_tokens, output_tokens, cached_tokens }
}

pub fn read_usage(usage: Option<pb::Usage>) -> Usage {
    let pb::Usage { input_tokens, output_tokens, cached_tokens } = usage.unwrap_or_default();
    Usage { input_tokens, output_tokens, cached_tokens }
}
