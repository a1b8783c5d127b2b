//! Against a real model. Start `tests/local-model/serve 8080`, then run
//! `THREADLE_TEST_MODEL=http://127.0.0.1:8080/v1 cargo test -p threadle-model`.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_real_model_replies_follows_a_schema_and_overflows_in_every_style() {
    let Some(url) = threadle_tests::local_model() else { return };
    let verdict = |status| {
        let score = json!({ "type": "integer", "minimum": 1, "maximum": 5 });
        let properties =
            json!({ "$status": { "const": status }, "score": score, "why": { "type": "string" } });
        json!({ "type": "object", "properties": properties, "required": ["$status", "score", "why"] })
    };
    let schema = json!({ "anyOf": [verdict("approved"), verdict("rejected")] });
    for (api, stream) in STYLES {
        let settings = format!("stream = {stream}\ntemperature = 0\nmax_tokens = 200");
        let llm = llm_with(&url, api, "", &settings);

        let question = user("What is the capital of France?");
        let first = complete(&llm, Request { messages: &[&question], ..EMPTY }).await.unwrap();
        assert!(first.message.text().contains("Paris"), "{first:?}");
        assert!(first.usage.input_tokens > 0 && first.usage.output_tokens > 0, "{first:?}");

        let messages = [&question, &first.message, &user("Score your answer, briefly.")];
        let request = Request { messages: &messages, json_schema: Some(&schema), ..EMPTY };
        let text = complete(&llm, request).await.unwrap().message.text();
        assert!(
            jsonschema::is_valid(&schema, &serde_json::from_str(&text).expect(&text)),
            "{text}"
        );

        let request = Request { messages: &[&user(&"a b ".repeat(9000))], ..EMPTY };
        let error = complete(&llm, request).await.unwrap_err();
        assert!(matches!(error, ModelError::ContextOverflow(_)), "{error}");
    }
}
