//! Plans and threads as a model is told of them: enough to discuss, at a bounded size.

use serde_json::{Value, json};
use threadle_client::{Client, Problem, pb};

const TASKS: usize = 20;
const TASK_BYTES: usize = 1000;
const RESULT_BYTES: usize = 16_000;

fn clipped(text: &str, bytes: usize) -> String {
    let end = text.floor_char_boundary(bytes);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

/// `PLAN_STATE_ENDED` as `ended`.
fn word(state: &str) -> String {
    state.split_once("_STATE_").map_or(state, |(_, word)| word).to_lowercase()
}

fn without_empty(mut value: Value) -> Value {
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
    Ok(without_empty(report))
}

pub async fn thread(client: &Client, thread: pb::Thread) -> Result<Value, Problem> {
    Ok(without_empty(json!({
        "id": thread.id,
        "workflow": thread.workflow,
        "state": word(thread.state().as_str_name()),
        "reason": thread.reason,
        "waiting_for": thread.waiting_for,
        "steps": thread.step_count,
        "result": clipped(&said(client, &thread.head).await?, RESULT_BYTES),
    })))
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
