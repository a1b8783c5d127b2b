use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn record(updates: impl IntoIterator<Item = Value>, interrupted: bool) -> (Recorder, Message) {
    let mut recorder = Recorder::default();
    updates.into_iter().for_each(|it| recorder.update(serde_json::from_value(it).unwrap()));
    let last = recorder.finish(interrupted);
    (recorder, last)
}

fn text(text: &str) -> Value {
    json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } })
}

fn call(kind: &str, id: u8, status: &str, input: Value) -> Value {
    json!({
        "sessionUpdate": kind,
        "toolCallId": id.to_string(),
        "title": "List",
        "status": status,
        "rawInput": input,
    })
}

fn plan() -> Value {
    let entries = json!([{ "content": "Test", "priority": "high", "status": "completed" }]);
    json!({ "sessionUpdate": "plan", "entries": entries })
}

#[test]
fn a_call_is_shown_once_its_arguments_are_whole() {
    let updates = [
        call("tool_call", 1, "pending", json!({})),
        call("tool_call_update", 1, "pending", json!({ "path": "src" })),
    ];
    let (recorder, _) = record(updates, false);
    let Shown::Call(shown) = &recorder.shown[0] else { panic!("{:?}", recorder.shown) };
    assert_eq!(shown.arguments, r#"{"path":"src"}"#);
}

#[test]
fn the_reply_is_what_follows_the_last_call_even_if_that_never_ends() {
    let updates =
        [text("Looking."), call("tool_call", 1, "pending", Value::Null), text("Done."), plan()];
    let (recorder, last) = record(updates, false);
    assert_eq!(last.text(), "Done.");
    let results = recorder.messages.iter().flat_map(Message::tool_results);
    assert_eq!(results.map(|it| &*it.text).collect::<Vec<_>>(), ["[x] Test", NO_RESULT]);
}

#[test]
fn a_request_for_permission_shows_each_argument_as_it_reads() {
    let input = json!({ "all": true, "content": "a\npath: \"b\"", "path": "c" });
    let asked = serde_json::from_value(call("tool_call", 1, "pending", input)).unwrap();
    let expected = "List\nall: true\ncontent:\n    a\n    path: \"b\"\npath: c";
    assert_eq!(Recorder::default().permission(asked), expected);
}

fn any_update() -> impl Strategy<Value = Value> {
    let kind = prop::sample::select(vec!["tool_call", "tool_call_update"]);
    let status = prop::sample::select(vec!["pending", "in_progress", "completed", "failed"]);
    prop_oneof![
        "\\PC{0,4}".prop_map(|said| text(&said)),
        (kind, 0..4_u8, status).prop_map(|(kind, id, status)| call(kind, id, status, json!({}))),
        Just(plan()),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_updates_lose_no_text_and_pair_each_call_with_one_result(
        updates in prop::collection::vec(any_update(), 0..30),
        interrupted: bool,
    ) {
        let said: String = updates.iter().filter_map(|it| it["content"]["text"].as_str()).collect();
        let (recorder, last) = record(updates, interrupted);
        let kept: String = recorder.messages.iter().chain([&last]).map(Message::text).collect();
        prop_assert_eq!(kept, said);

        let mut ids = HashSet::new();
        for pair in recorder.messages.chunks(2) {
            let calls: Vec<_> = pair[0].tool_calls().map(|call| &call.id).collect();
            let results: Vec<_> = pair[1].tool_results().map(|result| &result.call_id).collect();
            prop_assert_eq!(&calls, &results);
            prop_assert!(calls.len() == 1 && ids.insert(calls[0]));
        }
        let shown = recorder.shown.iter().filter(|it| matches!(it, Shown::Call(_))).count();
        prop_assert_eq!(shown, ids.len());
    }
}
