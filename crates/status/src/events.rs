//! Progress events, and the short list of them that a document keeps.

use threadle_proto::pb::StatusSource;
use threadle_proto::{pb, timestamp};
use threadle_record::{Millis, canonical};

const KEPT: usize = 20;

canonical! {
    #[derive(Copy, Default)]
    pub enum Change {
        PhaseChanged = 0,
        #[default]
        ProgressUpdated = 1,
        BlockerAdded = 2,
        BlockerResolved = 3,
        NextStepChanged = 4,
        ArchitectureUpdated = 5,
        HandoffReady = 6,
    }
}

canonical! {
    /// Where a change was learned.
    #[derive(Copy, Default)]
    pub enum Source {
        #[default]
        Record = 0,
        Light = 1,
        Refresh = 2,
        Deep = 3,
        Takeover = 4,
    }
}

canonical! {
    pub struct Event {
        pub change: Change,
        pub before: String,
        pub after: String,
        pub source: Source,
        pub at: Millis,
        pub count: u32,
    }
}

canonical! {
    /// The latest events, oldest first, with no repeats and no empty ones.
    pub struct Events {
        kept: Vec<Event>,
    }
}

impl Change {
    /// Its name, and how its summary begins.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::PhaseChanged => ("phase_changed", "Phase: "),
            Self::ProgressUpdated => ("progress_updated", ""),
            Self::BlockerAdded => ("blocker_added", "Blocked: "),
            Self::BlockerResolved => ("blocker_resolved", "Resolved: "),
            Self::NextStepChanged => ("next_step_changed", "Next: "),
            Self::ArchitectureUpdated => ("architecture_updated", "Architecture: "),
            Self::HandoffReady => ("handoff_ready", "Ready to hand off: "),
        }
    }
}

impl From<Source> for StatusSource {
    fn from(source: Source) -> Self {
        match source {
            Source::Record => Self::Record,
            Source::Light => Self::Light,
            Source::Refresh => Self::Refresh,
            Source::Deep => Self::Deep,
            Source::Takeover => Self::Takeover,
        }
    }
}

impl Event {
    /// What it is about.
    fn text(&self) -> &str {
        if self.change == Change::BlockerResolved { &self.before } else { &self.after }
    }
}

impl Events {
    /// Notes that a text went from `before` to `after`.
    pub fn add(&mut self, change: Change, [before, after]: [&str; 2], source: Source, at: Millis) {
        let (before, after) = (before.to_owned(), after.to_owned());
        self.push(Event { change, before, after, source, at, count: 1 });
    }

    fn push(&mut self, mut event: Event) {
        if event.text().is_empty() || event.before == event.after {
            return;
        }
        let is_same = |it: &Event| it.change == event.change && it.text() == event.text();
        if let Some(earlier) = self.kept.iter().position(is_same) {
            event.count = event.count.saturating_add(self.kept.remove(earlier).count);
        }
        self.kept.push(event);
        self.kept.drain(..self.kept.len().saturating_sub(KEPT));
    }

    /// Both lists as one, in order of time.
    #[must_use]
    pub fn merged(self, other: Self) -> Self {
        let mut all = [self.kept, other.kept].concat();
        all.sort_by_key(|event| event.at);
        let mut merged = Self::default();
        all.into_iter().for_each(|event| merged.push(event));
        merged
    }

    pub fn shown(self) -> Vec<pb::ProgressEvent> {
        let show = |event: Event| {
            let (kind, opening) = event.change.words();
            pb::ProgressEvent {
                kind: kind.to_owned(),
                summary: format!("{opening}{}", event.text()),
                before: event.before,
                after: event.after,
                source: StatusSource::from(event.source).into(),
                at: Some(timestamp(event.at)),
                count: event.count,
            }
        };
        self.kept.into_iter().map(show).collect()
    }
}
