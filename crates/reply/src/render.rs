//! Writes a reply as text that [`Schema::parse`](crate::Schema::parse) reads back exactly.

use serde_json::Value;

use crate::yaml::{json_as_yaml, plain_value};
use crate::{BODY, Output, parse};

/// Frontmatter with one field on each line, then the body.
pub fn render(output: &Output, body: &str) -> String {
    let mut text = String::from("---\n");
    for (name, value) in output {
        write_field(name, value, &mut text);
    }
    if body.is_empty() {
        text + "---\n"
    } else if parse::is_plain_body(body) {
        text + "---\n\n" + body
    } else {
        write_field(BODY, &body.into(), &mut text);
        text + "---\n"
    }
}

fn write_field(name: &str, value: &Value, text: &mut String) {
    write_value(&name.into(), text);
    text.push_str(": ");
    write_value(value, text);
    text.push('\n');
}

fn write_value(value: &Value, text: &mut String) {
    match value {
        Value::String(words) if needs_no_quotes(words) => text.push_str(words),
        _ => text.push_str(&json_as_yaml(&value.to_string())),
    }
}

fn needs_no_quotes(words: &str) -> bool {
    words.starts_with(|c: char| c.is_alphabetic() || c == '$')
        && !words.ends_with(' ')
        && words.chars().all(|c| c.is_alphanumeric() || " $_-.,;/()'?!".contains(c))
        && plain_value(words).is_string()
}
