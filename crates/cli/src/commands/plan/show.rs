//! A plan as people see it: its graph, its reflections, and how to go on from there.

use std::collections::HashMap;
use std::fmt::Write;

use console::{Style, style};
use threadle_client::pb::{self, PlanState, ReflectionState, TaskState};

use crate::output::{Output, Table, details, text, time};

/// Of a fan-out's items, only so many are listed: those that failed or run, if not all fit.
const ITEMS_SHOWN: usize = 10;
/// Deeper tasks are indented no further.
const MAX_DEPTH: usize = 8;

fn plan_state(state: PlanState) -> (&'static str, Style) {
    match state {
        PlanState::Unspecified | PlanState::Idle => ("idle", Style::new()),
        PlanState::Running => ("running", Style::new().cyan()),
        PlanState::Failed => ("failed", Style::new().red()),
        PlanState::Ended => ("ended", Style::new().green()),
        PlanState::Cancelled => ("cancelled", Style::new().red()),
    }
}

fn task_state(state: TaskState) -> (&'static str, Style) {
    match state {
        TaskState::Unspecified | TaskState::Waiting => ("waiting", Style::new().dim()),
        TaskState::Running => ("running", Style::new().cyan()),
        TaskState::Finished => ("finished", Style::new().green()),
        TaskState::Failed => ("failed", Style::new().red()),
        TaskState::Cancelled => ("cancelled", Style::new().red()),
    }
}

/// Where a plan stands, in a sentence.
pub fn summary(plan: &pb::Plan) -> String {
    let (name, colour) = plan_state(plan.state());
    let verb = match plan.state() {
        PlanState::Ended | PlanState::Failed => "",
        PlanState::Cancelled => "was ",
        _ => "is ",
    };
    let mut end = format!(
        " with {} of {} finished",
        plan.finished_count,
        text::counted(plan.task_count, "task")
    );
    if let Some(score) = plan.score {
        let mark = if plan.below_threshold { ", which is below the threshold" } else { "" };
        _ = write!(
            end,
            "; it scores {score} after {}{mark}",
            text::counted(plan.iterations, "round")
        );
    }
    end += &if plan.reason.is_empty() { ".".into() } else { format!(": {}", plan.reason.trim()) };
    let state = colour.bold().apply_to(name);
    format!("Plan {} {verb}{state}{}", text::short(&plan.id), text::escaped(&end))
}

/// What a command that ran the plan prints.
pub fn outcome(plan: &pb::Plan) -> String {
    text::joined(&[&text::escaped(&plan.result), &summary(plan)], "\n\n")
}

pub fn whole(plan: &pb::Plan) -> String {
    let created = time::dated(plan.created_at);
    let about = [("plan", &plan.id), ("name", &plan.name), ("input", &plan.title)];
    let about = about.into_iter().chain([("agent", &plan.agent), ("created", &created)]);
    let mut parts = vec![details(&about.map(|(name, it)| (name, it.as_str())).collect::<Vec<_>>())];
    parts.push(graph(plan));
    parts.extend(plan.tasks.iter().filter(|task| !task.bids.is_empty()).map(bids));
    parts.extend(plan.reflections.iter().map(reflection));
    parts.push(outcome(plan));
    text::joined(&parts.iter().map(String::as_str).collect::<Vec<_>>(), "\n")
}

fn is_item(task: &pb::PlanTask) -> bool {
    task.name.ends_with(']')
}

fn name_of(group: &[pb::PlanTask]) -> &str {
    if is_item(&group[0]) { &group[0].parent } else { &group[0].name }
}

