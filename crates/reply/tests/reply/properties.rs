use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use threadle_reply::{Reply, render};

use crate::{output, review};

const PIECES: &[&str] = &[
    "---\n",
    "\n",
    "\n",
    "\r\n",
    " ",
    "  ",
    "\t",
    "```\n",
    "```yaml\n",
    "$status: approved\n",
    "$status: rejected\n",
    "status: approved\n",
    "why: ",
    "files:\n",
    "- ",
    ": ",
    " #",
    "#",
    "\"",
    "'",
    "{",
    "}",
    "[",
    "]",
    "&a ",
    "*a",
    "!",
    "|\n",
    "<<: ",
    "? ",
    "<think>",
    "</think>",
    "null",
    "1.10",
    "é",
    "text",
    "\u{feff}",
    "\u{85}",
    "\0",
    "...\n",
];

fn text() -> impl Strategy<Value = String> {
    let piece = prop_oneof![9 => prop::sample::select(PIECES).prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn rendered_replies_read_back_exactly(why in text(), name in text(), extra in value(), body in text()) {
        let output = output(json!({"$status": "rejected", "why": why, name: extra}));
        prop_assert_eq!(review().parse(&render(&output, &body)), Ok(Reply { output, body }));
    }

    #[test]
    fn json_replies_read_back_exactly(why in text(), extra in value(), body in text()) {
        let output = output(json!({"$status": "rejected", "why": why, "extra": extra}));
        let mut whole = output.clone();
        whole.insert("_body".into(), body.clone().into());
        prop_assert_eq!(review().parse(&format!("{:#}", Value::from(whole))), Ok(Reply { output, body }));
    }

    #[test]
    fn any_text_gives_a_valid_output_or_a_short_error(start in text(), end in text()) {
        let schema = review();
        match schema.parse(&format!("{start}$status: rejected\nwhy: {end}")) {
            Ok(reply) => prop_assert!(schema.check(reply.output).is_ok()),
            Err(error) => prop_assert!(error.to_string().len() < 600),
        }
    }
}
