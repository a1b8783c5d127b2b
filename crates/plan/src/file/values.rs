//! Reads the numbers, flags, durations and names in a plan file.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::Value;
use threadle_reply::yaml::{Kind, Node};
use threadle_workflow::format::{self, Keys};

use super::{Checker, Named};

const LONGEST: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// A node as JSON, in which a number that would print in another way, such as `3.10`, is text.
pub(super) fn as_written(node: &Node) -> Value {
    match &*node.kind {
        Kind::List(items) => items.iter().map(as_written).collect(),
        Kind::Map(_) => node.entries().map(|(key, _, value)| (key, as_written(value))).collect(),
        _ => match (node.to_json(), node.text()) {
            (Value::Number(number), Some(text)) if number.to_string() != text => text.into(),
            (value, _) => value,
        },
    }
}

impl Checker<'_> {
    pub(super) fn number(
        &mut self,
        keys: &Keys<'_>,
        key: &str,
        range: RangeInclusive<u32>,
    ) -> Option<u32> {
        let (node, text) = keys.text(key, &mut self.report)?;
        let number = text.trim().parse().ok().filter(|number| range.contains(number));
        if number.is_none() {
            let (least, most) = range.into_inner();
            self.report.add(node, format!("`{key}` must be a whole number from {least} to {most}"));
        }
        number
    }

    /// An absent flag is false.
    pub(super) fn flag(&mut self, keys: &Keys<'_>, key: &str) -> bool {
        let Some((node, text)) = keys.text(key, &mut self.report) else { return false };
        text.trim().to_lowercase().parse().unwrap_or_else(|_| {
            self.report.add(node, format!("`{key}` must be `true` or `false`"));
            false
        })
    }

    /// A bare number is seconds.
    pub(super) fn duration(&mut self, keys: &Keys<'_>, key: &str) -> Option<Duration> {
        let (node, text) = keys.text(key, &mut self.report)?;
        let duration = match text.trim().parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text).ok(),
        };
        let duration = duration.filter(|it| (Duration::from_millis(1)..=LONGEST).contains(it));
        if duration.is_none() {
            let message = format!("`{key}` must be a duration such as 90s or 2h, up to a year");
            self.report.add(node, message);
        }
        duration
    }

    /// A list of names, or one name alone.
    pub(super) fn names<'n>(&mut self, keys: &Keys<'n>, key: &str) -> Vec<(&'n Node, &'n str)> {
        let Some(node) = keys.optional(key) else { return Vec::new() };
        let items =
            if let Kind::List(items) = &*node.kind { items } else { std::slice::from_ref(node) };
        let what = format!("a name in `{key}`");
        let name = |item| Some((item, format::text(item, &what, &mut self.report)?));
        items.iter().filter_map(name).collect()
    }

    pub(super) fn agent(&mut self, (node, name): (&Node, &str)) -> String {
        self.admit(node, name, Named::Agent(name))
    }

    pub(super) fn workflow(&mut self, (node, name): (&Node, &str)) -> String {
        self.admit(node, name, Named::Workflow(name))
    }

    fn admit(&mut self, node: &Node, name: &str, named: Named<'_>) -> String {
        format::check_name(node, name, &mut self.report);
        if let Some(objection) = (self.objection)(named) {
            self.report.add(node, objection);
        }
        name.to_owned()
    }
}
