use std::collections::{BTreeSet, HashMap};

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use threadle_record::canonical::{self, DecodeError};
use threadle_record::{
    Field, Message, Object, ObjectId, Part, Quote, Reasoning, Speaker, Step, ToolCall, fill_in,
    link_quotes,
};

fn text() -> impl Strategy<Value = String> {
    vec(any::<char>(), 0..12).prop_map(String::from_iter)
}

/// From so few that a record often names one twice.
fn id() -> impl Strategy<Value = ObjectId> {
    (0..4_u8).prop_map(|byte| ObjectId([byte; 32]))
}

fn part() -> impl Strategy<Value = Part> {
    prop_oneof![
        text().prop_map(Part::Text),
        (option::of(id()), text(), any::<u64>()).prop_map(|(source, key, length)| {
            Part::Quote(Quote { source, field: Field::Value(key), length })
        }),
        (text(), text(), text()).prop_map(|(text, signature, redacted)| {
            Part::Reasoning(Reasoning { text, signature, redacted })
        }),
        (text(), text(), text()).prop_map(|(id, name, arguments)| Part::ToolCall(ToolCall {
            id,
            name,
            arguments
        })),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    let message = (vec(part(), 0..4), any::<bool>()).prop_map(|(parts, interrupted)| Message {
        interrupted,
        ..Message::of(Speaker::Assistant, parts)
    });
    (id(), option::of(id()), any::<u32>(), any::<u64>(), vec(message, 0..3), text()).prop_map(
        |(origin, previous, number, completed_at, messages, body)| Step {
            origin,
            previous,
            number,
            completed_at,
            messages,
            body,
            ..Step::default()
        },
    )
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_step_is_read_back_and_lists_each_of_its_links_once(step in step()) {
        let own: Vec<_> = [step.origin].into_iter().chain(step.previous).collect();
        let object = Object::Step(Box::new(step));
        let record = canonical::encode(&object);
        let mut links: Vec<_> = canonical::links(&record).unwrap().collect();
        links.sort();
        prop_assert!(links.into_iter().eq(object.quoted().chain(own).collect::<BTreeSet<_>>()));
        prop_assert!(Object::is_step(&record));
        prop_assert_eq!(canonical::decode(&record), Ok(object));
    }

    #[test]
    fn a_record_that_is_cut_short_or_runs_on_is_refused(step in step()) {
        let mut record = canonical::encode(&step);
        for length in 0..record.len() {
            prop_assert!(canonical::decode::<Step>(&record[..length]).is_err());
        }
        record.push(0);
        prop_assert!(canonical::decode::<Step>(&record).is_err());
    }

    #[test]
    fn a_changed_record_is_refused_or_is_a_value_that_can_be_stored_again(
        step in step(),
        changes in vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut record = canonical::encode(&Object::Step(Box::new(step)));
        for (place, byte) in changes {
            *place.get_mut(&mut record) = byte;
        }
        if let Ok(object) = canonical::decode::<Object>(&record) {
            prop_assert_eq!(canonical::decode(&canonical::encode(&object)), Ok(object));
        }
    }

    #[test]
    fn a_number_has_one_encoding(bytes in vec(prop_oneof![Just(0x80), Just(0xff)], 0..11), last in 0..4_u8) {
        let record = [&[0][..], &bytes, &[last]].concat();
        if let Ok(number) = canonical::decode::<u64>(&record) {
            prop_assert_eq!(canonical::encode(&number), record);
        }
    }

    #[test]
    fn a_text_with_quotes_is_filled_in_to_what_it_was(body in "[aé🧵]{0,80}", glue in vec("[aé🧵]{0,3}", 1..4)) {
        let text = glue.join(&body);
        let parts = link_quotes(&text, None, &[(Field::Body, &body)]);
        let is_quoted = parts.iter().any(|part| matches!(part, Part::Quote(_)));
        prop_assert_eq!(is_quoted, glue.len() > 1 && body.len() >= 48);
        let holder = Step { body, ..Step::default() };
        let filled = fill_in(&Message::of(Speaker::User, parts), &holder, &HashMap::new());
        prop_assert_eq!(filled.unwrap().text(), text);
    }
}

threadle_record::canonical! {
    struct Older {
        name: String,
    }
}

threadle_record::canonical! {
    struct Newer {
        name: String,
        count: u32,
    }
}

#[test]
fn a_field_added_at_the_end_defaults_in_old_records_and_stops_old_readers() {
    let (older, newer) = (Older { name: "a".into() }, Newer { name: "a".into(), count: 0 });
    assert_eq!(canonical::decode::<Older>(&canonical::encode(&newer)), Err(DecodeError::Newer));
    assert_eq!(canonical::decode(&canonical::encode(&older)), Ok(newer));
    assert_eq!(canonical::decode::<Object>(&[0, 99]), Err(DecodeError::Newer));
}

#[test]
fn a_count_past_the_records_end_is_refused_before_anything_is_allocated() {
    let huge = canonical::encode(&u64::MAX);
    assert!(canonical::decode::<Vec<String>>(&huge).is_err());
    assert!(canonical::links(&huge[1..]).is_err());
}