/// Each task is indented under the last of the tasks that it needs, and names them all.
pub fn graph(plan: &pb::Plan) -> String {
    let is_same =
        |a: &pb::PlanTask, b: &pb::PlanTask| is_item(a) && is_item(b) && a.parent == b.parent;
    let groups: Vec<_> = plan.tasks.chunk_by(is_same).collect();
    let mut table = Table::new(["TASK", "STATE", "THREAD", "NOTE"]);
    for (index, depth) in in_order(&groups) {
        let (group, name) = (groups[index], name_of(groups[index]));
        let branch = if depth == 0 { name.to_owned() } else { format!("└─ {name}") };
        let indent = 3 * depth.min(MAX_DEPTH).saturating_sub(1);
        let needs = match &group[0].needs[..] {
            [] | [_] => String::new(),
            needs => format!("needs {}", needs.join(", ")),
        };
        if !is_item(&group[0]) {
            row(&mut table, (indent, &branch), &group[0], &needs);
            continue;
        }
        let count = |state| group.iter().filter(|item| item.state() == state).count();
        let order =
            [TaskState::Running, TaskState::Failed, TaskState::Cancelled, TaskState::Waiting];
        let state =
            order.into_iter().find(|&state| count(state) > 0).unwrap_or(TaskState::Finished);
        let done = format!("{} of {} items finished", count(TaskState::Finished), group.len());
        let whole = pb::PlanTask { state: state.into(), ..Default::default() };
        row(&mut table, (indent, &branch), &whole, &text::joined(&[&done, &needs], "; "));
        let is_shown = |item: &&pb::PlanTask| {
            group.len() <= ITEMS_SHOWN
                || [TaskState::Failed, TaskState::Running].contains(&item.state())
        };
        for item in group.iter().filter(is_shown).take(ITEMS_SHOWN) {
            row(&mut table, (indent + 5, &item.name[name.len()..]), item, "");
        }
    }
    for helper in &plan.helpers {
        row(&mut table, (0, &format!("({})", helper.name)), helper, "");
    }
    table.render()
}

/// The groups and their depths, each straight after the last of those that it needs.
fn in_order(groups: &[&[pb::PlanTask]]) -> Vec<(usize, usize)> {
    let mut unmet: Vec<_> = groups.iter().map(|group| group[0].needs.len()).collect();
    let mut dependents = HashMap::<&str, Vec<usize>>::new();
    for (index, group) in groups.iter().enumerate().rev() {
        group[0].needs.iter().for_each(|need| dependents.entry(need).or_default().push(index));
    }
    let roots = (0..groups.len()).rev().filter(|&index| unmet[index] == 0);
    let (mut pending, mut order): (Vec<_>, Vec<_>) =
        (roots.map(|it| (it, 0)).collect(), Vec::new());
    while let Some((index, depth)) = pending.pop() {
        order.push((index, depth));
        for dependent in dependents.remove(name_of(groups[index])).unwrap_or_default() {
            unmet[dependent] -= 1;
            pending.extend((unmet[dependent] == 0).then_some((dependent, depth + 1)));
        }
    }
    order
}

fn row(table: &mut Table<4>, (indent, name): (usize, &str), task: &pb::PlanTask, more: &str) {
    let (state, colour) = task_state(task.state());
    let about =
        if task.parent.is_empty() || is_item(task) { "" } else { &format!("for {}", task.parent) };
    let note = text::joined(&[about, more, &note(task)], "; ");
    table.row([name, state, text::short(&task.thread_id), &note]).indent(indent).style(1, colour);
}

fn note(task: &pb::PlanTask) -> String {
    let attempt = if task.attempts > 1 { format!("attempt {}", task.attempts) } else { "".into() };
    let agent = task.awards.last().map(|agent| format!("by {agent}")).unwrap_or_default();
    let score = task.score.map(|score| format!("score {score}")).unwrap_or_default();
    let shared = match task.state() {
        TaskState::Running => text::clipped(&task.shared_json, 200),
        _ => String::new(),
    };
    text::joined(&[&attempt, &agent, &score, &shared, &text::clipped(&task.reason, 400)], "; ")
}

/// A line on what has just happened to a task.
pub fn news(name: &str, task: &pb::PlanTask) -> String {
    let state = match task.state() {
        TaskState::Waiting => "will be tried again".to_owned(),
        TaskState::Running => format!("running as thread {}", text::short(&task.thread_id)),
        state => task_state(state).0.to_owned(),
    };
    let reason = if task.state() == TaskState::Running { "" } else { &task.reason };
    let note = note(&pb::PlanTask { reason: reason.to_owned(), ..task.clone() });
    text::joined(&[&format!("{name}: {state}"), &note], "; ")
}

