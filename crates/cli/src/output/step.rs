//! A step, as people see it.

use console::style;
use serde_json::{Map, Value};
use threadle_client::pb;

use super::{text, time};

/// A heading, then the output and the body, then a blank line.
pub fn entry(step: &pb::Step) -> String {
    let title = format!("{}. {} → {}", step.number, step.role, step.status);
    let revises = if step.revises.is_empty() {
        String::new()
    } else {
        format!("revises {}", text::short(&step.revises))
    };
    let id = format!("step {}", text::short(&step.id));
    let facts = [&id, &revises, &step.agent, &time::took(step.duration), &text::tokens(step.usage)];
    let facts = text::joined(&facts.map(String::as_str), " · ");
    let (title, facts) =
        (style(text::line(&title)).green().bold(), style(text::line(&facts)).dim());
    format!("{title}  {facts}\n{}\n", content(step))
}

/// The output and the body.
pub fn content(step: &pb::Step) -> String {
    let body = text::escaped(step.body.trim_end().trim_start_matches(['\r', '\n']));
    let body = if body.is_empty() { body } else { body + "\n" };
    text::joined(&[&fields(&step.output_json), &body], "\n")
}

/// An output's fields, apart from its status.
pub fn fields(output_json: &str) -> String {
    let output: Map<String, Value> = serde_json::from_str(output_json).unwrap_or_default();
    let lines = output.iter().filter(|(name, _)| *name != "$status").map(|(name, value)| {
        let value = match value {
            Value::Array(items) if !items.is_empty() => {
                items.iter().map(|item| format!("\n  - {}", indented(item))).collect()
            }
            _ => format!(" {}", indented(value)),
        };
        format!("{}{value}\n", style(text::line(name) + ":").cyan())
    });
    lines.collect()
}

fn indented(value: &Value) -> String {
    match value {
        Value::String(string) => text::escaped(string.trim_end()).replace('\n', "\n    "),
        other => text::escaped(&other.to_string()),
    }
}
