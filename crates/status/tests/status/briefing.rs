use proptest::prelude::*;
use threadle_proto::pb;
use threadle_status::Briefing;

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_briefing_keeps_to_its_budget_and_no_text_can_add_a_line_to_it(
        texts in prop::collection::vec("(\\PC|\n## |\"){0,60}", 0..15),
        bytes in 0..6000_usize,
    ) {
        let document = |text: &String| pb::StatusDocument {
            goal: text.clone(),
            blockers: vec![text.clone()],
            events: vec![pb::ProgressEvent { summary: text.clone(), ..Default::default() }; 20],
            ..Default::default()
        };
        let briefing = Briefing {
            documents: texts.iter().map(document).collect(),
            memories: texts.clone(),
            reminders: texts,
            active: usize::MAX,
            blocked: usize::MAX,
            tokens_left: u64::MAX,
        };
        let text = briefing.render(bytes);
        prop_assert!(text.len() <= bytes);
        let is_data = |line: &&str| line.is_empty() || serde_json::from_str::<serde_json::Value>(line).is_ok();
        // Its opening, four headings and the summary.
        prop_assert_eq!(text.lines().filter(|line| !is_data(line)).count(), if bytes < 600 && text.is_empty() { 0 } else { 6 });
    }
}
