use serde_json::json;
use threadle_reply::Schema;

use crate::with_field;

#[test]
fn samples_honour_constraints() {
    let unique =
        |items| json!({"type": "array", "items": items, "minItems": 3, "uniqueItems": true});
    for (field, expected) in [
        (json!({"type": "string"}), json!("rehearsal")),
        (json!({"type": "string", "maxLength": 3}), json!("reh")),
        (json!({"type": "string", "minLength": 11}), json!("rehearsal..")),
        (json!({"type": "string", "examples": ["a"], "default": "b"}), json!("a")),
        (json!({"type": "integer", "default": "wrong"}), json!(1)),
        (json!({"type": "integer", "exclusiveMinimum": 10, "multipleOf": 5}), json!(15)),
        (json!({"type": "integer", "exclusiveMaximum": -3}), json!(-4)),
        (
            json!({"type": "number", "minimum": 0.25, "multipleOf": 0.1, "maximum": 0.35}),
            json!(0.3),
        ),
        (json!({"type": ["null", "boolean"]}), json!(true)),
        (json!({"anyOf": [{"type": "null"}, {"const": 7}]}), json!(7)),
        (json!({"pattern": "^(feat|fix)/[a-z]+-\\d{2}$"}), json!("feat/a-11")),
        (json!({"pattern": "^[0-9a-f]+$", "minLength": 4}), json!("aaaa")),
        (json!({"type": "array", "prefixItems": [{"const": 1}, {"const": 2}]}), json!([1, 2])),
        (unique(json!({"enum": ["a", "b", "c"]})), json!(["a", "b", "c"])),
        (unique(json!({"type": "integer", "minimum": 0, "maximum": 2})), json!([1, 2, 0])),
        (
            unique(json!({"properties": {"s": {"maxLength": 3}}})),
            json!([{"s": "reh"}, {"s": "r 2"}, {"s": "r 3"}]),
        ),
    ] {
        let sample = with_field(field.clone()).sample("done", "rehearsal");
        assert_eq!(sample.map(|output| output["x"].clone()), Ok(expected), "{field}");
    }
}

#[test]
fn every_known_format_has_distinct_samples() {
    let formats = "date date-time time duration email hostname ipv4 ipv6 uri uri-reference uuid json-pointer regex";
    for format in formats.split(' ') {
        let field = json!({"items": {"type": "string", "format": format}, "minItems": 2, "uniqueItems": true});
        assert!(with_field(field).sample("done", "not (valid").is_ok(), "{format}");
    }
}

#[test]
fn an_impossible_field_is_left_out_if_optional_and_an_error_if_not() {
    for field in [
        json!({"type": "integer", "minimum": 2, "maximum": 1}),
        json!({"type": "string", "minLength": 1_000_000_000_000_u64}),
        json!({"minItems": 1_000_000_000, "items": {"minItems": 1_000_000_000, "type": "array"}}),
        json!({"pattern": "^(?=b)b$"}),
    ] {
        assert!(
            with_field(field.clone())
                .sample("done", "text")
                .unwrap_err()
                .to_string()
                .contains("`x")
        );
        let optional =
            Schema::new(json!({"properties": {"$status": {"const": "done"}, "x": field}}));
        assert_eq!(optional.unwrap().sample("done", "text").unwrap().len(), 1);
    }
    assert!(with_field(json!({})).sample("other", "text").is_err());
}
