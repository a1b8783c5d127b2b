//! Conversions between records and the messages that several services send.

use std::time::Duration;

use threadle_proto::{Problem, output_struct, pb, timestamp};
use threadle_record::human::{Exchange, Note, Question, QuestionState};
use threadle_record::{Message, ObjectId, Part, Speaker, Step, ToolCall, Turn, Usage};

use crate::ledger::decode;
use crate::now;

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

/// A turn that made no step: its `prompt`, and what the agent then said. `None` if it said nothing.
pub fn read_turn(
    parent: Option<ObjectId>,
    agent: String,
    prompt: Vec<Message>,
    outcome: &pb::TurnOutcome,
) -> Result<Option<Turn>, Problem> {
    let said = read_messages(outcome)?;
    Ok((!said.is_empty()).then(|| Turn {
        parent,
        agent,
        messages: prompt.into_iter().chain(said).collect(),
        usage: read_usage(outcome.usage),
        completed_at: now(),
    }))
}

/// What an agent said after its prompt.
pub fn read_messages(outcome: &pb::TurnOutcome) -> Result<Vec<Message>, Problem> {
    if outcome.messages.is_empty() { Ok(Vec::new()) } else { decode(&outcome.messages) }
}

/// One of the messages of `turn`.
pub fn message(message: &Message, turn: &Turn) -> pb::Message {
    let role = match message.speaker {
        Speaker::User => pb::MessageRole::User,
        Speaker::Assistant => pb::MessageRole::Assistant,
        Speaker::System => pb::MessageRole::System,
        Speaker::Tool => pb::MessageRole::Tool,
    };
    let mut wire = pb::Message {
        role: role.into(),
        interrupted: message.interrupted,
        agent: turn.agent.clone(),
        created_at: Some(timestamp(if message.at == 0 { turn.completed_at } else { message.at })),
        ..Default::default()
    };
    for part in &message.parts {
        match part {
            Part::Text(text) => wire.content += text,
            Part::Summary(summary) => wire.content += &summary.text,
            Part::Reasoning(reasoning) => wire.reasoning += &reasoning.text,
            Part::ToolCall(call) => wire.tool_calls.push(tool_call(call)),
            Part::ToolResult(result) => {
                wire.content += &result.text;
                (wire.tool_call_id, wire.is_error) = (result.call_id.clone(), result.is_error);
            }
            Part::Quote(_) | Part::Bookmark(_) => {}
        }
    }
    wire
}

pub fn tool_call(call: &ToolCall) -> pb::ToolCall {
    let ToolCall { id, name, arguments } = call.clone();
    pb::ToolCall { id, name, arguments_json: arguments }
}

pub fn question(question: Question) -> pb::Question {
    let state = match question.state {
        QuestionState::Open => pb::QuestionState::Open,
        QuestionState::Answered => pb::QuestionState::Answered,
        QuestionState::TimedOut => pb::QuestionState::TimedOut,
        QuestionState::Withdrawn => pb::QuestionState::Withdrawn,
    };
    pb::Question {
        id: question.id.to_string(),
        thread_id: if question.in_chat { String::new() } else { question.scope },
        session_id: question.session,
        agent: question.agent,
        role: question.role,
        text: question.text,
        options: question.options,
        approval: question.approval,
        state: state.into(),
        answer: question.answer,
        answered_by: question.answered_by,
        asked_at: Some(timestamp(question.asked_at)),
        expires_at: question.expires_at.map(timestamp),
    }
}

pub fn exchange(exchange: Exchange) -> pb::BtwExchange {
    let kind = if exchange.note.is_empty() { pb::BtwKind::Question } else { pb::BtwKind::Info };
    pb::BtwExchange {
        id: exchange.id.to_string(),
        text: exchange.text,
        kind: kind.into(),
        answer: exchange.answer,
        note: exchange.note,
        usage: Some(usage(exchange.usage)),
        at: Some(timestamp(exchange.at)),
    }
}

pub fn note(note: &Note) -> pb::Note {
    pb::Note { id: note.id.to_string(), text: note.text.clone() }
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
