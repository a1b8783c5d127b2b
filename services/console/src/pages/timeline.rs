//! A page of a thread's steps or a chat's messages, with what happened between them.
//!
//! Questions, btw exchanges and reminders are only in the event log. A page reads that log
//! backwards, as far as its own oldest entry, so its cost does not grow with the history.

use futures::{Stream, TryStreamExt};
use serde::Deserialize;
use threadle_client::{Problem, pb};

use super::show::Html;

/// The log is read in pieces of this many events, and in no more pieces than that for one page.
const WINDOW: u64 = 32;
const WINDOWS: usize = 16;

/// Which page is wanted. By default it is the latest.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Place {
    pub page: String,
    /// The last event that belongs to the page.
    pub until: Option<u64>,
}

pub struct Entry {
    pub at: Option<pb::Timestamp>,
    pub html: Html,
}

/// What an event means for the timeline.
pub enum Moment {
    /// It shows how far back the log has been read.
    Clock(Option<pb::Timestamp>),
    /// One that has no time takes that of the clock before it.
    Aside(Entry),
    Other,
}

pub struct Timeline {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// The page before this one, if there is one.
    pub earlier: Option<(String, u64)>,
    pub is_latest: bool,
}

fn instant(time: Option<pb::Timestamp>) -> Option<(i64, i32)> {
    time.map(|time| (time.seconds, time.nanos))
}

impl Timeline {
    /// `cursor` is the log's end, and `watch` streams the events after a cursor, each with its own.
    pub async fn of<S>(
        entries: Vec<Entry>,
        next_page: String,
        place: &Place,
        cursor: u64,
        watch: impl Fn(u64) -> S,
    ) -> Result<Self, Problem>
    where
        S: Stream<Item = Result<(u64, Moment), Problem>> + Unpin,
    {
        let has_earlier = !next_page.is_empty();
        let oldest = entries.first().filter(|_| has_earlier).and_then(|entry| instant(entry.at));
        let (mut until, mut asides) =
            (place.until.unwrap_or(cursor).min(cursor), Vec::<Entry>::new());
        'log: for _ in 0..WINDOWS {
            let start = until.saturating_sub(WINDOW);
            for (cursor, moment) in read(watch(start), start, until).await?.into_iter().rev() {
                match moment {
                    Moment::Clock(at) => {
                        let timeless = asides.iter_mut().filter(|aside| aside.at.is_none());
                        timeless.for_each(|aside| aside.at = at);
                        if instant(at) < oldest {
                            until = cursor;
                            break 'log;
                        }
                    }
                    Moment::Aside(entry) => asides.push(entry),
                    Moment::Other => {}
                }
            }
            until = start;
        }
        asides.reverse();
        let earlier = has_earlier.then_some((next_page, until));
        Ok(Self { entries, earlier, is_latest: place.page.is_empty() }.with(asides))
    }

    /// Puts each aside before the first entry that came after it.
    #[must_use]
    pub fn with(self, mut asides: Vec<Entry>) -> Self {
        asides.sort_by_key(|aside| instant(aside.at));
        let (mut asides, mut entries) = (asides.into_iter().peekable(), Vec::new());
        for entry in self.entries {
            while let Some(aside) = asides.next_if(|aside| instant(aside.at) < instant(entry.at)) {
                entries.push(aside);
            }
            entries.push(entry);
        }
        entries.extend(asides);
        Self { entries, ..self }
    }
}

/// Stops at `until`, since a watch would go on to wait for more.
async fn read(
    mut events: impl Stream<Item = Result<(u64, Moment), Problem>> + Unpin,
    mut cursor: u64,
    until: u64,
) -> Result<Vec<(u64, Moment)>, Problem> {
    let mut moments = Vec::new();
    while cursor < until {
        let Some(next) = events.try_next().await? else { break };
        cursor = next.0;
        moments.push(next);
    }
    Ok(moments)
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, stream};

    use super::*;

    fn entry(second: u64) -> Entry {
        let at = Some(pb::Timestamp { seconds: second as i64, nanos: 0 });
        Entry { at, html: Html(second.to_string()) }
    }

    #[tokio::test]
    async fn paging_back_shows_every_aside_once_and_in_its_place() {
        // Event N happens at second N. Every third is a step, and the others are asides.
        let watch = |after: u64| {
            let moment = |at: u64| match at % 3 {
                0 => Moment::Clock(entry(at).at),
                _ => Moment::Aside(entry(at)),
            };
            stream::iter(after + 1..=200)
                .map(move |at| Ok((at, moment(at))))
                .chain(stream::pending())
        };
        let steps: Vec<u64> = (3..=200).step_by(3).collect();
        let (mut place, mut shown) = (Place::default(), Vec::new());
        for page in steps.rchunks(20) {
            let next = if page[0] == 3 { "" } else { "more" }.to_owned();
            let entries = page.iter().copied().map(entry).collect();
            let timeline = Timeline::of(entries, next, &place, 200, watch).await.unwrap();
            shown.splice(0..0, timeline.entries.into_iter().map(|entry| entry.html.0));
            place.until = timeline.earlier.map(|(_, until)| until);
        }
        assert_eq!(shown, (1..=200).map(|at| at.to_string()).collect::<Vec<_>>());
    }
}
