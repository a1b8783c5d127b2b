//! Both readers, on replies that are cut up at random and on events that make no sense.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::*;

/// Asks a server that gives whatever answer it is handed.
fn asker() -> impl Fn(&str, Answer) -> Result<Completion, ModelError> {
    let next = Arc::new(Mutex::new(Answer::empty()));
    let script = Arc::clone(&next);
    let server = ScriptedModel::start(move |_| script.lock().unwrap().clone());
    let (runtime, models) = (runtime(), Models::new());
    move |api, answer| {
        *next.lock().unwrap() = answer;
        runtime.block_on(models.complete(&llm(&server, (api, true)), EMPTY, &mut |_| {}))
    }
}

fn events(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// Each call's index and a piece of its arguments, with the calls taking turns.
fn pieces(arguments: &[String], size: usize) -> Vec<(usize, String)> {
    let mut pieces = Vec::new();
    for (index, text) in arguments.iter().enumerate() {
        let letters: Vec<_> = text.chars().collect();
        pieces.extend(
            (0..)
                .zip(letters.chunks(size))
                .map(|(round, it)| (round, index, String::from_iter(it))),
        );
    }
    pieces.sort();
    pieces.into_iter().map(|(_, index, piece)| (index, piece)).collect()
}

fn stream(api: &str, text: &str, arguments: &[String], size: usize) -> String {
    let (calls, pieces) = (0..arguments.len(), pieces(arguments, size).into_iter());
    if api == "openai" {
        let opened = calls.map(|index| json!({ "index": index, "id": format!("c{index}"), "function": { "name": "f" } }));
        let filled =
            pieces.map(|(index, it)| json!({ "index": index, "function": { "arguments": it } }));
        let calls = opened.chain(filled).map(|call| json!({ "delta": { "tool_calls": [call] } }));
        let choices = [json!({ "delta": { "content": text } })].into_iter().chain(calls);
        let choices = choices.chain([json!({ "finish_reason": "stop" })]);
        return events(choices.map(|choice| json!({ "choices": [choice] })));
    }
    let delta =
        |index, delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let block = json!({ "type": "tool_use", "name": "f", "input": {} });
    let opened = calls.map(|index| json!({ "type": "content_block_start", "index": index + 1, "content_block": block }));
    let filled = pieces.map(|(index, it)| delta(index + 1, json!({ "partial_json": it })));
    let all = [delta(0, json!({ "text": text }))].into_iter().chain(opened).chain(filled);
    events(all.chain([json!({ "type": "message_stop" })]))
}

#[test]
fn a_reply_is_the_same_however_it_is_cut_up_and_is_refused_if_it_is_cut_short() {
    let (ask, api) = (asker(), select(vec!["openai", "anthropic"]));
    let arguments =
        "[{}\"\\\\é😀 ]{0,6}".prop_map(|text| json!({ "a": { "b": text } }).to_string());
    let cases = (
        api,
        any::<String>(),
        prop::collection::vec(arguments, 0..4),
        1..9usize,
        20..200usize,
        0.0..1.0f64,
    );
    let outcome = seeded().run(&cases, |(api, text, arguments, piece, chunk, share)| {
        let bytes = stream(api, &text, &arguments, piece).into_bytes();
        let message = ask(api, Answer::raw(200, bytes.chunks(chunk))).unwrap().message;
        prop_assert_eq!(message.text(), text);
        prop_assert!(message.tool_calls().map(|call| &call.arguments).eq(&arguments));

        let end = ((bytes.len() - 2) as f64 * share) as usize;
        let cut = ask(api, Answer::raw(200, [&bytes[..end]]));
        prop_assert!(matches!(cut, Err(ModelError::Transient { .. })), "{:?}", cut);
        Ok(())
    });
    outcome.unwrap();
}

/// JSON of any shape, made of the words that the readers look for.
fn nonsense() -> impl Strategy<Value = Value> {
    let words = "index id type name function arguments input partial_json text thinking signature \
                 content tool_calls tool_use usage prompt_tokens input_tokens stop_reason { {}";
    let word = select(words.split(' ').collect::<Vec<_>>());
    let number = select(vec![json!(0), json!(1), json!(-1), json!(u64::MAX), json!(null)]);
    prop_oneof![word.clone().prop_map(Value::from), number].prop_recursive(3, 40, 8, move |inner| {
        let fields = prop::collection::vec((word.clone(), inner.clone()), 0..8);
        prop_oneof![
            fields.prop_map(Value::from_iter),
            prop::collection::vec(inner, 0..3).prop_map(Value::from)
        ]
    })
}

#[test]
fn nonsense_never_panics_and_never_gives_two_calls_one_id() {
    let ask = asker();
    let kind = select(vec![
        "message_start",
        "content_block_start",
        "content_block_delta",
        "message_delta",
    ]);
    let event = (kind, nonsense(), nonsense()).prop_map(|(kind, one, other)| {
        let choices = json!([{ "delta": one }, { "delta": { "tool_calls": [one, other] } }]);
        let block = json!({ "type": "tool_use", "id": one, "input": other });
        [0, 1].map(|which| json!({
            "type": kind, "message": one, "delta": one, "usage": other, "index": other,
            "content_block": if which == 0 { &one } else { &block }, "choices": [choices[which]],
        }))
    });
    let outcome = seeded().run(&prop::collection::vec(event, 1..5), |sent| {
        let stream = events(sent.concat()) + "data: [DONE]\n\n";
        for api in ["openai", "anthropic"] {
            let (message, mut ids) =
                (ask(api, Answer::sse(&stream)).unwrap().message, HashSet::new());
            prop_assert!(
                message.tool_calls().all(|call| !call.id.is_empty() && ids.insert(&call.id))
            );
        }
        Ok(())
    });
    outcome.unwrap();
}
