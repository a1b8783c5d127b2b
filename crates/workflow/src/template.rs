//! Liquid templates, evaluated straight over a reply's JSON.
//!
//! Workflows come from strangers and render inside a shared service, so every step and every copy
//! is charged to a budget before it happens. The `liquid` crate cannot be bounded from outside: it
//! builds a whole range before looping, and `capture` and filters allocate freely. The tests use
//! it as the reference for what a template means.

mod expression;
mod filters;
mod parser;
mod paths;
mod render;
mod value;

use threadle_reply::Output;

use self::expression::{Condition, Expression, Operand};

#[derive(Debug)]
pub struct Template(Vec<Part>);

#[derive(Debug)]
enum Part {
    Text(String),
    Print(Expression),
    Assign(String, Expression),
    Capture(String, Vec<Part>),
    /// `if` and `unless`: the first arm whose condition holds. An `else` has none.
    Branch(Vec<(Option<Condition>, Vec<Part>)>),
    /// The first arm with a value that equals the subject. An `else` has no values.
    Case(Operand, Vec<(Vec<Operand>, Vec<Part>)>),
    For(Box<Loop>),
    Break,
    Continue,
}

#[derive(Debug)]
struct Loop {
    variable: String,
    /// The collection, or the start of a range.
    over: Operand,
    /// The end of a range.
    until: Option<Operand>,
    limit: Option<Operand>,
    offset: Option<Operand>,
    reversed: bool,
    body: Vec<Part>,
    otherwise: Vec<Part>,
}

/// A variable that a template reads without having set it, and its line, counted from 0.
pub type Input<'a> = (&'a str, u32);

pub struct SyntaxError {
    /// Counted from 0.
    pub line: u32,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RenderError {
    #[error("the result is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("it loops or copies too much")]
    TooMuchWork,
    #[error("it divides by zero, or a number grows too large")]
    Arithmetic,
}

impl Template {
    pub fn parse(text: &str) -> Result<(Self, Vec<Input<'_>>), SyntaxError> {
        parser::parse(text).map(|(parts, inputs)| (Self(parts), inputs))
    }

    /// A field that is absent renders as nothing.
    pub fn render(
        &self,
        output: &Output,
        body: &str,
        max_bytes: usize,
    ) -> Result<String, RenderError> {
        render::render(&self.0, output, body, max_bytes)
    }
}