fn bids(task: &pb::PlanTask) -> String {
    let mut table = Table::new(["CANDIDATE", "BID", "THREAD", "REASON"]);
    for bid in &task.bids {
        let confidence = bid.confidence.map_or("none".to_owned(), |it| it.to_string());
        table.row([&bid.agent, &confidence, text::short(&bid.thread_id), &bid.reason]);
    }
    let awards = match &task.awards[..] {
        [] => String::new(),
        agents => format!(", given to {}", agents.join(" and then ")),
    };
    let heading = text::line(&format!("Bids for {}{awards}", name_of(std::slice::from_ref(task))));
    format!("{}\n{}", style(heading).bold(), table.render())
}

fn verdict(reflection: &pb::PlanReflection) -> String {
    match reflection.state() {
        ReflectionState::Unspecified | ReflectionState::Open => "under way".to_owned(),
        ReflectionState::AwaitingApproval => "awaiting approval".to_owned(),
        ReflectionState::Revised if reflection.changes.is_empty() => "tried again as it was".into(),
        ReflectionState::Revised => "revised".to_owned(),
        ReflectionState::Rejected => format!("not revised: {}", reflection.reason),
    }
}

fn reflection(it: &pb::PlanReflection) -> String {
    let heading = text::line(&format!("Reflection {} on {}", it.number, it.task));
    let threads = [&it.reflector_thread_id, &it.replanner_thread_id].map(|id| text::short(id));
    let body = details(&[
        ("error", &it.error),
        ("type", &it.failure_type),
        ("cause", &it.root_cause),
        ("fix", &it.suggested_fix),
        ("changes", &it.changes.join("\n")),
        ("outcome", &verdict(it)),
        ("threads", &text::joined(&threads, ", ")),
    ]);
    format!("{}\n{body}", style(heading).bold())
}

pub fn reflection_news(it: &pb::PlanReflection) -> String {
    let cause = text::joined(&[&it.failure_type, &it.root_cause, &verdict(it)], "; ");
    let changes: String = it.changes.iter().map(|line| format!("\n  {line}")).collect();
    format!("reflection {} on {}: {cause}{changes}", it.number, it.task)
}

pub fn approval(it: &pb::PlanReflection) -> String {
    let question = text::short(&it.question_id);
    format!(
        "{}\nconfirm it with `threadle question answer {question} yes`, or refuse with `no`",
        reflection_news(it)
    )
}

pub fn table(plans: &[pb::Plan]) -> String {
    let mut table = Table::new(["PLAN", "STATE", "NAME", "TASKS", "UPDATED", "INPUT"]);
    for plan in plans {
        let (state, colour) = plan_state(plan.state());
        let (tasks, ago) =
            (format!("{}/{}", plan.finished_count, plan.task_count), time::ago(plan.updated_at));
        table
            .row([text::short(&plan.id), state, &plan.name, &tasks, &ago, &plan.title])
            .style(1, colour);
    }
    table.render()
}

pub fn hint_next(out: Output, plan: &pb::Plan) {
    let id = text::short(&plan.id);
    let waiting = plan.reflections.last().filter(|it| !it.question_id.is_empty());
    match (plan.state(), waiting) {
        (PlanState::Running, Some(waiting)) => out.hint(&approval(waiting)),
        (PlanState::Running, None) => out.hint(&format!(
            "follow it with `threadle plan watch {id}`, or stop it with `threadle plan cancel {id}`"
        )),
        (PlanState::Idle, _) => out.hint(&format!("go on with `threadle plan resume {id}`")),
        (PlanState::Failed, _) => {
            out.hint(&format!("try the failed tasks again with `threadle plan resume {id}`"))
        }
        (PlanState::Ended | PlanState::Cancelled | PlanState::Unspecified, _) => {}
    }
}
