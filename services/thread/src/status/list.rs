//! Finds work by the labels on its refs. Active work is read in bulk and sorted; finished work is
//! read only as far as a page needs. Heads and digests are read for the page alone.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use threadle_proto::pb::{SessionState, ThreadState, WorkKind, WorkState};
use threadle_proto::{Problem, pb};
use threadle_record::Millis;
use threadle_record::human::Question;
use threadle_record::status::ref_prefix;
use threadle_service::ledger::decode;
use threadle_service::lookup;
use threadle_status::Digest;

use super::subject::Subject;
use super::upkeep::{BLOCKED_DIGEST, EVERY_DIGEST};
use super::{READS_AT_ONCE, checked_project};
use crate::Threads;
use crate::list::state_label;

const LARGEST_PAGE: u32 = 1000;

/// What is known of all work at once, so that no subject needs reads of its own.
pub struct Survey {
    /// In lower case. Empty stands for every project.
    project: String,
    questions: HashMap<String, Vec<Question>>,
    digests: HashMap<String, Box<Digest>>,
}

/// Where a subject stands in the list, which is also a page token.
type Place = (u8, String, Reverse<(Millis, u64)>);

fn labels(threads: &[ThreadState], chats: &[SessionState]) -> Vec<String> {
    let chats = chats.iter().map(|&state| format!("chat-state={}", state as i32));
    threads.iter().map(|&state| state_label(state)).chain(chats).collect()
}

fn place(subject: &Subject) -> Place {
    let rank = match subject.state() {
        WorkState::Blocked => 0,
        WorkState::Finished => 2,
        _ => 1,
    };
    (
        rank,
        subject.facts().project.to_lowercase(),
        Reverse((subject.updated_at(), subject.position)),
    )
}

fn token((rank, project, Reverse((at, position))): &Place) -> String {
    format!("{rank}.{at}.{position}.{project}")
}

fn read_token(token: &str) -> Option<Place> {
    let [rank, at, position, project] = *token.splitn(4, '.').collect::<Vec<_>>() else {
        return None;
    };
    let latest = Reverse((at.parse().ok()?, position.parse().ok()?));
    Some((rank.parse().ok()?, project.to_owned(), latest))
}

impl Survey {
    /// The subject with its questions and its digest, if it is one of the project's.
    fn admit(&mut self, mut subject: Subject) -> Option<Subject> {
        let is_ours =
            self.project.is_empty() || subject.facts().project.to_lowercase() == self.project;
        if !is_ours || subject.chat().is_some_and(|chat| chat.is_supervisor) {
            return None;
        }
        subject.questions = self.questions.remove(&subject.id).unwrap_or_default();
        subject.digest = self.digests.remove(&subject.id);
        Some(subject)
    }
}

impl Threads {
    /// Reads the open questions, and the digests that have the label `digests`.
    pub(super) async fn survey(&self, project: &str, digests: &str) -> Result<Survey, Problem> {
        let mut questions: HashMap<_, Vec<_>> = HashMap::new();
        for question in self.open_questions("").await? {
            questions.entry(question.scope.clone()).or_default().push(question);
        }
        let (found, start) =
            (self.ledger.list_labelled(digests.into()).await?, ref_prefix("").len());
        let digests = found.iter().map(|it| Ok((it.name[start..].to_owned(), decode(&it.value)?)));
        let digests = digests.collect::<Result<_, Problem>>()?;
        Ok(Survey { project: project.to_lowercase(), questions, digests })
    }

    /// All work that is labelled active. Some may be finished even so, such as an expired chat.
    pub(super) async fn active(&self, survey: &mut Survey) -> Result<Vec<Subject>, Problem> {
        let threads = [ThreadState::Running, ThreadState::Suspended, ThreadState::Idle];
        let (mut subjects, mut seen) = (Vec::new(), HashSet::new());
        for label in labels(&threads, &[SessionState::Active, SessionState::Paused]) {
            // A running thread also has the label of the state that a crash would leave it in.
            for found in self.ledger.list_labelled(label).await? {
                if seen.insert(found.position) {
                    subjects.extend(survey.admit(self.bare_subject(found).await?));
                }
            }
        }
        Ok(subjects)
    }

