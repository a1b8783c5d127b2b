//! Tells the operator's command or webhook that a thread has ended or needs a person.

use std::process::Stdio;

use serde_json::{Value, json};
use threadle_config::Notify;
use threadle_plan::record::{Plan, State};
use threadle_record::canonical;
use threadle_record::human::Question;
use threadle_record::thread::{Rest, Thread};
use threadle_service::process::{self, Group};
use threadle_service::wire;
use tokio::io::AsyncWriteExt;

use crate::stored::REASON_CHARS;
use crate::view;

canonical! {
    pub struct Notification {
        thread: String,
        event: String,
        json: String,
    }
}

/// What to say of a thread that has just come to rest, if anything. `cursor` is that event's.
pub fn notification(thread: &Thread, cursor: u64) -> Option<Notification> {
    if !matches!(thread.rest, Rest::Ended | Rest::Suspended) {
        return None;
    }
    let event = view::state_word(view::state(Some(thread.rest)));
    let json = json!({ "id": format!("{}/{cursor}", thread.id), "reason": thread.reason });
    Some(about(thread, event, json))
}

pub fn needs_human(thread: &Thread, question: &Question) -> Notification {
    about(thread, "needs_human".to_owned(), question_fields(thread.id, question))
}

fn question_fields(asker: impl std::fmt::Display, question: &Question) -> Value {
    json!({
        "id": format!("{asker}/{}", question.id),
        "reason": question.text.chars().take(REASON_CHARS).collect::<String>(),
        "questionId": question.id.to_string(),
        "options": question.options,
        "approval": question.approval,
    })
}

/// Adds what every notification says to the fields of one.
fn about(thread: &Thread, event: String, mut json: Value) -> Notification {
    let labels: serde_json::Map<_, _> =
        thread.labels.iter().map(|(key, value)| (key.clone(), json!(value))).collect();
    json["event"] = json!(event);
    json["threadId"] = json!(thread.id.to_string());
    json["workflow"] = json!(thread.workflow_name);
    json["title"] = json!(thread.title);
    json["head"] = json!(wire::optional_id(thread.head));
    json["stepCount"] = json!(thread.step_count);
    json["labels"] = json!(labels);
    Notification { thread: thread.id.to_string(), event, json: json.to_string() }
}

/// What to say of a plan that has just ended or failed. Its tasks' threads say nothing.
pub fn of_plan(plan: &Plan, cursor: u64) -> Option<Notification> {
    let event = match plan.state {
        State::Ended => "ended",
        State::Failed => "failed",
        State::Running | State::Cancelled => return None,
    };
    let json = json!({ "id": format!("{}/{cursor}", plan.id), "reason": plan.reason });
    Some(about_plan(plan, event, json))
}

/// What to say when a plan's revision waits for a human.
pub fn of_revision(plan: &Plan, question: &Question) -> Notification {
    about_plan(plan, "needs_human", question_fields(plan.id, question))
}

fn about_plan(plan: &Plan, event: &str, mut json: Value) -> Notification {
    json["event"] = json!(event);
    json["planId"] = json!(plan.id.to_string());
    json["plan"] = json!(plan.name);
    json["title"] = json!(plan.title);
    Notification { thread: String::new(), event: event.to_owned(), json: json.to_string() }
}

/// Tries both the command and the webhook, whatever becomes of the other.
pub async fn deliver(notify: &Notify, notification: &Notification) -> Result<(), String> {
    let limited =
        async |what: &str,
               attempt: &mut (dyn Future<Output = anyhow::Result<()>> + Send + Unpin)| {
            let result = tokio::time::timeout(notify.timeout, attempt)
                .await
                .unwrap_or_else(|late| Err(late.into()));
            let subject = match notification.thread.as_str() {
                "" => "a plan".to_owned(),
                thread => format!("thread {thread}"),
            };
            result.map_err(|error| format!("the notify {what} failed for {subject}: {error:#}"))
        };
    let (mut command, mut webhook) =
        (Box::pin(run(notify, notification)), Box::pin(post(notify, notification)));
    let (ran, posted) =
        tokio::join!(limited("command", &mut command), limited("webhook", &mut webhook));
    ran.and(posted)
}

async fn run(notify: &Notify, notification: &Notification) -> anyhow::Result<()> {
    let Some(arguments) = &notify.command else { return Ok(()) };
    let mut command = process::command(arguments, &notify.pass_env);
    command.env("THREADLE_THREAD", &notification.thread).env("THREADLE_EVENT", &notification.event);
    let group = Group::new()?;
    let mut child =
        group.spawn(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()))?;
    if let Some(mut stdin) = child.stdin.take() {
        // It need not read what it is sent.
        let _ = stdin.write_all(format!("{}\n", notification.json).as_bytes()).await;
    }
    let status = child.wait().await?;
    anyhow::ensure!(status.success(), "{status}");
    Ok(())
}

async fn post(notify: &Notify, notification: &Notification) -> anyhow::Result<()> {
    let Some(url) = &notify.webhook else { return Ok(()) };
    let mut request =
        threadle_model::http_client(url)?.post(url).header("content-type", "application/json");
    if let Some(name) = &notify.token_env {
        request = request.bearer_auth(
            std::env::var(name).map_err(|_| anyhow::anyhow!("{name} is not set"))?.trim(),
        );
    }
    // A webhook's address is often its secret.
    let status = request
        .body(notification.json.clone())
        .send()
        .await
        .map_err(|error| error.without_url())?
        .status();
    anyhow::ensure!(status.is_success(), "it answered {status}");
    Ok(())
}
