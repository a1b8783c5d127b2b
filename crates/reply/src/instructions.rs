//! The part of a prompt that tells an agent how to reply.

use serde_json::Value;

use crate::shape::Shape;
use crate::{STATUS, SUSPEND, Schema};

/// Deeper structure is only named, which also ends recursive schemas.
const MAX_DEPTH: usize = 3;
/// No more fields are listed past this size, which a recursive schema can reach with few lines.
const MAX_BYTES: usize = 1 << 20;

const LIMITS: [(&str, &str, &str); 10] = [
    ("format", "format ", ""),
    ("pattern", "matching ", ""),
    ("minLength", "at least ", " characters"),
    ("maxLength", "at most ", " characters"),
    ("minimum", "at least ", ""),
    ("maximum", "at most ", ""),
    ("exclusiveMinimum", "above ", ""),
    ("exclusiveMaximum", "below ", ""),
    ("minItems", "", " or more items"),
    ("maxItems", "at most ", " items"),
];

impl Schema {
    /// The "Reply format" section of a prompt. The same schema always gives the same text.
    pub fn instructions(&self) -> String {
        let suspension = format!(
            "\nOnly if you cannot go on without a person:\n\n\
             ---\n{STATUS}: {SUSPEND}\nreason: <what you need>\n---\n"
        );
        if self.is_plain() {
            return format!("## Reply format\n\nReply with your result alone.\n{suspension}");
        }
        let mut text = String::from(
            "## Reply format\n\n\
             Start your reply with YAML frontmatter, then write the rest in Markdown. \
             Replace each <…> with a value, and quote any value that contains `: ` or `#`. \
             Use exactly one of these forms:\n",
        );
        for status in self.statuses() {
            let Some(variant) = self.variant(status) else { continue };
            if let Some(description) = variant.get("description").and_then(Value::as_str) {
                text += &format!("\n{}\n", description.trim());
            }
            text += &format!("\n---\n{STATUS}: {status}\n");
            write_fields(&variant, 0, &mut text);
            text += "---\n";
        }
        text + &suspension
    }
}

fn write_fields(object: &Shape<'_>, depth: usize, text: &mut String) {
    let required = object.required();
    for name in object.fields().into_iter().filter(|name| depth > 0 || *name != STATUS) {
        if text.len() > MAX_BYTES {
            break;
        }
        *text += &format!("{}{name}:", "  ".repeat(depth));
        write_value(&object.property(name), !required.contains(name), depth, text);
    }
}

fn write_value(shape: &Shape<'_>, optional: bool, depth: usize, text: &mut String) {
    let types = shape.types();
    let is_list = depth < MAX_DEPTH && types == ["array"];
    let is_object = depth < MAX_DEPTH && !shape.fields().is_empty();
    let mut notes = Vec::new();
    if !shape.choices().is_empty() {
        notes.push(shape.choices().iter().map(bare).collect::<Vec<_>>().join(" | "));
    } else if !is_list && !is_object {
        notes.push(if types.is_empty() { "any value".to_owned() } else { types.join(" or ") });
    }
    notes.extend(optional.then(|| "optional".to_owned()));
    for (keyword, before, after) in LIMITS {
        notes.extend(shape.get(keyword).map(|limit| format!("{before}{}{after}", bare(limit))));
    }
    notes.extend(shape.get("description").map(|about| bare(about).trim().replace('\n', " ")));
    *text += &match (is_list || is_object, notes.join(", ")) {
        (false, notes) => format!(" <{notes}>\n"),
        (true, notes) if notes.is_empty() => "\n".to_owned(),
        (true, notes) => format!(" # {notes}\n"),
    };
    if is_list {
        *text += &format!("{}-", "  ".repeat(depth + 1));
        write_value(&shape.item(0), false, depth + 1, text);
    } else if is_object {
        write_fields(shape, depth + 1, text);
    }
}

fn bare(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
