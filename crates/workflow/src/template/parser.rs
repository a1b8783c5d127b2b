//! Parses a template's tags and blocks, and notes which variables it needs from outside.

use std::collections::HashSet;

use super::expression::{Operand, Words};
use super::{Input, Loop, Part, SyntaxError};
use crate::fault::quoted;

const MAX_DEPTH: usize = 32;

pub(super) fn parse(text: &str) -> Result<(Vec<Part>, Vec<Input<'_>>), SyntaxError> {
    let mut parser = Parser { rest: text, ..Parser::default() };
    match parser.block("", &[]) {
        Ok((parts, ..)) => Ok((parts, parser.inputs)),
        Err(message) => Err(SyntaxError { line: parser.tag_line, message }),
    }
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    line: u32,
    /// The line of the tag that is being read.
    tag_line: u32,
    depth: usize,
    /// Names given by `assign` and `capture`, and those already listed in `inputs`.
    defined: HashSet<&'a str>,
    loop_variables: Vec<&'a str>,
    inputs: Vec<Input<'a>>,
}

impl<'a> Parser<'a> {
    /// Reads up to one of the tags in `ends`, and returns that tag's name and its other words.
    fn block(
        &mut self,
        opener: &str,
        ends: &[&str],
    ) -> Result<(Vec<Part>, &'a str, Words<'a>), String> {
        if self.depth > MAX_DEPTH {
            return Err(format!("tags are nested more than {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let (mut parts, opener_line) = (Vec::new(), self.tag_line);
        loop {
            let text = self.text();
            parts.extend((!text.is_empty()).then(|| Part::Text(text.to_owned())));
            if self.rest.is_empty() {
                self.tag_line = opener_line;
                return if ends.is_empty() {
                    Ok((parts, "", Words::new("")))
                } else {
                    Err(unclosed(opener))
                };
            }
            let is_output = self.rest.starts_with("{{");
            let mut words = Words::new(self.tag_text(if is_output { "}}" } else { "%}" })?);
            if !is_output && words.take("#") {
                continue;
            }
            let name = if is_output { "echo" } else { words.name()? };
            if ends.contains(&name) {
                self.depth -= 1;
                return Ok((parts, name, words));
            }
            parts.extend(self.tag(name, words)?);
        }
    }

    fn tag(&mut self, name: &'a str, mut words: Words<'a>) -> Result<Option<Part>, String> {
        Ok(Some(match name {
            "echo" => Part::Print(self.finish(words, Words::expression)?),
            "assign" => {
                let variable = words.name()?;
                words.expect("=")?;
                let value = self.finish(words, Words::expression)?;
                self.defined.insert(variable);
                Part::Assign(variable.to_owned(), value)
            }
            "capture" => {
                let variable = self.finish(words, Words::name)?;
                let (body, ..) = self.block(name, &["endcapture"])?;
                self.defined.insert(variable);
                Part::Capture(variable.to_owned(), body)
            }
            "if" | "unless" => self.branch(name, words)?,
            "case" => self.case(words)?,
            "for" => self.for_loop(words)?,
            "break" | "continue" if !self.loop_variables.is_empty() => {
                words.end()?;
                if name == "break" { Part::Break } else { Part::Continue }
            }
            "raw" => Part::Text(self.verbatim(name)?.to_owned()),
            "comment" => return self.verbatim(name).map(|_| None),
            "include" | "render" | "layout" => {
                return Err("a template cannot read files; use `!include`".into());
            }
            _ => return Err(format!("unknown or misplaced tag {}", quoted(name))),
        }))
    }

    fn branch(&mut self, opener: &'a str, mut words: Words<'a>) -> Result<Part, String> {
        let (end, mut name, mut arms) = (format!("end{opener}"), opener, Vec::new());
        while name != end {
            let condition = self.finish(words, |words| {
                (name != "else").then(|| words.condition(name == "unless")).transpose()
            })?;
            let ends = [end.as_str(), "elsif", "else"];
            let body;
            (body, name, words) =
                self.block(opener, if condition.is_some() { &ends } else { &ends[..1] })?;
            arms.push((condition, body));
        }
        Ok(Part::Branch(arms))
    }

    fn case(&mut self, words: Words<'a>) -> Result<Part, String> {
        let subject = self.finish(words, Words::operand)?;
        let ends = ["endcase", "when", "else"];
        let (_, mut name, mut words) = self.block("case", &ends)?;
        let mut arms = Vec::new();
        while name != "endcase" {
            let values = self.finish(words, |words| {
                let mut values = Vec::new();
                while name == "when" && (values.is_empty() || words.take(",") || words.take("or")) {
                    values.push(words.operand()?);
                }
                Ok(values)
            })?;
            let body;
            (body, name, words) =
                self.block("case", if values.is_empty() { &ends[..1] } else { &ends })?;
            arms.push((values, body));
        }
        Ok(Part::Case(subject, arms))
    }

    fn for_loop(&mut self, mut words: Words<'a>) -> Result<Part, String> {
        let variable = words.name()?;
        let mut header = self.finish(words, |words| loop_header(variable, words))?;
        self.loop_variables.push(variable);
        let (body, end, _) = self.block("for", &["endfor", "else"])?;
        self.loop_variables.pop();
        header.body = body;
        if end == "else" {
            header.otherwise = self.block("for", &["endfor"])?.0;
        }
        Ok(Part::For(Box::new(header)))
    }

    /// Reads the rest of a tag with `read`, and notes the variables in it.
    fn finish<T>(
        &mut self,
        mut words: Words<'a>,
        read: impl FnOnce(&mut Words<'a>) -> Result<T, String>,
    ) -> Result<T, String> {
        let result = read(&mut words)?;
        words.end()?;
        for name in words.variables {
            let from_loop =
                self.loop_variables.iter().any(|variable| [*variable, "forloop"].contains(&name));
            if !from_loop && self.defined.insert(name) {
                self.inputs.push((name, self.tag_line));
            }
        }
        Ok(result)
    }

    fn advance(&mut self, length: usize) -> &'a str {
        let passed;
        (passed, self.rest) = self.rest.split_at(length);
        self.line += passed.matches('\n').count() as u32;
        passed
    }

    /// The text before the next tag.
    fn text(&mut self) -> &'a str {
        let next = self.rest.as_bytes().windows(2).position(|pair| matches!(pair, b"{{" | b"{%"));
        let text = self.advance(next.unwrap_or(self.rest.len()));
        if self.rest.as_bytes().get(2) == Some(&b'-') { text.trim_end() } else { text }
    }

    /// What stands between the next tag's delimiters.
    fn tag_text(&mut self, close: &str) -> Result<&'a str, String> {
        self.tag_line = self.line;
        let open = self.advance(2);
        let length = self.rest.find(close).ok_or_else(|| format!("`{open}` has no `{close}`"))?;
        let text = self.advance(length);
        self.advance(close.len());
        if text.ends_with('-') {
            self.advance(self.rest.len() - self.rest.trim_start().len());
        }
        let text = text.strip_prefix('-').unwrap_or(text);
        Ok(text.strip_suffix('-').unwrap_or(text))
    }

    /// The unparsed text up to the tag that ends `opener`.
    fn verbatim(&mut self, opener: &str) -> Result<&'a str, String> {
        let end = format!("end{opener}");
        let is_end = |(start, _): &(usize, &str)| {
            self.rest[start + 2..].trim_start_matches('-').trim_start().starts_with(&end)
        };
        let (start, _) =
            self.rest.match_indices("{%").find(is_end).ok_or_else(|| unclosed(opener))?;
        let text = self.advance(start);
        self.tag_text("%}")?;
        Ok(text)
    }
}

fn loop_header(variable: &str, words: &mut Words<'_>) -> Result<Loop, String> {
    words.expect("in")?;
    let is_range = words.take("(");
    let (over, mut until) = (words.operand()?, None);
    if is_range {
        words.expect("..")?;
        until = Some(words.operand()?);
        words.expect(")")?;
    }
    let (mut limit, mut offset, mut reversed) = (None, None, false);
    let setting = |words: &mut Words<'_>| -> Result<Option<Operand>, String> {
        words.expect(":").and_then(|()| words.operand()).map(Some)
    };
    while words.end().is_err() {
        words.take(",");
        match words.name()? {
            "limit" => limit = setting(words)?,
            "offset" => offset = setting(words)?,
            "reversed" => reversed = true,
            other => {
                return Err(format!(
                    "expected `limit`, `offset` or `reversed`, found {}",
                    quoted(other)
                ));
            }
        }
    }
    Ok(Loop {
        variable: variable.to_owned(),
        over,
        until,
        limit,
        offset,
        reversed,
        body: Vec::new(),
        otherwise: Vec::new(),
    })
}

fn unclosed(opener: &str) -> String {
    format!("`{{% {opener} %}}` has no `{{% end{opener} %}}`")
}
