//! The JSON Schemas must know exactly the keys that the parsers do.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;
use threadle_config::Config;

use crate::home::Home;

fn schema(kind: &str) -> Value {
    Home::new().json(&format!("schema {kind}"))
}

fn keys(table: &Value) -> BTreeSet<String> {
    table["properties"].as_object().unwrap().keys().cloned().collect()
}

fn listed(message: &str, after: &str) -> BTreeSet<String> {
    let list = message.split_once(after).unwrap_or_else(|| panic!("{message}")).1;
    let words = list.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !["", "and", "or"].contains(word)).map(str::to_owned).collect()
}

fn compare_config(root: &Value, table: &Value, path: &str, first_line: &str) {
    if let Some(pointer) = table["$ref"].as_str() {
        let kind = &root.pointer(&pointer[1..]).unwrap()["properties"]["kind"]["const"];
        let first_line = kind.as_str().map(|kind| format!("kind = '{kind}'")).unwrap_or_default();
        return compare_config(root, root.pointer(&pointer[1..]).unwrap(), path, &first_line);
    }
    for variant in table["oneOf"].as_array().into_iter().flatten() {
        compare_config(root, variant, path, "");
    }
    if table["additionalProperties"].is_object() {
        compare_config(root, &table["additionalProperties"], &format!("{path}.name"), "");
    }
    let Some(properties) = table["properties"].as_object() else { return };
    let heading = path.strip_prefix('.').map(|path| format!("[{path}]")).unwrap_or_default();
    let text = format!("{heading}\n{first_line}\nqqqq = 1");
    let error = Config::parse(&text, Path::new("/config.toml"), "/data".into()).unwrap_err();
    assert_eq!(keys(table), listed(&error.to_string(), "allowed here: "), "{heading}");
    // An agent's only inner table is `retry`, which other sections have too.
    for (key, inner) in properties.iter().filter(|_| first_line.is_empty()) {
        compare_config(root, inner, &format!("{path}.{key}"), "");
    }
}

#[test]
fn the_config_schema_has_the_keys_of_every_table() {
    let schema = schema("config");
    compare_config(&schema, &schema, "", "");
}

#[test]
fn the_workflow_and_plan_schemas_have_the_keys_of_every_mapping() {
    let cases = [
        ("workflow", "", "{qqqq: 1}"),
        ("workflow", "/definitions/role", "{name: n, roles: {r: {qqqq: 1}}}"),
        (
            "workflow",
            "/definitions/edge",
            "{name: n, roles: {r: {}}, graph: {$START: {new: {qqqq: 1}}}}",
        ),
        ("plan", "", "{qqqq: 1}"),
        ("plan", "/properties/adaptive", "{name: n, adaptive: {qqqq: 1}, tasks: {t: {prompt: p}}}"),
        ("plan", "/definitions/task", "{name: n, tasks: {t: {qqqq: 1}}}"),
    ];
    for (kind, pointer, text) in cases {
        let home = Home::new();
        home.write("work/file.yaml", text);
        let output = home.command(&format!("{kind} validate file.yaml")).output().unwrap();
        let faults = String::from_utf8(output.stdout).unwrap();
        let fault = faults.lines().find(|line| line.contains("unknown key")).unwrap_or(&faults);
        assert_eq!(keys(schema(kind).pointer(pointer).unwrap()), listed(fault, "the keys are "));
    }
}

#[test]
fn the_examples_fit_their_schemas_and_a_misspelt_key_does_not() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let cases = [
        ("workflow", "starter/review.yaml"),
        ("workflow", "../../examples/review.yaml"),
        ("plan", "../../examples/plans/negotiate.yaml"),
        ("plan", "../../examples/plans/release.yaml"),
        ("plan", "../../examples/plans/report.yaml"),
        ("config", "starter/config.toml"),
        ("config", "tests/cli/fixtures/config.toml"),
    ];
    for (kind, file) in cases {
        let (schema, text) = (schema(kind), std::fs::read_to_string(root.join(file)).unwrap());
        let mut document: Value = match kind {
            "config" => toml::from_str(&text).unwrap(),
            _ => serde_saphyr::from_str(&text).unwrap(),
        };
        jsonschema::validate(&schema, &document).unwrap_or_else(|error| panic!("{file}: {error}"));
        document["nmae"] = "x".into();
        assert!(!jsonschema::is_valid(&schema, &document), "{file}");
    }
}
