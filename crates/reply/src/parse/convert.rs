//! Gives each YAML node the type that the schema wants, where that changes no meaning.
//!
//! What cannot be converted is passed on as it is, for the validator to describe.

use std::cell::LazyCell;

use serde_json::Value;

use super::fields::syntax;
use crate::shape::{Shape, type_name};
use crate::yaml::{Kind, Node, comment, exact_number, plain_value};
use crate::{Output, ReplyError, excerpt};

pub(super) fn object<'a>(
    entries: impl Iterator<Item = (&'a str, &'a Node, &'a Node)>,
    shape: &Shape<'_>,
    source: &str,
) -> Result<Output, ReplyError> {
    let (mut output, required) = (Output::new(), LazyCell::new(|| shape.required()));
    for (name, key, node) in entries {
        let property = shape.property(name);
        let types = property.types();
        if node.is_null() {
            // To YAML, `color: #fff` is a key with no value.
            let after_colon = source.get(key.span.end..).and_then(|rest| rest.strip_prefix(':'));
            let comment = after_colon.and_then(comment);
            if let Some(comment) = comment.filter(|_| types.is_empty() || types.contains(&"string"))
            {
                output
                    .insert(name.into(), with_comment("", comment, key.line)?.trim_start().into());
                continue;
            }
            let refuses_null = !types.is_empty() && !types.contains(&"null");
            if refuses_null && !required.contains(name) {
                continue;
            }
        }
        output.insert(name.into(), value(node, &property, source)?);
    }
    Ok(output)
}

fn value(node: &Node, shape: &Shape<'_>, source: &str) -> Result<Value, ReplyError> {
    let types = shape.types();
    let takes = |name: &str| types.is_empty() || types.contains(&name);
    let natural = match &*node.kind {
        Kind::List(items) if takes("array") => {
            let shape = shape.narrowed("array");
            return items
                .iter()
                .enumerate()
                .map(|(index, item)| value(item, &shape.item(index), source))
                .collect();
        }
        Kind::Map(_) if takes("object") => {
            return object(node.entries(), &shape.narrowed("object"), source).map(Value::Object);
        }
        _ if node.is_null() => return Ok(Value::Null),
        _ => node.to_json(),
    };
    let written = node.text().map(str::trim);
    if !natural.is_string()
        && (takes(type_name(&natural)) || natural.is_number() && takes("integer"))
    {
        return Ok(natural);
    }
    if takes("string") {
        let choices = shape.choices().iter().filter_map(Value::as_str);
        if let Some(choice) = node.text().and_then(|written| spelled_like(written, choices)) {
            return Ok(choice.into());
        }
        return Ok(text(node, source)?.map_or(natural, Value::String));
    }
    if let Some(written) = written {
        if (takes("number") || takes("integer"))
            && let Some(number) = number(written, node.line)?
        {
            return Ok(number);
        }
        if takes("boolean") && plain_value(written).is_boolean() {
            return Ok(plain_value(written));
        }
    }
    // A list that was written wrongly is not one item. Nor are lists nested to make an item fit.
    let lone = !written
        .is_some_and(|text| text.is_empty() || text.starts_with('[') || text.starts_with("- "));
    let item = shape.narrowed("array").item(0);
    if takes("array") && lone && !item.types().contains(&"array") {
        return Ok(vec![value(node, &item, source)?].into());
    }
    Ok(natural)
}

fn number(written: &str, line: u32) -> Result<Option<Value>, ReplyError> {
    let digits = written.strip_prefix(['+', '-']).unwrap_or(written);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(exact_number(written).map(Value::Number));
    }
    let exact = written
        .parse::<i64>()
        .map(Value::from)
        .or_else(|_| written.parse::<u64>().map(Value::from));
    let too_large = |_| syntax(line, format!("{} does not fit in 64 bits", excerpt(written, 40)));
    exact.map(Some).map_err(too_large)
}

/// The text that the author of `node` meant, if it can be read as text.
pub(super) fn text(node: &Node, source: &str) -> Result<Option<String>, ReplyError> {
    let (written, end) = match &*node.kind {
        Kind::Text(text) | Kind::Literal(text) => return Ok(Some(text.clone())),
        Kind::Plain(text) => (text.as_str(), node.span.end),
        // To YAML, the list item `- Note: be careful` is a mapping.
        Kind::Map(entries) => {
            let [(key, last)] = entries.as_slice() else { return Ok(None) };
            let is_item = source[..key.span.start].trim_end_matches(' ').ends_with('-');
            let is_prose =
                matches!(&*last.kind, Kind::Plain(_)) && !last.is_null() && last.line == key.line;
            match source.get(key.span.start..last.span.end) {
                Some(line) if is_item && is_prose && !line.contains('\n') => (line, last.span.end),
                _ => return Ok(None),
            }
        }
        Kind::List(_) | Kind::Missing => return Ok(None),
    };
    match source.get(end..).and_then(comment) {
        Some(comment) => with_comment(written, comment, node.line).map(Some),
        None => Ok(Some(written.to_owned())),
    }
}

/// `fixes #42` is all text. In `main # the branch` there is no telling.
fn with_comment(text: &str, comment: &str, line: u32) -> Result<String, ReplyError> {
    match comment.trim_start().trim_start_matches('#').chars().next() {
        Some(next) if !next.is_whitespace() => Ok([text, comment].concat()),
        _ => Err(syntax(
            line,
            "` # ` would cut the value short: quote the value or drop the comment",
        )),
    }
}

/// The choice that is `written`, or else the only one that differs from it just in letter case.
pub(super) fn spelled_like<'a>(
    written: &str,
    choices: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let lower = |text: &str| text.to_lowercase();
    let alike: Vec<_> = choices
        .filter(|choice| choice.len() == written.len() && lower(choice) == lower(written))
        .collect();
    match alike[..] {
        [only] => Some(only),
        _ => alike.into_iter().find(|choice| *choice == written),
    }
}
