//! Chooses the documents that matter to a message, for a supervisor's prompt.

use std::cmp::Reverse;

use futures::{StreamExt, TryStreamExt, stream};
use threadle_proto::pb::WorkState;
use threadle_proto::{Problem, pb};
use threadle_status::Briefing;

use super::READS_AT_ONCE;
use super::subject::Subject;
use super::supervisor::Desk;
use crate::Threads;

/// The least that a document takes whole, and in brief. They bound how many are read.
const WHOLE_BYTES: usize = 400;
const BRIEF_BYTES: usize = 80;
const MOST_BYTES: usize = 1 << 20;
const WORDS: usize = 50;
/// Shorter words are too common to tell work apart.
const SHORTEST_WORD: usize = 4;

/// First what the message names by id, then what it names by a word that few others have, then
/// what is blocked, what is active and what is recent.
fn by_relevance(subjects: Vec<Subject>, message: &str) -> Vec<Subject> {
    let message = message.to_lowercase();
    let words = message.split(|letter: char| !letter.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| word.len() >= SHORTEST_WORD).take(WORDS).collect();
    let texts: Vec<_> = subjects.iter().map(Subject::searched).collect();
    let is_rare = |word: &&&str| {
        texts.iter().filter(|text| text.contains(**word)).count() <= texts.len().div_ceil(4)
    };
    let rare: Vec<_> = words.iter().filter(is_rare).collect();
    let mut ranked: Vec<_> = subjects.into_iter().zip(&texts).collect();
    ranked.sort_by_cached_key(|(subject, text)| {
        // The text begins with the id.
        let is_named = words.iter().any(|word| text.starts_with(word));
        let shared = rare.iter().filter(|word| text.contains(**word)).count();
        let (is_blocked, is_active) =
            (subject.state() == WorkState::Blocked, subject.state() != WorkState::Finished);
        Reverse((is_named, shared, is_blocked, is_active, subject.updated_at()))
    });
    ranked.into_iter().map(|(subject, _)| subject).collect()
}

impl Threads {
    pub(super) async fn briefing(&self, asked: pb::GetBriefingRequest) -> Result<String, Problem> {
        let supervisor = self.supervisor(&asked.session_id).await?;
        let bytes = MOST_BYTES.min(asked.max_bytes as usize);
        let subjects = by_relevance(self.supervised(&supervisor).await?, &asked.message);
        let count = |state| subjects.iter().filter(|it| it.state() == state).count();
        let (active, blocked) =
            (subjects.len() - count(WorkState::Finished), count(WorkState::Blocked));
        let chosen = stream::iter(subjects.into_iter().take(bytes / BRIEF_BYTES).enumerate());
        let documents = chosen.map(|(rank, subject)| async move {
            match rank <= bytes / WHOLE_BYTES {
                true => self.document(&subject).await,
                false => self.summary(&subject).await,
            }
        });
        let (desk, _) = self.read_or_default::<Desk>(&Desk::ref_name(&supervisor)).await?;
        let memories = self.memories(&supervisor.facts.project).await?;
        let briefing = Briefing {
            documents: documents.buffered(READS_AT_ONCE).try_collect().await?,
            memories: memories
                .into_iter()
                .map(|it| format!("{:.10}: {}", it.id, it.text))
                .collect(),
            tokens_left: desk.tokens_left(self.host.config.status.hourly_tokens),
            reminders: desk.reminders,
            active,
            blocked,
        };
        Ok(briefing.render(bytes))
    }
}
