//! How a question to a human is stored, and who hears when it changes.
//!
//! The commit that changes a question also tells the turn that asked, so no answer is missed.

use threadle_proto::{Problem, pb};
use threadle_record::chat::{Chat, Event};
use threadle_record::human::{Question, QuestionState};
use threadle_record::thread::Mail;

use crate::ledger::decode;
use crate::{Commit, Ledger, problems};

/// The label of the questions of one thread or chat, or of all if `scope` is empty.
pub fn label(scope: &str) -> String {
    format!("asked={scope}")
}

/// Likewise, of those that are open.
pub fn open_label(scope: &str) -> String {
    format!("asking={scope}")
}

/// Writes a question over `version`. Returns its new version, or `None` if it had changed.
pub async fn save(
    ledger: &Ledger,
    question: &Question,
    version: u64,
) -> Result<Option<u64>, Problem> {
    let (name, mut commit) = (Question::ref_name(question.id), Commit::default());
    let mut labels = vec![label(""), label(&question.scope)];
    if question.state == QuestionState::Open {
        labels.extend([open_label(""), open_label(&question.scope)]);
    }
    commit.write(&name, version, question).labels = Some(pb::Labels { labels });
    commit.append(&name, pb::Log::Events, &Mail::Wake);
    if question.in_chat {
        let event = Event::Question(Box::new(question.clone()));
        commit.append(&Chat::ref_name(&question.scope), pb::Log::Events, &event);
    }
    for inbox in &question.inboxes {
        commit.append(inbox, pb::Log::Inbox, &Mail::Question(Box::new(question.clone())));
    }
    Ok(problems::unless_conflict(ledger.commit(commit).await)?.map(|states| states[0].version))
}

/// Withdraws the open questions of a thread or a chat that `is_moot` picks.
pub async fn withdraw(
    ledger: &Ledger,
    scope: &str,
    is_moot: impl Fn(&Question) -> bool,
) -> Result<(), Problem> {
    for found in ledger.list_labelled(open_label(scope)).await? {
        let question = Question { state: QuestionState::Withdrawn, ..decode(&found.value)? };
        if is_moot(&question) {
            // One that has changed meanwhile was answered, and stays so.
            save(ledger, &question, found.state.unwrap_or_default().version).await?;
        }
    }
    Ok(())
}
