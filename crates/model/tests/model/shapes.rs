//! What compatible servers send in place of the documented shapes.

use serde_json::{Value, json};
use threadle_model::Stop;
use threadle_record::Part;

use super::*;

const STREAMED: (&str, bool) = ("openai", true);

pub fn calls(reply: &Completion) -> Vec<(&str, &str)> {
    let calls = reply.message.parts.iter().filter_map(|part| match part {
        Part::ToolCall(call) => Some((call.name.as_str(), call.arguments.as_str())),
        _ => None,
    });
    calls.collect()
}

fn stream_of(deltas: impl IntoIterator<Item = Value>) -> String {
    let chunks = deltas.into_iter().map(|delta| json!({ "choices": [{ "delta": delta }] }));
    chunks.map(|chunk| format!("data: {chunk}\n\n")).collect::<String>() + "data: [DONE]\n\n"
}

#[tokio::test]
async fn tool_calls_survive_missing_repeated_and_reused_indexes_and_ids() {
    let piece = |index: Option<u8>, id: Option<&str>, name: Option<&str>, arguments: &str| {
        let function = json!({ "name": name, "arguments": arguments });
        json!({ "tool_calls": [{ "index": index, "id": id, "function": function }] })
    };
    let (zero, one, x, y, f) = (Some(0), Some(1), Some("x"), Some("y"), Some("f"));
    let (a, head, tail, b) = (r#"{"a":{}}"#, r#"{"a":"#, "{}}", r#"{"b":2}"#);
    for pieces in [
        vec![piece(None, None, f, a), piece(None, None, f, b)],
        vec![piece(zero, x, f, a), piece(zero, y, f, b)],
        vec![piece(zero, x, f, a), piece(one, x, f, b)],
        vec![piece(None, x, f, head), piece(None, y, f, b), piece(None, x, None, tail)],
        vec![piece(zero, x, f, head), piece(one, y, f, b), piece(zero, Some(""), Some(""), tail)],
        vec![piece(zero, x, f, head), piece(zero, x, f, tail), piece(one, None, f, b)],
        vec![piece(zero, x, None, head), piece(zero, y, f, tail), piece(one, None, f, b)],
    ] {
        let stream = stream_of(pieces);
        let reply = receive(STREAMED, Answer::sse(&stream)).await.unwrap();
        assert_eq!(calls(&reply), [("f", a), ("f", b)], "{stream}");
        assert_eq!(reply.stop, Stop::ToolUse);
        let [Part::ToolCall(first), Part::ToolCall(second)] = &reply.message.parts[..] else {
            panic!()
        };
        assert!(first.id != second.id && !first.id.is_empty() && !second.id.is_empty());
    }
}

#[tokio::test]
async fn nulls_lists_of_parts_and_object_arguments_are_read() {
    let stream = stream_of([
        json!(null),
        json!({ "content": null, "tool_calls": null, "reasoning_content": "", "reasoning": "a" }),
        json!({ "content": [{ "type": "thinking", "thinking": [{ "text": "b" }] }] }),
        json!({ "content": [{ "type": "text", "text": "c" }, "d"] }),
        json!({ "tool_calls": [{ "function": { "name": "f", "arguments": { "n": 1 } } }] }),
    ]);
    let reply = receive(STREAMED, Answer::sse(stream)).await.unwrap();
    assert!(
        matches!(&reply.message.parts[0], Part::Reasoning(reasoning) if reasoning.text == "ab")
    );
    assert_eq!((reply.message.text().as_str(), calls(&reply)), ("cd", vec![("f", r#"{"n":1}"#)]));
}

#[tokio::test]
async fn characters_split_across_chunks_are_joined() {
    let stream =
        format!("\u{feff}{}", stream_of([json!({ "content": "é😀" })])).replace('\n', "\r\n");
    let reply = receive(STREAMED, Answer::raw(200, stream.as_bytes().chunks(1))).await.unwrap();
    assert_eq!(reply.message.text(), "é😀");
}

#[tokio::test]
async fn a_whole_answer_to_a_stream_request_is_read_and_so_is_the_reverse() {
    let openai = json!({ "choices": [{ "message": { "content": "hi" } }], "error": null });
    let anthropic = json!({ "content": [{ "type": "text", "text": "hi" }] });
    for (style, answer) in [
        (STREAMED, Answer::sse(format!("\n\n{openai}"))),
        (("anthropic", true), Answer::json(200, anthropic)),
        (("openai", false), Answer::sse(stream_of([json!({ "content": "hi" })]))),
    ] {
        assert_eq!(receive(style, answer).await.unwrap().message.text(), "hi");
    }
}

#[tokio::test]
async fn a_finish_reason_ends_a_stream_that_has_no_done_line() {
    let stream = r#"data: {"choices":[{"delta":{"content":"hi"},"finish_reason":"stop"}]}"#;
    assert_eq!(receive(STREAMED, Answer::sse(stream)).await.unwrap().message.text(), "hi");
}

#[tokio::test]
async fn a_refusal_keeps_its_words() {
    let stream = stream_of([json!({ "refusal": "No." })]);
    let reply = receive(STREAMED, Answer::sse(stream)).await.unwrap();
    assert_eq!((reply.stop, reply.message.text().as_str()), (Stop::Refusal, "No."));

    let delta = json!({ "stop_reason": "refusal", "stop_details": { "explanation": "No." } });
    let stream = format!("data: {}\n\n", json!({ "type": "message_delta", "delta": delta }));
    let reply = receive(("anthropic", true), Answer::sse(stream)).await.unwrap();
    assert_eq!((reply.stop, reply.message.text().as_str()), (Stop::Refusal, "No."));
}

#[tokio::test]
async fn an_empty_error_field_is_no_error() {
    for error in [json!(""), json!({}), json!(false)] {
        let reply = json!({ "choices": [{ "message": { "content": "hi" } }], "error": error });
        assert_eq!(receive(STREAMED, Answer::json(200, reply)).await.unwrap().message.text(), "hi");
    }
}
