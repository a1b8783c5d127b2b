//! The part of a status document that models wrote, and the rules for when it is written.
//!
//! It lies over what the record says. Whatever it holds that goes stale, such as progress and
//! blockers, counts only until the work moves on.

use std::time::Duration;

use threadle_proto::pb::StatusSource;
use threadle_proto::{pb, timestamp};
use threadle_record::{Millis, Usage, canonical};

use crate::events::{Change, Events, Source};
use crate::report::Report;

/// How long a document is left alone after a model has failed to write it.
const REST_AFTER_FAILURE: Millis = 5 * 60_000;
/// Work that never pauses is read once in this many times the debounce.
const MOST_DEBOUNCES: u64 = 6;

canonical! {
    /// How far some work had got when it was read.
    #[derive(Copy)]
    pub struct Mark {
        /// The number of its latest event.
        pub cursor: u64,
        /// The start of the hash of its last step or turn, or zero if it has none.
        pub tip: u64,
        /// In a thread, the number of the step that began its phase.
        pub phase: u32,
        pub at: Millis,
    }
}

canonical! {
    pub struct Digest {
        pub report: Report,
        /// What the latest report was made from, and the latest whole one.
        pub read: Mark,
        pub whole: Option<Mark>,
        pub source: Source,
        pub written_at: Millis,
        /// When a model last failed, unless one has succeeded since.
        pub failed_at: Option<Millis>,
        pub events: Events,
        /// Every request, whatever came of it.
        pub usage: Usage,
    }
}

/// What decides whether a supervisor spends tokens on some work.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// Its time is the present.
    pub mark: Mark,
    pub updated_at: Millis,
    /// It is a chat, whose record does not say what its replies mean.
    pub is_free_form: bool,
}

impl Digest {
    /// Whether the work has not moved on since a model read it.
    pub fn is_current(&self, tip: u64) -> bool {
        self.whole.is_some() && self.read.tip == tip
    }

    /// The upkeep that is due, if any is: [`Source::Light`] or [`Source::Refresh`].
    pub fn due(&self, work: Standing, debounce: Duration, max_age: Duration) -> Option<Source> {
        let (mark, debounce) = (work.mark, debounce.as_millis() as u64);
        let since = |then: Millis| mark.at.saturating_sub(then);
        if mark.tip == 0 || self.failed_at.is_some_and(|at| since(at) < REST_AFTER_FAILURE) {
            return None;
        }
        let Some(whole) = self.whole.filter(|_| !self.report.new_phase) else {
            return Some(Source::Refresh);
        };
        let has_settled =
            since(work.updated_at) >= debounce || since(self.read.at) >= MOST_DEBOUNCES * debounce;
        if mark.tip == whole.tip || !has_settled {
            None
        } else if mark.phase != whole.phase || since(whole.at) >= max_age.as_millis() as u64 {
            Some(Source::Refresh)
        } else {
            (work.is_free_form && mark.tip != self.read.tip).then_some(Source::Light)
        }
    }

    /// Takes in a report that was made from the work as it stood at `read`, unless a later one is
    /// here already.
    pub fn apply(&mut self, mut report: Report, source: Source, read: Mark, now: Millis) {
        if (read.cursor, read.at) < (self.read.cursor, self.read.at) {
            return;
        }
        let old = &self.report;
        if source == Source::Light {
            report = report.over(old);
        } else {
            (self.whole, report.new_phase) = (Some(read), false);
        }
        let mut note = |change, texts| self.events.add(change, texts, source, now);
        note(Change::PhaseChanged, [&old.phase, &report.phase]);
        note(Change::ArchitectureUpdated, [&old.architecture, &report.architecture]);
        note(Change::ProgressUpdated, [&old.progress, &report.progress]);
        for gone in old.blockers.iter().filter(|it| !report.blockers.contains(it)) {
            note(Change::BlockerResolved, [gone, ""]);
        }
        for new in report.blockers.iter().filter(|it| !old.blockers.contains(it)) {
            note(Change::BlockerAdded, ["", new]);
        }
        note(Change::NextStepChanged, [&old.next_step, &report.next_step]);
        if report.handoff_ready && !old.handoff_ready {
            note(Change::HandoffReady, ["", &report.progress]);
        }
        (self.report, self.source, self.read) = (report, source, read);
        (self.written_at, self.failed_at) = (now, None);
    }

    /// Lays this over the document that the record gives for the work at `mark`, which was last
    /// changed at `updated_at`.
    pub fn overlay(&self, document: &mut pb::StatusDocument, mark: Mark, updated_at: Millis) {
        let Some(whole) = self.whole else { return };
        let replace = |field: &mut String, text: &String| {
            if !text.is_empty() {
                field.clone_from(text);
            }
        };
        let (report, is_over) = (&self.report, document.state() == pb::WorkState::Finished);
        replace(&mut document.goal, &report.goal);
        replace(&mut document.architecture, &report.architecture);
        if whole.phase == mark.phase && !is_over {
            replace(&mut document.phase, &report.phase);
        }
        put_first(&mut document.key_files, &report.key_files);
        put_first(&mut document.key_commands, &report.key_commands);
        document.refreshed_at = Some(timestamp(self.written_at));
        if !self.is_current(mark.tip) {
            return;
        }
        replace(&mut document.progress, &report.progress);
        // The record knows best how its own blockers are cleared.
        if document.blockers.is_empty() {
            replace(&mut document.next_step, &report.next_step);
        }
        if !is_over {
            document.blockers.extend_from_slice(&report.blockers);
        }
        if self.written_at >= updated_at {
            document.updated_at = document.refreshed_at;
            document.set_updated_from(StatusSource::from(self.source));
        }
    }
}

fn put_first(list: &mut Vec<String>, more: &[String]) {
    let new: Vec<_> = more.iter().filter(|it| !list.contains(it)).cloned().collect();
    list.splice(..0, new);
}
