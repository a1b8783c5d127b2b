//! Puts an MCP server's tools and results in the form that models take.

use rmcp::model::{CallToolResult, ContentBlock, JsonObject, ResourceContents, Tool};
use serde_json::{Value, json};

use crate::Spec;

/// The longest name that both providers accept.
const NAME_BYTES: usize = 64;
const HASH_BYTES: usize = 8;

pub fn spec(server: &str, tool: &Tool) -> Spec {
    let mut parameters = (*tool.input_schema).clone();
    let mut description = tool.description.as_deref().unwrap_or_default().to_owned();
    let mut properties = properties_of(&Value::Object(parameters.clone()));
    // One of these in one tool has a provider refuse every request. The server still enforces it.
    for keyword in ["allOf", "anyOf", "oneOf", "not", "enum"] {
        let Some(rule) = parameters.remove(keyword) else { continue };
        for (name, schema) in rule.as_array().into_iter().flatten().flat_map(properties_of) {
            let known = properties.entry(name).or_insert_with(|| schema.clone());
            if *known != schema {
                *known = json!({ "anyOf": [known.take(), schema] });
            }
        }
        description += &format!("\nIts arguments must also fit {}", json!({ keyword: rule }));
    }
    parameters.insert("type".into(), "object".into());
    parameters.insert("properties".into(), properties.into());
    Spec { name: name(server, &tool.name), description, parameters: parameters.into() }
}

fn properties_of(schema: &Value) -> JsonObject {
    schema["properties"].as_object().cloned().unwrap_or_default()
}

/// `SERVER__TOOL`. One that had to be changed ends in a hash, which keeps it distinct.
fn name(server: &str, tool: &str) -> String {
    let whole = format!("{server}__{tool}");
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    if whole.len() <= NAME_BYTES && whole.chars().all(is_plain) {
        return whole;
    }
    let plain = whole.chars().map(|letter| if is_plain(letter) { letter } else { '_' });
    let start: String = plain.take(NAME_BYTES - HASH_BYTES - 1).collect();
    format!("{start}_{}", &blake3::hash(whole.as_bytes()).to_hex()[..HASH_BYTES])
}

pub fn result(result: CallToolResult) -> Result<String, String> {
    let text = match result.structured_content {
        _ if !result.content.is_empty() => {
            result.content.into_iter().map(block).collect::<Vec<_>>().join("\n")
        }
        Some(value) => value.to_string(),
        None => "[no output]".to_owned(),
    };
    if result.is_error == Some(true) { Err(text) } else { Ok(text) }
}

fn block(block: ContentBlock) -> String {
    let left_out = |what: &str| format!("[{what} left out: only text is passed on]");
    match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(image) => left_out(&image.mime_type),
        ContentBlock::Audio(audio) => left_out(&audio.mime_type),
        ContentBlock::ResourceLink(link) => format!("[a link to {}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            _ => left_out("a binary resource"),
        },
        _ => left_out("content of an unknown kind"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::name;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(5),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_tool_gets_a_name_of_its_own_that_providers_accept(stem in ".{0,80}", a in ".", b in ".") {
            let names = [&a, &b].map(|end| name("git", &format!("{stem}{end}")));
            let accepted = regex::Regex::new("^git__[a-zA-Z0-9_-]{1,59}$").unwrap();
            prop_assert!(accepted.is_match(&names[0]));
            prop_assert_eq!(names[0] == names[1], a == b);
        }
    }
}
