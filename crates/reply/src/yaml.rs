//! YAML as a tree that remembers lines and how each scalar was written, for replies and workflows.
//!
//! An alias shares its anchor's node but is charged in full, so a bomb is refused before anything
//! is copied, and whoever walks a loaded tree does a bounded amount of work.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use serde_json::{Number, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, Tag};

use crate::excerpt;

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

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub line: u32,
    pub message: String,
}

pub struct Document {
    pub root: Node,
    /// Faults after which reading could go on, such as a duplicate key.
    pub problems: Vec<Problem>,
    /// The line of a scalar whose anchor nothing uses: perhaps text that begins with `&`.
    pub(crate) idle_anchor: Option<u32>,
}

/// Gives the node for `!include PATH` on a line.
pub type Include<'a> = &'a mut dyn FnMut(&str, u32) -> Node;

pub struct Loader<'a> {
    pub file: usize,
    pub max_depth: usize,
    /// Roughly the bytes that the tree would take with every alias and include written out.
    pub max_weight: usize,
    pub include: Option<Include<'a>>,
}

/// A list or mapping whose end has not been read yet.
struct Open {
    span: Span,
    anchor: usize,
    children: Vec<Node>,
}

impl Loader<'_> {
    /// Reads one document. The error is the fault that stopped the reading.
    pub fn load(mut self, text: &str) -> Result<Document, Problem> {
        let (mut stack, mut problems) = (Vec::<Open>::new(), Vec::new());
        let mut anchors = HashMap::<usize, (Node, bool)>::new();
        let (mut root, mut weight) = (None, 0);
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| Problem {
                line: error.marker().line() as u32,
                message: excerpt(&error.info(), 200),
            })?;
            let line = span.start.line() as u32;
            let stop = |message: String| Err(Problem { line, message });
            let too_deep = || stop(format!("nested more than {} levels deep", self.max_depth));
            if let Some(tag) = event.tag().filter(|tag| tag.is_custom())
                && !(is_include(tag) && self.include.is_some() && event.scalar().is_some())
            {
                let message =
                    format!("the tag `{}` cannot be used here", excerpt(&tag.original(), 40));
                problems.push(Problem { line, message });
            }
            let (node, anchor) = match &event {
                Event::DocumentStart { .. } if root.is_some() => {
                    return stop("a second YAML document starts here; only one is allowed".into());
                }
                Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                    if stack.len() >= self.max_depth {
                        return too_deep();
                    }
                    stack.push(Open { span, anchor: *anchor_id, children: Vec::new() });
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    let open = stack.pop().expect("the parser balances starts and ends");
                    let kind = match event {
                        Event::SequenceEnd { .. } => Kind::List(open.children),
                        _ => Kind::Map(entries(open.children, &mut problems)),
                    };
                    weight += NODE_WEIGHT;
                    (node(self.file, Span::new(open.span.start, span.end), kind), open.anchor)
                }
                Event::Alias { anchor_id, .. } => {
                    let Some((node, used)) = anchors.get_mut(anchor_id) else {
                        return stop("an alias cannot be used inside its own anchor".into());
                    };
                    *used = true;
                    weight += node.weight;
                    (node.clone(), 0)
                }
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    let tag = tag.as_deref();
                    let node = match &mut self.include {
                        Some(include) if tag.is_some_and(is_include) => include(value, line),
                        _ => node(self.file, span, scalar(value.to_string(), style, tag)),
                    };
                    weight += node.weight;
                    (node, *anchor_id)
                }
                _ => continue,
            };
            if weight > self.max_weight {
                let limit = self.max_weight;
                return stop(format!(
                    "too large: its values, aliases included, pass {limit} bytes"
                ));
            }
            if stack.len() + node.depth > self.max_depth {
                return too_deep();
            }
            if anchor != 0 {
                anchors.insert(anchor, (node.clone(), false));
            }
            match stack.last_mut() {
                Some(open) => open.children.push(node),
                None => root = Some(node),
            }
        }
        let idle = anchors.values().filter(|(node, used)| !used && node.text().is_some());
        Ok(Document {
            root: root.unwrap_or_else(|| Node::new(self.file, 1, Kind::Plain(String::new()))),
            problems,
            idle_anchor: idle.map(|(node, _)| node.line).min(),
        })
    }
}

fn is_include(tag: &Tag) -> bool {
    tag.parts() == ("!", "include")
}

fn node(file: usize, span: Span, kind: Kind) -> Node {
    let node = Node::new(file, span.start.line() as u32, kind);
    Node { span: span.byte_range().unwrap_or_default(), ..node }
}

fn scalar(text: String, style: &ScalarStyle, tag: Option<&Tag>) -> Kind {
    match style {
        _ if tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str")) => Kind::Text(text),
        ScalarStyle::Plain { .. } => Kind::Plain(text),
        ScalarStyle::Literal { .. } => Kind::Literal(text),
        _ => Kind::Text(text),
    }
}

/// Pairs up a mapping's children. Its own keys win over merged ones, and earlier merges over later.
fn entries(children: Vec<Node>, problems: &mut Vec<Problem>) -> Vec<(Node, Node)> {
    let mut report = |at: &Node, message: String| problems.push(Problem { line: at.line, message });
    let (mut entries, mut merged) = (Vec::new(), Vec::new());
    let mut lines = HashMap::new();
    for [key, value] in children.as_chunks().0 {
        let Some(name) = key.text() else {
            report(key, "a key must be text; quote a value that begins with `{` or `[`".into());
            continue;
        };
        if let Some(first) = lines.get(name) {
            report(key, format!("duplicate key `{}` (first on line {first})", excerpt(name, 60)));
            continue;
        }
        lines.insert(name, key.line);
        match (&*key.kind, &*value.kind) {
            (Kind::Plain(_), Kind::List(sources)) if name == "<<" => merged.extend(sources),
            (Kind::Plain(_), _) if name == "<<" => merged.push(value),
            _ => entries.push((key.clone(), value.clone())),
        }
    }
    let mut taken = HashSet::new();
    for source in merged {
        if !matches!(*source.kind, Kind::Map(_) | Kind::Missing) {
            report(source, "`<<` takes a mapping or a list of mappings".into());
        }
        let new =
            source.entries().filter(|(name, ..)| !lines.contains_key(name) && taken.insert(*name));
        entries.extend(new.map(|(_, key, value)| (key.clone(), value.clone())));
    }
    entries
}
