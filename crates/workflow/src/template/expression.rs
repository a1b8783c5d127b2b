//! Parses what stands inside one tag: values, filters and conditions.

use serde_json::Value;

use super::filters::Filter;
use crate::fault::quoted;

/// How deep `a[b[c]]` may go.
const MAX_DEPTH: usize = 16;

#[derive(Debug)]
pub(super) enum Operand {
    Literal(Value),
    /// `empty` and `blank`, which only mean something in a comparison.
    Empty,
    Blank,
    /// A variable, and the keys and indexes that follow it.
    Path(String, Vec<Operand>),
}

#[derive(Debug)]
pub(super) struct Expression {
    pub operand: Operand,
    pub filters: Vec<(Filter, Vec<Operand>)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Equal,
    NotEqual,
    AtMost,
    AtLeast,
    Less,
    Greater,
    Contains,
}

const OPERATORS: [(&str, Operator); 8] = [
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<>", Operator::NotEqual),
    ("<=", Operator::AtMost),
    (">=", Operator::AtLeast),
    ("<", Operator::Less),
    (">", Operator::Greater),
    ("contains", Operator::Contains),
];

/// Tests joined by `and` and `or`, which Liquid groups from the right.
#[derive(Debug)]
pub(super) struct Condition {
    pub negated: bool,
    pub tests: Vec<Test>,
}

#[derive(Debug)]
pub(super) struct Test {
    pub left: Operand,
    pub comparison: Option<(Operator, Operand)>,
    /// The outcome that decides the whole condition: true before `or`, false before `and`.
    pub decisive: bool,
}

pub(super) struct Words<'a> {
    rest: &'a str,
    /// The variables read so far.
    pub variables: Vec<&'a str>,
}

impl<'a> Words<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, variables: Vec::new() }
    }

    /// Moves past `token` if it is next. A word must be whole.
    pub fn take(&mut self, token: &str) -> bool {
        let rest = self.rest.trim_start().strip_prefix(token);
        let rest =
            rest.filter(|rest| !(token.ends_with(is_name_char) && rest.starts_with(is_name_char)));
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    pub fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    pub fn end(&self) -> Result<(), String> {
        if self.rest.trim().is_empty() { Ok(()) } else { Err(self.expected("the end of the tag")) }
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} before the end of the tag"),
            found => format!("expected {what}, found {}", quoted(found)),
        }
    }

    pub fn name(&mut self) -> Result<&'a str, String> {
        let text = self.rest.trim_start();
        let (name, rest) = text.split_at(text.find(|c| !is_name_char(c)).unwrap_or(text.len()));
        if name.is_empty() {
            return Err(self.expected("a name"));
        }
        self.rest = rest;
        Ok(name)
    }

    pub fn expression(&mut self) -> Result<Expression, String> {
        let (operand, mut filters) = (self.operand()?, Vec::new());
        while self.take("|") {
            let (name, mut arguments) = (self.name()?, Vec::new());
            while self.take(if arguments.is_empty() { ":" } else { "," }) {
                arguments.push(self.operand()?);
            }
            filters.push((Filter::named(name, arguments.len())?, arguments));
        }
        Ok(Expression { operand, filters })
    }

    pub fn condition(&mut self, negated: bool) -> Result<Condition, String> {
        let mut tests = Vec::new();
        loop {
            let left = self.operand()?;
            let operator = OPERATORS.into_iter().find(|(token, _)| self.take(token));
            let comparison = operator
                .map(|(_, operator)| self.operand().map(|right| (operator, right)))
                .transpose()?;
            let or = self.take("or");
            tests.push(Test { left, comparison, decisive: or });
            if !or && !self.take("and") {
                return Ok(Condition { negated, tests });
            }
        }
    }

    pub fn operand(&mut self) -> Result<Operand, String> {
        self.nested_operand(0)
    }

    fn nested_operand(&mut self, depth: usize) -> Result<Operand, String> {
        if depth > MAX_DEPTH {
            return Err(format!("brackets are nested more than {MAX_DEPTH} deep"));
        }
        if let Some(literal) = self.string()?.map(Value::String).or_else(|| self.number()) {
            return Ok(Operand::Literal(literal));
        }
        let name = match self.name().map_err(|_| self.expected("a value"))? {
            "true" => return Ok(Operand::Literal(true.into())),
            "false" => return Ok(Operand::Literal(false.into())),
            "nil" | "null" => return Ok(Operand::Literal(Value::Null)),
            "empty" => return Ok(Operand::Empty),
            "blank" => return Ok(Operand::Blank),
            name => name,
        };
        self.variables.push(name);
        let mut steps = Vec::new();
        loop {
            if !self.rest.trim_start().starts_with("..") && self.take(".") {
                steps.push(Operand::Literal(self.name()?.into()));
            } else if self.take("[") {
                steps.push(self.nested_operand(depth + 1)?);
                self.expect("]")?;
            } else {
                return Ok(Operand::Path(name.to_owned(), steps));
            }
        }
    }

    /// A quoted string. `\n` and its like are escapes, as in LiquidJS, which United Workforce uses.
    fn string(&mut self) -> Result<Option<String>, String> {
        let mut chars = self.rest.trim_start().chars();
        let Some(quote) = chars.next().filter(|c| matches!(c, '"' | '\'')) else { return Ok(None) };
        let mut text = String::new();
        while let Some(c) = chars.next() {
            if c == quote {
                self.rest = chars.as_str();
                return Ok(Some(text));
            }
            text.extend(if c == '\\' { chars.next().map(unescape) } else { Some(c) });
        }
        Err("a string has no closing quote".into())
    }

    fn number(&mut self) -> Option<Value> {
        let text = self.rest.trim_start();
        let digits_end =
            |from: usize| from + text[from..].bytes().take_while(u8::is_ascii_digit).count();
        let mut end = digits_end(usize::from(text.starts_with('-')));
        if text[end..].starts_with('.') && digits_end(end + 1) > end + 1 {
            end = digits_end(end + 1);
        }
        let (digits, rest) = text.split_at(end);
        let number =
            super::value::parse_number(digits).filter(|_| !rest.starts_with(is_name_char))?;
        self.rest = rest;
        Some(number.into())
    }
}

fn unescape(c: char) -> char {
    match c {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        other => other,
    }
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '$' | '?')
}
