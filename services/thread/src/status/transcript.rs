//! The end of some work's record, scrubbed and cut to a size, for a model to report on.

use threadle_proto::pb::MessageRole;
use threadle_proto::{Problem, pb};
use threadle_record::chat::TurnEntry;
use threadle_record::{Object, ObjectId};
use threadle_service::ledger::decode;
use threadle_service::problems;
use threadle_status::scrubbed;

use super::subject::{Subject, Work};
use crate::Threads;

const TEXT_CHARS: usize = 800;
const CALL_CHARS: usize = 160;
/// Bounds the reads where turns say next to nothing.
const MOST_TURNS: usize = 200;

/// A message in one line, or none if it says nothing that matters to a status.
fn told(message: &pb::Message, root: &str) -> Option<String> {
    let (who, chars) = match message.role() {
        MessageRole::User => ("User", TEXT_CHARS),
        MessageRole::Assistant => ("Agent", TEXT_CHARS),
        MessageRole::System => ("Summary", TEXT_CHARS),
        MessageRole::Tool if message.is_error => ("Tool error", CALL_CHARS),
        MessageRole::Tool | MessageRole::Unspecified => return None,
    };
    let mut line = format!("{who}: {}", scrubbed(&message.content, root, chars));
    for call in &message.tool_calls {
        line += &format!(" [{} {}]", call.name, scrubbed(&call.arguments_json, root, CALL_CHARS));
    }
    Some(line)
}

impl Threads {
    /// A thread's task, or a chat's first message.
    pub(super) async fn task_of(&self, subject: &Subject, bytes: usize) -> Result<String, Problem> {
        let text = match &subject.work {
            Work::Thread(thread) => match self.ledger.object(thread.origin).await? {
                Object::Origin(origin) => self.ledger.text(origin.task).await?,
                _ => return Err(problems::damaged(format_args!("{} has no origin", thread.id))),
            },
            Work::Chat(chat) => match self.ledger.get(&chat.entry_name(1)).await? {
                Some(found) => {
                    let first = self.whole_turn(decode::<TurnEntry>(&found.value)?.object).await?;
                    let asked =
                        first.messages.into_iter().find(|it| it.role() == MessageRole::User);
                    asked.unwrap_or_default().content
                }
                None => chat.title.clone(),
            },
        };
        let mut task = scrubbed(&text, subject.root(), bytes);
        task.truncate(task.floor_char_boundary(bytes));
        Ok(task)
    }

    /// As much as fits of what came after the tip whose key is `after`, a line for each message.
    pub(super) async fn transcript(
        &self,
        subject: &Subject,
        after: u64,
        mut bytes: usize,
    ) -> Result<String, Problem> {
        let (mut lines, mut next) = (Vec::new(), subject.tip());
        for _ in 0..MOST_TURNS {
            let Some(id) = next.filter(|id| id.key() != after && bytes > 0) else { break };
            let (said, earlier) = self.lines_of(id, subject.root()).await?;
            for mut line in said.into_iter().rev() {
                line.truncate(line.floor_char_boundary(bytes));
                bytes = bytes.saturating_sub(line.len() + 1);
                lines.extend(Some(line).filter(|line| !line.is_empty()));
            }
            next = earlier;
        }
        lines.reverse();
        Ok(lines.join("\n"))
    }

    /// What a step or a turn says, and the one before it.
    async fn lines_of(
        &self,
        id: ObjectId,
        root: &str,
    ) -> Result<(Vec<String>, Option<ObjectId>), Problem> {
        Ok(match self.ledger.object(id).await? {
            Object::Step(step) => {
                let [output, body] =
                    [&step.output, &step.body].map(|it| scrubbed(it, root, TEXT_CHARS));
                (
                    vec![format!("Step {} by {}: {output} {body}", step.number, step.role)],
                    step.previous,
                )
            }
            turn => {
                let messages = self.whole_turn(id).await?.messages;
                (messages.iter().filter_map(|it| told(it, root)).collect(), turn.parent())
            }
        })
    }

    /// A turn with its quotes filled in.
    async fn whole_turn(&self, id: ObjectId) -> Result<pb::Turn, Problem> {
        let request =
            pb::ListTurnsRequest { tip: id.to_string(), page_size: 1, ..Default::default() };
        Ok(self
            .steps
            .clone()
            .list_turns(request)
            .await?
            .into_inner()
            .turns
            .pop()
            .unwrap_or_default())
    }
}
