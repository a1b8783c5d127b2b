//! The short lines that a supervisor's chat gets without a model call.
//!
//! They are committed with the desk, which says how far they go, so none is written twice however
//! many streams keep the supervisor open.

use prost::Message;
use threadle_proto::pb::{ReminderKind, WorkState};
use threadle_proto::{Problem, pb, timestamp};
use threadle_record::Millis;
use threadle_record::canonical::Blob;
use threadle_record::chat::{Chat, Event};
use threadle_service::{Commit, now, problems};
use threadle_status::{clipped, line};

use super::subject::Subject;
use super::supervisor::Desk;
use super::upkeep::Kept;
use crate::Threads;

/// Work is mentioned once it has been still for this long, which also covers a commit in flight.
const STILL: Millis = 1000;
/// How many pieces of work one round mentions.
const MENTIONED: usize = 3;
const REMEMBERED: usize = 12;
const TEXT_CHARS: usize = 160;

/// The upkeep that the user has not been told of.
#[derive(Default)]
pub struct Tally {
    written: u32,
    tokens: u64,
    failure: Option<String>,
    pub is_out_of_tokens: bool,
}

impl Tally {
    pub fn add(&mut self, kept: Kept) {
        self.tokens += kept.usage.total();
        match kept.answer {
            Ok(_) => self.written += 1,
            Err(cause) => self.failure = Some(clipped(&line(&cause, ""), TEXT_CHARS)),
        }
    }

    fn synced(&self, subjects: &[Subject]) -> String {
        let count = |state| subjects.iter().filter(|it| it.state() == state).count();
        let (active, blocked) =
            (subjects.len() - count(WorkState::Finished), count(WorkState::Blocked));
        let mut text = format!("Synced: {active} active, {blocked} blocked");
        if self.written > 0 || self.tokens > 0 {
            text += &format!("; upkeep wrote {} for {} tokens", self.written, self.tokens);
        }
        if let Some(cause) = &self.failure {
            text += &format!("; some upkeep failed: {cause}");
        }
        if self.is_out_of_tokens {
            text += "; upkeep has used this hour's budget (`[status] hourly_tokens`)";
        }
        text
    }
}

pub fn reminder(kind: ReminderKind, id: &str, text: String) -> pb::Reminder {
    let at = Some(timestamp(now()));
    pb::Reminder { kind: kind.into(), text, status_id: id.to_owned(), at, card: None }
}

pub fn add_reminder(commit: &mut Commit, supervisor: &Chat, reminder: &pb::Reminder) {
    let event = Event::Reminder(Blob(reminder.encode_to_vec()));
    commit.append(&Chat::ref_name(supervisor.id), pb::Log::Events, &event);
}

fn about(subject: &Subject, status: &pb::StatusDocument) -> Vec<pb::Reminder> {
    let latest = status.blockers.first().unwrap_or(&status.progress);
    let is_still = !subject.is_running && status.state() != WorkState::Finished;
    let is_ready = subject.stoppage().is_some()
        || subject.current_digest().is_some_and(|digest| digest.report.handoff_ready);
    let is_over = status.state() == WorkState::Finished;
    let lines = [
        (!latest.is_empty() && !is_over, ReminderKind::Progress, latest.clone()),
        (is_over, ReminderKind::Progress, format!("{}. {latest}", status.phase)),
        (
            !status.next_step.is_empty() && (is_still || !status.blockers.is_empty()),
            ReminderKind::NextStep,
            format!("suggested next step: {}", status.next_step),
        ),
        (is_still && is_ready, ReminderKind::ReadyToTakeOver, "ready to take over".to_owned()),
    ];
    let told = |(_, kind, text): (_, _, String)| {
        let text =
            format!("{:.10} {}: {}", status.id, status.display_name, clipped(&text, TEXT_CHARS));
        reminder(kind, &status.id, text)
    };
    lines.into_iter().filter(|(applies, ..)| *applies).map(told).collect()
}

impl Threads {
    /// Mentions the first of the subjects that have changed, as they stood at `looked_at`. Returns
    /// the time up to which no change is still to be mentioned.
    pub(super) async fn remind(
        &self,
        supervisor: &Chat,
        subjects: &[Subject],
        tally: Tally,
        looked_at: Millis,
        is_first: bool,
    ) -> Result<Millis, Problem> {
        let name = Desk::ref_name(supervisor);
        let (mut desk, version) = self.read_or_default::<Desk>(&name).await?;
        let (from, to) = (desk.reminded_to, looked_at - if is_first { 0 } else { STILL });
        let is_news = |it: &&Subject| from < it.changed_at() && it.changed_at() <= to;
        let changed: Vec<_> = subjects.iter().filter(is_news).collect();
        let mut reminders = Vec::new();
        let has_upkeep = tally.written > 0 || tally.failure.is_some();
        if is_first || has_upkeep || changed.len() > MENTIONED {
            reminders.push(reminder(ReminderKind::Synced, "", tally.synced(subjects)));
        }
        for subject in changed.iter().take(MENTIONED) {
            reminders.extend(about(subject, &self.summary(subject).await?));
        }
        reminders.retain(|reminder| !desk.reminders.contains(&reminder.text));
        if reminders.is_empty() && changed.is_empty() {
            return Ok(to);
        }
        let mut commit = Commit::default();
        for reminder in reminders {
            add_reminder(&mut commit, supervisor, &reminder);
            desk.reminders.push(reminder.text);
        }
        desk.reminders.drain(..desk.reminders.len().saturating_sub(REMEMBERED));
        desk.reminded_to = changed.iter().map(|it| it.changed_at()).fold(from, Millis::max);
        commit.write(&name, version, &desk);
        Ok(problems::unless_conflict(self.ledger.commit(commit).await)?.map_or(from, |_| to))
    }
}
