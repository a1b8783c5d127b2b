//! Plans, threads and questions as a model is told of them: enough to discuss, at a bounded size.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, future};
use serde_json::{Value, json};
use threadle_client::{Client, Problem, pb};

const TASKS: usize = 20;
const QUESTIONS: usize = 20;
const TASK_BYTES: usize = 1000;
pub const RESULT_BYTES: usize = 16_000;

pub fn clipped(text: &str, bytes: usize) -> String {
    let end = text.floor_char_boundary(bytes);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

/// `PLAN_STATE_ENDED` as `ended`.
pub fn word(state: &str) -> String {
    state.split_once("_STATE_").map_or(state, |(_, word)| word).to_lowercase()
}

pub fn without_empty(mut value: Value) -> Value {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, it| !it.is_null() && *it != "" && *it != json!([]));
    }
    value
}

pub fn plan_summary(plan: &pb::Plan) -> Value {
    without_empty(json!({
        "id": plan.id,
        "name": plan.name,
        "input": plan.title,
        "state": word(plan.state().as_str_name()),
        "reason": plan.reason,
        "finished": format!("{} of {} tasks", plan.finished_count, plan.task_count),
    }))
}

pub async fn plan(client: &Client, mut plan: pb::Plan) -> Result<Value, Problem> {
    let threads = plan.tasks.iter().chain(&plan.helpers).map(|task| &task.thread_id);
    let ids = threads.chain(plan.reflections.iter().map(|it| &it.question_id));
    let ids: HashSet<_> = ids.filter(|id| !id.is_empty()).collect();
    let is_ours = |it: &pb::Question| ids.contains(&it.thread_id) || ids.contains(&it.id);
    let questions = questions(client, "", is_ours).await?;
    // If not all fit, those that failed or run matter most.
    if plan.tasks.len() > TASKS {
        let urgent = [pb::TaskState::Failed, pb::TaskState::Running];
        plan.tasks.sort_by_key(|task| !urgent.contains(&task.state()));
    }
    let mut tasks = Vec::new();
    for task in plan.tasks.iter().take(TASKS) {
        tasks.push(without_empty(json!({
            "name": task.name,
            "state": word(task.state().as_str_name()),
            "thread": task.thread_id,
            "error": clipped(&task.reason, TASK_BYTES),
            "result": clipped(&said(client, &task.step_id).await?, TASK_BYTES),
        })));
    }
    let reflections = plan.reflections.iter().map(|it| {
        without_empty(json!({
            "error": clipped(&it.error, TASK_BYTES),
            "failure_type": it.failure_type,
            "root_cause": it.root_cause,
            "outcome": word(it.state().as_str_name()),
            "reason": it.reason,
            "changes": clipped(&it.changes.join("\n"), TASK_BYTES),
        }))
    });
    let mut report = plan_summary(&plan);
    report["result"] = clipped(&plan.result, RESULT_BYTES).into();
    report["score"] = plan.score.into();
    report["below_threshold"] = plan.score.map(|_| plan.below_threshold).into();
    report["tasks"] = tasks.into();
    report["reflections"] = reflections.collect();
    report["questions"] = questions.into();
    Ok(without_empty(report))
}

pub fn thread_summary(thread: &pb::Thread) -> Value {
    without_empty(json!({
        "id": thread.id,
        "workflow": thread.workflow,
        "task": thread.title,
        "state": word(thread.state().as_str_name()),
        "reason": clipped(&thread.reason, TASK_BYTES),
        "waiting_for": thread.waiting_for,
        "steps": thread.step_count,
        "head": thread.head,
        "next_role": thread.next_role,
    }))
}

pub async fn thread(client: &Client, thread: pb::Thread) -> Result<Value, Problem> {
    let mut report = thread_summary(&thread);
    report["result"] = clipped(&said(client, &thread.head).await?, RESULT_BYTES).into();
    report["questions"] = questions(client, &thread.id, |_| true).await?.into();
    Ok(without_empty(report))
}

/// The newest open questions that are wanted, of one thread or session, or of all.
pub async fn questions(
    client: &Client,
    asked_in: &str,
    is_wanted: impl Fn(&pb::Question) -> bool,
) -> Result<Vec<Value>, Problem> {
    let request = pb::ListQuestionsRequest { asked_in: asked_in.to_owned(), ..Default::default() };
    let wanted = client.questions(request).try_filter(|it| future::ready(is_wanted(it)));
    wanted.take(QUESTIONS).map_ok(|it| question(&it)).try_collect().await
}

pub fn question(question: &pb::Question) -> Value {
    let is_chat = question.thread_id.is_empty();
    without_empty(json!({
        "id": question.id,
        "asked_in": if is_chat { &question.session_id } else { &question.thread_id },
        "agent": question.agent,
        "question": clipped(&question.text, 4 * TASK_BYTES),
        "options": question.options,
        "approval": question.approval,
        "state": word(question.state().as_str_name()),
    }))
}

/// A step's fields, if it has any but its status, and its text. Empty if there is no step.
async fn said(client: &Client, step_id: &str) -> Result<String, Problem> {
    if step_id.is_empty() {
        return Ok(String::new());
    }
    let step = client.step(step_id).await?;
    let has_fields = step.output.is_some_and(|output| output.fields.len() > 1);
    let fields = if has_fields { step.output_json.as_str() } else { "" };
    Ok(format!("{fields}\n{}", step.body).trim().to_owned())
}
