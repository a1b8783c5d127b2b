use serde_json::json;
use threadle_model::{Stop, Tool};
use threadle_record::{Part, Usage};
use threadle_scripted_model::Gate;

use super::*;

#[tokio::test]
async fn any_unicode_goes_out_and_comes_back_with_its_usage() {
    let text =
        "\u{feff}nul\0 \u{1b}[0m 😀 e\u{301} \u{2028}\u{85}\r\n\ndata: [DONE]\n\n\"\\ \u{10ffff}";
    let server = ScriptedModel::start(|seen| Answer::text(seen.last_user_text()).usage(30, 7, 20));
    for style in STYLES {
        let request = Request { messages: &[&user(text)], ..EMPTY };
        let reply = complete(&llm(&server, style), request).await.unwrap();
        assert_eq!(reply.message, Message::new(Speaker::Assistant, text));
        assert_eq!(reply.usage, Usage { input_tokens: 30, output_tokens: 7, cached_tokens: 20 });
        assert_eq!(reply.stop, Stop::Done);
        assert_eq!(server.requests().pop().unwrap().is_streamed(), style.1);
    }
}

#[tokio::test]
async fn parallel_tool_calls_keep_their_order_and_arguments() {
    let answer = Answer::tool_call("read", json!({ "path": "é" })).and_tool_call("list", json!({}));
    for style in STYLES {
        let reply = receive(style, answer.clone()).await.unwrap();
        assert_eq!(shapes::calls(&reply), [("read", r#"{"path":"é"}"#), ("list", "{}")]);
        assert_eq!(reply.stop, Stop::ToolUse);
    }
}

#[tokio::test]
async fn a_reply_cut_at_the_token_limit_says_so() {
    for style in STYLES {
        assert_eq!(receive(style, Answer::text("a").truncated()).await.unwrap().stop, Stop::Length);
    }
}

#[tokio::test]
async fn text_is_passed_on_before_the_reply_ends() {
    for api in ["openai", "anthropic"] {
        let gate = Gate::new();
        let server = answering(Answer::held("one ", &gate, "two"));
        let (models, llm) = (Models::new(), llm(&server, (api, true)));
        let reply = models.complete(&llm, EMPTY, &mut |_| gate.open()).await.unwrap();
        gate.wait_until_reached();
        assert_eq!(reply.message.text(), "one two");
    }
}

#[tokio::test]
async fn signed_and_redacted_reasoning_is_replayed_exactly_and_in_order() {
    let answer = Answer::reasoning(" first\n", "sig1")
        .and_reasoning("", "sig2")
        .and_redacted("opaque")
        .and_reasoning("unsigned", "")
        .and_text("so")
        .and_reasoning("then", "sig3")
        .and_tool_call("read", json!({}));
    for stream in [true, false] {
        let server = answering(answer.clone());
        let llm = llm(&server, ("anthropic", stream));
        let first = complete(&llm, EMPTY).await.unwrap().message;
        complete(&llm, Request { messages: &[&user("go"), &first], ..EMPTY }).await.unwrap();
        let expected = json!([
            { "type": "thinking", "thinking": " first\n", "signature": "sig1" },
            { "type": "thinking", "thinking": "", "signature": "sig2" },
            { "type": "redacted_thinking", "data": "opaque" },
            { "type": "text", "text": "so" },
            { "type": "thinking", "thinking": "then", "signature": "sig3" },
            { "type": "tool_use", "id": "toolu_0_6", "name": "read", "input": {} },
        ]);
        assert_eq!(server.requests()[1].body["messages"][1]["content"], expected);
    }
}

#[tokio::test]
async fn a_session_outlives_reasoning_that_the_provider_no_longer_accepts() {
    let server = ScriptedModel::start(|seen| match seen.body.to_string().contains("stale") {
        true => Answer::error(400, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        false => Answer::reasoning("hmm", "stale").and_text("yes"),
    });
    let llm = llm(&server, ("anthropic", true));
    let first = complete(&llm, EMPTY).await.unwrap().message;
    complete(&llm, Request { messages: &[&user("a"), &first, &user("b")], ..EMPTY }).await.unwrap();
    let [_, refused, accepted] = &server.requests()[..] else { panic!() };
    assert_eq!(accepted.messages(), refused.messages());
}

#[tokio::test]
async fn reasoning_is_kept_apart_from_the_text() {
    for style in STYLES {
        let reply = receive(style, Answer::reasoning("hmm", "").and_text("yes")).await.unwrap();
        let parts = &reply.message.parts[..];
        assert!(
            matches!(parts, [Part::Reasoning(r), Part::Text(t)] if r.text == "hmm" && t == "yes")
        );
    }
}

#[tokio::test]
async fn settings_tools_and_the_key_reach_the_server() {
    let server = answering(Answer::text("ok"));
    let tools = [Tool { name: "read".into(), description: "Reads".into(), parameters: json!({}) }];
    let settings = "max_tokens = 9\ntemperature = 0.5\nparams = { top_k = 3 }";
    for api in ["openai", "anthropic"] {
        // Cargo sets this variable for every test.
        let llm = llm_with(&server.url(), api, "api_key_env = 'CARGO_PKG_NAME'", settings);
        complete(&llm, Request { system: "Be brief.", tools: &tools, ..EMPTY }).await.unwrap();
    }
    let [openai, anthropic] = &server.requests()[..] else { panic!() };
    for seen in [openai, anthropic] {
        let fields = ["model", "max_tokens", "temperature", "top_k"].map(|name| &seen.body[name]);
        assert_eq!(json!(fields), json!(["m", 9, 0.5, 3]));
        assert_eq!(seen.system(), "Be brief.");
    }
    assert_eq!(openai.header("authorization"), Some("Bearer threadle-model"));
    assert_eq!(openai.body["tools"][0]["function"]["name"], "read");
    assert_eq!(anthropic.header("x-api-key"), Some("threadle-model"));
    assert_eq!(anthropic.header("anthropic-version"), Some("2023-06-01"));
    assert_eq!(anthropic.body["tools"][0]["name"], "read");
}

#[tokio::test]
async fn anthropic_caches_the_system_prompt_and_the_ends_of_this_request_and_the_last() {
    let server = answering(Answer::text("ok"));
    let reply = Message::new(Speaker::Assistant, "b");
    let messages = [&user("a"), &reply, &user("c"), &reply, &user("e")];
    let request = Request { system: "s", messages: &messages, ..EMPTY };
    complete(&llm(&server, ("anthropic", true)), request).await.unwrap();
    let body = &server.requests()[0].body;
    for marked in ["/system", "/messages/2/content", "/messages/4/content"] {
        assert_eq!(body.pointer(marked).unwrap()[0]["cache_control"]["type"], "ephemeral");
    }
    assert_eq!(body.to_string().matches("cache_control").count(), 3, "the API allows four");
}

#[tokio::test]
async fn a_base_url_works_with_or_without_its_version() {
    let server = answering(Answer::text("ok"));
    let host = server.url().replace("/v1", "");
    for (api, base, path) in [
        ("anthropic", "", "/v1/messages"),
        ("anthropic", "/v1/", "/v1/messages"),
        ("anthropic", "/proxy", "/proxy/v1/messages"),
        ("openai", "/", "/v1/chat/completions"),
        ("openai", "/api/v4?version=1", "/api/v4/chat/completions"),
    ] {
        complete(&llm_with(&format!("{host}{base}"), api, "", ""), EMPTY).await.unwrap();
        assert_eq!(server.requests().pop().unwrap().path, path);
    }
}

#[tokio::test]
async fn a_reply_of_exactly_the_limit_passes_and_a_longer_one_is_refused() {
    // Each of these takes six bytes on the wire.
    let server = answering(Answer::text("\u{1}".repeat(200_000)));
    for style in STYLES {
        let llm = llm(&server, style);
        complete(&llm, Request { max_bytes: 200_000, ..EMPTY }).await.unwrap();
        let error = complete(&llm, Request { max_bytes: 199_999, ..EMPTY }).await.unwrap_err();
        assert!(matches!(error, ModelError::Permanent(text) if text.contains("199999 bytes")));
    }
}

#[tokio::test]
async fn a_long_reply_is_refused_without_waiting_for_its_end() {
    let server = answering(Answer::held("too long", &Gate::new(), "never"));
    let request = Request { max_bytes: 5, ..EMPTY };
    let error = complete(&llm(&server, ("openai", true)), request).await.unwrap_err();
    assert!(error.to_string().contains("limits.text_bytes"), "{error}");
}
