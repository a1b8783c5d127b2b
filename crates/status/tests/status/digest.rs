use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};
use threadle_status::{Change, Digest, Events, Mark, Report, Source, Standing};

const SECOND: u64 = 1000;
const NOON: u64 = 43_200 * SECOND;

fn report(mut fields: Value) -> Report {
    fields["$status"] = "ok".into();
    Report::read(&fields.to_string(), "/w").unwrap().0
}

fn mark(turn: u64, seconds: u64) -> Mark {
    Mark { cursor: turn, tip: turn, phase: 0, at: NOON + seconds * SECOND }
}

/// A digest that was written whole at noon, after the first turn.
fn written() -> Digest {
    let mut digest = Digest::default();
    let fields = json!({ "goal": "g", "phase": "design", "progress": "p", "blockers": ["b"] });
    digest.apply(report(fields), Source::Refresh, mark(1, 0), NOON);
    digest
}

fn due(digest: &Digest, mark: Mark, quiet_seconds: u64, is_free_form: bool) -> Option<Source> {
    let work = Standing { mark, updated_at: mark.at - quiet_seconds * SECOND, is_free_form };
    digest.due(work, Duration::from_secs(10), Duration::from_secs(1800))
}

#[test]
fn first_contact_is_a_full_refresh_once_there_is_something_to_read() {
    assert_eq!(due(&Digest::default(), mark(0, 0), 0, true), None);
    assert_eq!(due(&Digest::default(), mark(1, 0), 0, false), Some(Source::Refresh));
}

#[test]
fn a_chat_gets_a_light_request_when_it_pauses_or_has_gone_on_for_long() {
    assert_eq!(due(&written(), mark(5, 20), 9, true), None);
    assert_eq!(due(&written(), mark(5, 20), 10, true), Some(Source::Light));
    assert_eq!(due(&written(), mark(50, 60), 0, true), Some(Source::Light));
    assert_eq!(due(&written(), mark(50, 60), 10, false), None, "a thread's record says it all");
}

#[test]
fn an_old_document_is_refreshed_only_if_the_work_has_moved_on() {
    assert_eq!(due(&written(), mark(1, 9000), 9000, false), None);
    assert_eq!(due(&written(), mark(2, 1799), 60, false), None);
    assert_eq!(due(&written(), mark(2, 1800), 60, false), Some(Source::Refresh));
}

#[test]
fn a_failure_is_not_followed_by_another_request_at_once() {
    let digest = Digest { failed_at: Some(NOON), ..Digest::default() };
    assert_eq!(due(&digest, mark(1, 299), 60, true), None);
    assert_eq!(due(&digest, mark(1, 300), 60, true), Some(Source::Refresh));
}

#[test]
fn a_light_report_keeps_what_it_leaves_unsaid_and_logs_only_changes() {
    let mut digest = written();
    digest.events = Events::default();
    let fields = json!({ "phase": "designing", "next_step": "n", "blockers": ["None."] });
    digest.apply(report(fields), Source::Light, mark(2, 20), NOON);
    let Report { goal, phase, progress, .. } = digest.report;
    assert_eq!([goal, phase, progress], ["g", "design", "p"]);
    let summaries: Vec<_> = digest.events.shown().into_iter().map(|it| it.summary).collect();
    assert_eq!(summaries, ["Resolved: b", "Next: n"]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_latest_reading_wins_in_whatever_order_reports_arrive(
        turns in Just((1..8_u64).collect::<Vec<_>>()).prop_shuffle(),
    ) {
        let mut digest = Digest::default();
        for turn in turns {
            let fields = json!({ "progress": turn.to_string() });
            digest.apply(report(fields), Source::Refresh, mark(turn, turn), NOON);
        }
        prop_assert_eq!(digest.report.progress, "7");
    }

    #[test]
    fn events_are_the_last_twenty_with_repeats_merged_and_empty_ones_dropped(
        texts in prop::collection::vec("[a-f]{0,2}", 0..80),
    ) {
        let mut events = Events::default();
        for (at, text) in (0..).zip(&texts) {
            events.add(Change::ProgressUpdated, ["", text], Source::Record, at);
        }
        let mut wanted: Vec<&String> = Vec::new();
        for text in texts.iter().rev().filter(|text| !text.is_empty()) {
            if wanted.len() < 20 && !wanted.contains(&text) {
                wanted.push(text);
            }
        }
        let shown = events.shown();
        prop_assert_eq!(shown.iter().rev().map(|it| &it.after).collect::<Vec<_>>(), wanted);
    }
}
