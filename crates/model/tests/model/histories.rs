//! Whatever was recorded, what is sent obeys the provider's rules.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use threadle_record::{Part, Reasoning, ToolCall, ToolResult};
use threadle_scripted_model::{assert_valid_for_anthropic, assert_valid_for_openai};

use super::*;

fn call(id: &str, arguments: &str) -> Part {
    Part::ToolCall(ToolCall { id: id.into(), name: "read".into(), arguments: arguments.into() })
}

fn result(id: &str, text: &str) -> Part {
    Part::ToolResult(ToolResult { call_id: id.into(), text: text.into(), is_error: false })
}

fn any_message() -> impl Strategy<Value = Message> {
    let text = || select(vec!["", " \n", "words"]);
    let id = || select(vec!["", "a", "b", "c00000001", "functions.read:0"]);
    let part = prop_oneof![
        text().prop_map(|text| Part::Text(text.into())),
        (id(), select(vec!["", "{\"cut", "[]", "{}"])).prop_map(|(id, json)| call(id, json)),
        (id(), text()).prop_map(|(id, text)| result(id, text)),
        (text(), select(vec!["", "signed"])).prop_map(|(text, signature)| {
            let (text, signature) = (text.into(), signature.into());
            Part::Reasoning(Reasoning { text, signature, redacted: String::new() })
        }),
    ];
    let speaker = select(vec![Speaker::User, Speaker::Assistant, Speaker::Tool, Speaker::System]);
    (speaker, prop::collection::vec(part, 0..4), any::<bool>())
        .prop_map(|(speaker, parts, interrupted)| Message { speaker, parts, interrupted, at: 0 })
}

#[test]
fn every_history_is_valid_for_both_providers() {
    let runtime = runtime();
    let server = ScriptedModel::start(|seen| Answer::text(seen.body["messages"].to_string()));
    let models = Models::new();
    let sent = |style, history: &[Message]| -> Vec<Value> {
        let request = Request { messages: &history.iter().collect::<Vec<_>>(), ..EMPTY };
        let reply = runtime.block_on(models.complete(&llm(&server, style), request, &mut |_| {}));
        serde_json::from_str(&reply.unwrap().message.text()).unwrap()
    };
    let outcome = seeded().run(&prop::collection::vec(any_message(), 0..10), |history| {
        assert_valid_for_openai(&sent(STYLES[1], &history));
        assert_valid_for_anthropic(&sent(STYLES[3], &history));
        Ok(())
    });
    outcome.unwrap();
}

#[tokio::test]
async fn a_cancel_keeps_the_partial_text_and_reports_the_unanswered_call() {
    let server = answering(Answer::text("ok"));
    let parts = vec![Part::Text("Let me".into()), call("a", "{}"), call("b", "{\"pa")];
    let history = [
        &Message::of(Speaker::User, vec![Part::Text("Read ".into()), Part::Text("it".into())]),
        &Message { interrupted: true, ..Message::of(Speaker::Assistant, parts) },
        &user("Stop."),
        &Message::of(Speaker::Tool, vec![result("a", "late"), result("z", "stray")]),
    ];
    complete(&llm(&server, STYLES[0]), Request { messages: &history, ..EMPTY }).await.unwrap();
    let expected = json!([
        ["user", "Read it"],
        ["assistant", "Let me"],
        ["tool", "late"],
        ["tool", "This call was interrupted. It may or may not have taken effect."],
        ["user", "Stop.\n\nThe result of an earlier tool call:\nstray"],
    ]);
    assert_eq!(json!(server.requests()[0].messages()), expected);
}
