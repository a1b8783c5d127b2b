//! Reads the values of one mapping, reporting unknown keys, absent keys and wrong types.

use threadle_reply::yaml::{Kind, Node};

use crate::fault::{Report, listed, quoted};

/// A mapping with a fixed set of keys. An optional key with no value counts as absent.
pub struct Keys<'a> {
    node: &'a Node,
    /// Where an absent key is reported.
    at: &'a Node,
    what: String,
}

impl<'a> Keys<'a> {
    pub fn check(
        node: &'a Node,
        at: &'a Node,
        what: String,
        known: &[&str],
        report: &mut Report,
    ) -> Option<Self> {
        for (name, key, _) in mapping(node, &what, report)?.filter(|(name, ..)| !is_extension(name))
        {
            if !known.contains(&name) {
                let hint = report.suggestion(name, known.iter().copied());
                let hint = hint
                    .unwrap_or_else(|| format!("; the keys are {}", listed(known.iter().copied())));
                report.add(key, format!("unknown key {} in {what}{hint}", quoted(name)));
            }
        }
        Some(Self { node, at, what })
    }

    pub fn optional(&self, name: &str) -> Option<&'a Node> {
        self.node.get(name).filter(|node| !node.is_null())
    }

    pub fn required(&self, name: &str, report: &mut Report) -> Option<&'a Node> {
        let node = self
            .optional(name)
            .filter(|node| node.text().is_none_or(|text| !text.trim().is_empty()));
        if node.is_none() {
            report.add(self.at, format!("{} has no `{name}`", self.what));
        }
        node
    }

    pub fn text(&self, name: &str, report: &mut Report) -> Option<(&'a Node, &'a str)> {
        let node = self.optional(name)?;
        Some((node, text(node, &format!("`{name}`"), report)?))
    }

    pub fn required_text(&self, name: &str, report: &mut Report) -> Option<(&'a Node, &'a str)> {
        self.required(name, report).and_then(|_| self.text(name, report))
    }
}

pub fn is_extension(name: &str) -> bool {
    name.starts_with("x-")
}

pub fn mapping<'a>(
    node: &'a Node,
    what: &str,
    report: &mut Report,
) -> Option<impl Iterator<Item = (&'a str, &'a Node, &'a Node)> + use<'a>> {
    match *node.kind {
        Kind::Map(_) => return Some(node.entries()),
        Kind::Missing => {}
        _ if node.is_null() => report.add(node, format!("{what} is empty")),
        _ => report.add(node, format!("{what} must be a mapping of keys to values")),
    }
    None
}

pub fn text<'a>(node: &'a Node, what: &str, report: &mut Report) -> Option<&'a str> {
    if matches!(*node.kind, Kind::List(_) | Kind::Map(_)) {
        report.add(node, format!("{what} must be text; quote it if it begins with `{{` or `[`"));
    }
    node.text()
}

/// Names end up in tables, headings and labels, so they are one line.
pub fn check_name(at: &Node, name: &str, report: &mut Report) {
    if name.trim().is_empty() || name.contains(char::is_control) {
        report.add(at, format!("the name {} must be one line of text", quoted(name)));
    }
}