    /// The project's share of the newest `count` finished refs before a position, and the position
    /// to go on from if there may be more.
    pub(super) async fn finished(
        &self,
        survey: &mut Survey,
        before_position: u64,
        count: u32,
    ) -> Result<(Vec<Subject>, Option<u64>), Problem> {
        let mut found = Vec::new();
        for label in labels(&[ThreadState::Ended, ThreadState::Cancelled], &[SessionState::Closed])
        {
            let (labels, page_size) = (vec![label], count);
            let request =
                pb::ListRefsRequest { labels, page_size, before_position, ..Default::default() };
            found.extend(self.ledger.list(request).await?);
        }
        found.sort_by_key(|it| Reverse(it.position));
        found.truncate(count as usize);
        let next = found.get(count as usize - 1).map(|last| last.position);
        let mut subjects = Vec::new();
        for found in found {
            let subject = self.bare_subject(found).await?;
            // An ended thread that is being resumed or poked is among the active.
            if subject.thread().is_none_or(|thread| thread.run.is_none()) {
                subjects.extend(survey.admit(subject));
            }
        }
        Ok((subjects, next))
    }

    /// A page token is a [`Place`] among the active, or a position among the finished.
    pub(super) async fn list_statuses(
        &self,
        asked: pb::ListStatusesRequest,
    ) -> Result<pb::ListStatusesResponse, Problem> {
        let (size, search) = (lookup::page_size(asked.page_size), asked.search.to_lowercase());
        let words: Vec<_> = search.split_whitespace().collect();
        let with_finished = match asked.state() {
            WorkState::Unspecified => asked.all,
            state => state == WorkState::Finished,
        };
        let matches = |subject: &Subject| {
            let state = subject.state();
            [WorkState::Unspecified, state].contains(&asked.state())
                && (with_finished || state != WorkState::Finished)
                && [WorkKind::Unspecified, subject.kind()].contains(&asked.kind())
                && (words.is_empty() || {
                    let text = subject.searched();
                    words.iter().all(|word| text.contains(word))
                })
        };
        let digests = if words.is_empty() { BLOCKED_DIGEST } else { EVERY_DIGEST };
        let mut survey = self.survey(checked_project(&asked.project)?, digests).await?;

        // One more than a page shows whether there is a next. Each has the token that follows it.
        let (mut listed, mut page) = (pb::ListStatusesResponse::default(), Vec::new());
        let mut position = asked.page_token.parse::<u64>().ok();
        if position.is_none() {
            let after = (!asked.page_token.is_empty()).then(|| read_token(&asked.page_token));
            let after = after.map(|it| it.ok_or_else(lookup::bad_page_token)).transpose()?;
            let active = self.active(&mut survey).await?.into_iter().filter(matches);
            let mut active: Vec<_> = active.map(|it| (place(&it), it)).collect();
            let ranked = |rank| active.iter().filter(|(it, _)| it.0 <= rank).count() as u32;
            (listed.blocked_count, listed.active_count) = (ranked(0), ranked(1));
            active.retain(|(place, _)| after.as_ref().is_none_or(|after| place > after));
            active.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            page.extend(active.into_iter().take(size + 1).map(|(place, it)| (token(&place), it)));
            position = with_finished.then_some(0);
        }
        let mut count = (size as u32 + 1).min(LARGEST_PAGE);
        while let Some(before) = position.filter(|_| page.len() <= size) {
            let (found, next) = self.finished(&mut survey, before, count).await?;
            page.extend(found.into_iter().filter(matches).map(|it| (it.position.to_string(), it)));
            (position, count) = (next, LARGEST_PAGE);
        }
        if page.len() > size {
            page.truncate(size);
            listed.next_page_token.clone_from(&page[size - 1].0);
        }
        let summaries = stream::iter(page).map(|(_, mut subject)| async move {
            subject.digest = self.digest(&subject.id).await?;
            self.summary(&subject).await
        });
        listed.statuses = summaries.buffered(READS_AT_ONCE).try_collect().await?;
        Ok(listed)
    }
}
