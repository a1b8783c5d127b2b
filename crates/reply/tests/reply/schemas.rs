use serde_json::json;
use threadle_reply::{ReplyError, Schema};

use crate::{output, review, with_field};

#[test]
fn unusable_schemas_say_why_and_where() {
    let variant = |status: &str| json!({"properties": {"$status": {"const": status}}});
    for (schema, pointer, message) in [
        (
            json!({"properties": {"$status": {"enum": ["a", "b"]}}}),
            "/properties/$status",
            "`oneOf`",
        ),
        (json!({"oneOf": [variant("a"), {}]}), "/oneOf/1/properties/$status", "`const`"),
        (json!({"oneOf": [variant("a"), variant("a")]}), "/oneOf/1/properties/$status", "twice"),
        (variant("$SUSPEND"), "/properties/$status", "built in"),
        (
            json!({"properties": {"x": {"type": "text"}}}),
            "/properties/x/type",
            "not a valid JSON Schema",
        ),
        (json!({"$ref": "other.json"}), "", "other.json"),
        (json!({"$ref": "#/$defs/absent"}), "", "absent"),
    ] {
        let error = Schema::new(schema).unwrap_err();
        assert!(error.pointer == pointer && error.message.contains(message), "{error:?}");
    }
}

#[test]
fn variants_may_be_references() {
    let schema = Schema::new(json!({
        "oneOf": [{"$ref": "#/$defs/b"}, {"allOf": [{"$ref": "#/$defs/a"}]}],
        "$defs": {
            "a": {"properties": {"$status": {"const": "a"}}},
            "b": {"properties": {"$status": {"const": "b"}, "n": {"type": "integer"}}, "required": ["n"]},
        },
    }))
    .unwrap();
    assert_eq!(schema.statuses().collect::<Vec<_>>(), ["b", "a"]);
    assert_eq!(schema.parse("$status: b\nn: '3'").unwrap().output["n"], 3);
}

#[test]
fn a_schema_that_refers_to_itself_ends() {
    let schema = Schema::new(json!({
        "properties": {"$status": {"const": "done"}, "x": {"$ref": "#/$defs/loop"}, "list": {"$ref": "#/$defs/list"}},
        "$defs": {"loop": {"$ref": "#/$defs/loop"}, "list": {"type": "array", "items": {"$ref": "#/$defs/list"}}},
    }))
    .unwrap();
    assert_eq!(schema.parse("x: 1").unwrap().output["x"], 1);
    assert!(schema.parse("list: 1").is_err());
    assert!(schema.sample("done", "text").is_ok());
    assert!(!schema.for_provider().to_string().contains("$ref"));
    assert!(schema.instructions().len() < 1_000);
}

#[test]
fn check_converts_nothing() {
    let valid = output(json!({"$status": "rejected", "why": "x"}));
    assert_eq!(review().check(valid.clone()), Ok(valid));
    for invalid in [
        json!({"$status": "rejected", "why": 1}),
        json!({"$status": "approved", "_body": "x"}),
        json!({"$status": "Approved"}),
        json!({"$status": 1}),
        json!({}),
    ] {
        assert!(review().check(output(invalid.clone())).is_err(), "{invalid}");
    }
    let dated = with_field(json!({"format": "date"}))
        .check(output(json!({"$status": "done", "x": "soon"})));
    assert!(matches!(dated, Err(ReplyError::Invalid { .. })));
}

#[test]
fn the_provider_form_has_closed_branches_with_the_status_first() {
    let schema = review().for_provider();
    let approved = json!({
        "type": "object",
        "properties": {"$status": {"type": "string", "const": "approved"}, "note": {"type": "string"}},
        "required": ["$status"],
        "additionalProperties": false,
    });
    assert_eq!(schema["anyOf"][0].to_string(), approved.to_string());
    assert_eq!(schema["anyOf"][1]["required"], json!(["$status", "why"]));
    assert_eq!(schema["anyOf"][1]["properties"]["files"]["items"], json!({"type": "string"}));
    assert_eq!(schema["anyOf"].as_array().unwrap().len(), 2);
    assert_eq!(with_field(json!({})).for_provider()["type"], "object");
}

#[test]
fn instructions_show_each_status() {
    let text = review().instructions();
    assert!(text.contains("---\n$status: approved\nnote: <string, optional>\n---\n"), "{text}");
    assert!(
        text.contains("why: <string>\n") && text.contains("level: <low | high, optional>\n"),
        "{text}"
    );
    assert!(
        text.contains("files: # optional\n  - <string>\n") && text.contains("$status: $SUSPEND\n"),
        "{text}"
    );
}
