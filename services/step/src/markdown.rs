//! Renders history as Markdown for people and agents, within a quota of characters.

use threadle_proto::Problem;
use threadle_record::thread::Thread;
use threadle_record::{Object, ObjectId, Speaker, Step};
use threadle_service::problems;

use crate::history::History;

/// The task may take this share of a quota, so that a long one does not crowd out the steps.
const TASK_SHARE: usize = 4;

pub fn step(id: ObjectId, step: &Step) -> String {
    let mut text = format!("## Step {}: {} → {}\n", step.number, step.role, step.status);
    text += &format!("{id:.12} by {}", step.agent);
    if let Some(revised) = step.revises {
        text += &format!(", revising {revised:.12}");
    }
    text += "\n\n";
    // JSON on one line cannot close the fence.
    if step.output != format!(r#"{{"$status":"{}"}}"#, step.status) {
        text += &format!("```json\n{}\n```\n\n", step.output);
    }
    if !step.body.trim().is_empty() {
        text += step.body.trim_end();
        text += "\n\n";
    }
    text
}

/// At most `quota` characters, the last of which say so if any were cut.
pub fn cut(mut text: String, quota: usize) -> String {
    const MARK: &str = "… [cut]\n\n";
    if text.chars().nth(quota).is_some() {
        let kept = quota.saturating_sub(MARK.chars().count());
        text.truncate(text.char_indices().nth(kept).map_or(0, |(index, _)| index));
        text.extend(MARK.chars().take(quota));
    }
    text
}

/// The task and the latest steps that fit, and the step to read before to see earlier ones.
pub async fn thread(
    history: &History,
    id: &str,
    before: Option<&str>,
    quota: usize,
) -> Result<(String, Option<ObjectId>), Problem> {
    let thread = history.thread(id).await?;
    let mut text = cut(heading(history, &thread).await?, quota / TASK_SHARE);
    let (mut next, unfinished) = match before {
        Some(before) => (step_before(history, &thread, before).await?, String::new()),
        None => (thread.head, cut(unfinished(history, &thread).await?, quota / TASK_SHARE)),
    };
    let mut room = quota - text.chars().count() - unfinished.chars().count();
    let (mut sections, mut oldest) = (Vec::new(), None);
    'pages: while next.is_some() {
        for (id, found) in history.steps(next, 64).await? {
            let section = step(id, &found);
            let length = section.chars().count();
            if length > room && !sections.is_empty() {
                break 'pages;
            }
            sections.push(cut(section, room));
            room = room.saturating_sub(length);
            (next, oldest) = (found.previous, Some((id, found.number)));
        }
    }
    let oldest = oldest.filter(|_| next.is_some());
    if let Some((id, number)) = oldest {
        text += &format!(
            "*The steps before step {number} are left out. Read them with `--before {id:.12}`.*\n\n"
        );
    }
    text.extend(sections.into_iter().rev().chain([unfinished]));
    Ok((text, oldest.map(|(id, _)| id)))
}

async fn step_before(
    history: &History,
    thread: &Thread,
    id: &str,
) -> Result<Option<ObjectId>, Problem> {
    let (id, step) = history.step(id).await?;
    // A fork shares steps with the threads that it descends from, and they all share one origin.
    if step.thread == thread.id || (thread.forked_from.is_some() && step.origin == thread.origin) {
        return Ok(step.previous);
    }
    Err(problems::invalid(format_args!("step {id:.12} is not part of thread {}", thread.id)))
}

async fn heading(history: &History, thread: &Thread) -> Result<String, Problem> {
    let damaged = || problems::damaged(format_args!("thread {} has no task", thread.id));
    let Object::Origin(origin) = history.object(thread.origin).await? else {
        return Err(damaged());
    };
    let Object::Text(task) = history.object(origin.task).await? else { return Err(damaged()) };
    Ok(format!(
        "# {}: thread {}\n\n## Task\n{}\n\n",
        thread.workflow_name,
        thread.id,
        task.trim_end()
    ))
}

async fn unfinished(history: &History, thread: &Thread) -> Result<String, Problem> {
    let mut text = String::new();
    let Some(id) = thread.unfinished else { return Ok(text) };
    for (id, turn) in history.turns(id, 1).await? {
        text += &format!("## Unfinished turn\n{id:.12} by {}\n\n", turn.agent);
        for reply in turn.messages.iter().filter(|message| message.speaker == Speaker::Assistant) {
            text += reply.text().trim_end();
            text += if reply.interrupted { "\n\n*[interrupted]*\n\n" } else { "\n\n" };
        }
    }
    Ok(text)
}
