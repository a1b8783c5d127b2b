use serde_json::{Value, json};
use threadle_scripted_model::Api;

use super::*;

const VERDICT: &str = r#"{"$status":"rejected","score":3,"faults":["é"]}"#;

fn review() -> Value {
    json!({
        "type": "object",
        "properties": { "score": { "type": "integer", "minimum": 1, "maximum": 5 } },
        "required": ["score"],
        "oneOf": [
            { "properties": { "$status": { "const": "approved" } }, "required": ["$status"] },
            {
                "properties": {
                    "$status": { "const": "rejected" },
                    "faults": { "type": "array", "items": { "type": "string" }, "maxItems": 3 },
                },
                "required": ["$status", "faults"],
            },
        ],
    })
}

fn asking_for(schema: &Value) -> Request<'_> {
    Request { json_schema: Some(schema), ..EMPTY }
}

#[tokio::test]
async fn a_compatible_server_gets_the_schema_unchanged() {
    let server = answering(Answer::text(VERDICT));
    let reply = complete(&llm(&server, STYLES[0]), asking_for(&review())).await.unwrap();
    assert_eq!(server.requests()[0].json_schema(), Some(&review()));
    assert_eq!(reply.message.text(), VERDICT);
}

#[tokio::test]
async fn anthropic_gets_its_subset_and_the_caller_gets_the_json_without_the_wrapper() {
    let wrapped = format!(r#"{{ "reply": {VERDICT} }}"#);
    let server = answering(Answer::text(&wrapped));
    let llm = llm_with(&server.url(), "anthropic", "", "params.output_config.effort = 'low'");
    assert_eq!(complete(&llm, asking_for(&review())).await.unwrap().message.text(), VERDICT);

    let seen = &server.requests()[0];
    assert_eq!(seen.body["output_config"]["effort"], "low");
    let sent = seen.json_schema().unwrap();
    for keyword in ["\"oneOf\"", "\"minimum\"", "\"maxItems\""] {
        assert!(!sent.to_string().contains(keyword), "{keyword} in {sent}");
    }
    let union = sent["properties"]["reply"].as_object().unwrap();
    assert_eq!(union.keys().collect::<Vec<_>>(), ["anyOf"]);
    assert_eq!(union["anyOf"][1]["additionalProperties"], false);
    assert!(jsonschema::is_valid(sent, &serde_json::from_str(&wrapped).unwrap()));
    assert!(!jsonschema::is_valid(sent, &json!({ "reply": { "$status": "approved" } })));
}

#[tokio::test]
async fn a_schema_that_the_subset_would_distort_is_refused_without_a_request() {
    let server = answering(Answer::text("{}"));
    let schema = json!({ "properties": { "counts": { "type": "object" } } });
    let error = complete(&llm(&server, STYLES[2]), asking_for(&schema)).await.unwrap_err();
    assert!(matches!(error, ModelError::SchemaUnsupported(_)));
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_server_that_rejects_json_mode_is_told_from_one_that_is_busy() {
    for (status, message, rejected) in
        [(400, "unknown field", true), (500, "failed to parse grammar", true), (500, "oops", false)]
    {
        let server = answering(Answer::error(status, message));
        let error = complete(&llm(&server, STYLES[0]), asking_for(&review())).await.unwrap_err();
        assert_eq!(matches!(error, ModelError::SchemaUnsupported(_)), rejected, "{error}");
    }
}

#[tokio::test]
async fn llama_cpp_is_asked_for_json_over_the_api_that_enforces_it() {
    let server = answering(Answer::text(VERDICT).header("server", "llama.cpp"));
    let (models, llm, schema) = (Models::new(), llm(&server, STYLES[2]), review());
    for request in [asking_for(&schema), asking_for(&schema), EMPTY] {
        let reply = models.complete(&llm, request, &mut |_| {}).await.unwrap();
        assert_eq!(reply.message.text(), VERDICT);
    }
    let apis: Vec<_> = server.requests().iter().map(|seen| seen.api).collect();
    assert_eq!(apis, [Api::Anthropic, Api::OpenAi, Api::OpenAi, Api::Anthropic]);
}
