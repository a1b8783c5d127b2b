//! YAML as a tree that remembers lines and how each scalar was written, for replies and workflows.

mod load;

use std::ops::Range;
use std::rc::Rc;

use serde_json::{Number, Value};

pub use self::load::{Document, Include, Loader, Problem};

/// What a node counts towards [`Loader::max_weight`], besides its text.
const NODE_WEIGHT: usize = 16;

#[derive(Clone, Debug)]
pub struct Node {
    /// The [`Loader::file`] that it came from.
    pub file: usize,
    pub line: u32,
    pub kind: Rc<Kind>,
    pub(crate) span: Range<usize>,
    weight: usize,
    depth: usize,
}

#[derive(Debug)]
pub enum Kind {
    /// An unquoted scalar, whose type is for the reader to decide.
    Plain(String),
    /// A quoted or folded scalar.
    Text(String),
    /// Text whose lines are the file's lines.
    Literal(String),
    List(Vec<Node>),
    /// Scalar keys, each once, with merge keys applied.
    Map(Vec<(Node, Node)>),
    /// Stands for something that could not be loaded, which has been reported.
    Missing,
}

impl Node {
    pub fn new(file: usize, line: u32, kind: Kind) -> Self {
        let (weight, depth) = match &kind {
            Kind::Plain(text) | Kind::Text(text) | Kind::Literal(text) => (text.len(), 0),
            Kind::List(items) => measure(items.iter()),
            Kind::Map(entries) => measure(entries.iter().flat_map(|(key, value)| [key, value])),
            Kind::Missing => (0, 0),
        };
        Self { file, line, kind: Rc::new(kind), span: 0..0, weight: weight + NODE_WEIGHT, depth }
    }

    /// A scalar's text as written, so that `1.10` is "1.10".
    pub fn text(&self) -> Option<&str> {
        match &*self.kind {
            Kind::Plain(text) | Kind::Text(text) | Kind::Literal(text) => Some(text),
            Kind::List(_) | Kind::Map(_) | Kind::Missing => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&*self.kind, Kind::Plain(text) if is_null(text))
    }

    /// A mapping's keys and values. Other nodes have none.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Node, &Node)> {
        let entries = if let Kind::Map(entries) = &*self.kind { entries.as_slice() } else { &[] };
        entries.iter().map(|(key, value)| (key.text().unwrap_or_default(), key, value))
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.entries().find(|(key, ..)| *key == name).map(|(.., value)| value)
    }

    pub fn to_json(&self) -> Value {
        match &*self.kind {
            Kind::Plain(text) => plain_value(text),
            Kind::Text(text) | Kind::Literal(text) => text.as_str().into(),
            Kind::List(items) => items.iter().map(Node::to_json).collect(),
            Kind::Map(_) => self.entries().map(|(key, _, value)| (key, value.to_json())).collect(),
            Kind::Missing => Value::Null,
        }
    }
}

fn measure<'a>(children: impl Iterator<Item = &'a Node>) -> (usize, usize) {
    children
        .fold((0, 1), |(weight, depth), child| (weight + child.weight, depth.max(child.depth + 1)))
}

fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

/// What an unquoted scalar means when no schema says. Only JSON's spellings are numbers.
pub(crate) fn plain_value(text: &str) -> Value {
    match text {
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ if is_null(text) => Value::Null,
        _ => exact_number(text).map_or_else(|| text.into(), Value::Number),
    }
}

/// `None` for an integer beyond 64 bits, which a float would round.
pub(crate) fn exact_number(text: &str) -> Option<Number> {
    let number: Number = text.parse().ok()?;
    (!number.is_f64() || text.contains(['.', 'e', 'E'])).then_some(number)
}

/// The comment that `rest` begins with, and the spaces before it.
pub(crate) fn comment(rest: &str) -> Option<&str> {
    rest.trim_start_matches([' ', '\t'])
        .starts_with('#')
        .then(|| rest.lines().next().unwrap_or_default().trim_end())
}

/// JSON is YAML, but for a few characters in strings that YAML wants escaped.
pub fn json_as_yaml(json: &str) -> String {
    let is_special = |c| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    let mut yaml = String::with_capacity(json.len());
    for c in json.chars() {
        if is_special(c) { yaml += &format!("\\u{:04x}", u32::from(c)) } else { yaml.push(c) }
    }
    yaml
}
