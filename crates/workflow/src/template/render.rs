//! Runs a parsed template within a budget. Fields are borrowed, and only what is used is copied.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;

use serde_json::{Value, json};
use threadle_reply::{BODY, Output};

use super::expression::{Condition, Expression, Operand, Operator};
use super::value::{self, Budget, STEP};
use super::{Loop, Part, RenderError};

type Rendered<T> = Result<T, RenderError>;

pub(super) fn render(
    parts: &[Part],
    output: &Output,
    body: &str,
    max_bytes: usize,
) -> Rendered<String> {
    let body_value = OnceCell::new();
    let mut renderer = Renderer {
        output,
        body,
        body_value: &body_value,
        assigned: HashMap::new(),
        loops: Vec::new(),
        budget: Budget::for_result(max_bytes),
        max_bytes,
    };
    let mut text = String::new();
    renderer.run(parts, &mut text)?;
    Ok(text)
}

struct Renderer<'a> {
    output: &'a Output,
    body: &'a str,
    body_value: &'a OnceCell<Value>,
    assigned: HashMap<&'a str, Cow<'a, Value>>,
    /// The loops under way, innermost last.
    loops: Vec<Turn<'a>>,
    budget: Budget,
    max_bytes: usize,
}

struct Turn<'a> {
    variable: &'a str,
    item: Value,
    index: u64,
    length: u64,
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

impl<'a> Renderer<'a> {
    fn run(&mut self, parts: &'a [Part], out: &mut String) -> Rendered<Flow> {
        for part in parts {
            self.budget.spend(STEP)?;
            let flow = self.part(part, out)?;
            if flow != Flow::Next {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    fn part(&mut self, part: &'a Part, out: &mut String) -> Rendered<Flow> {
        match part {
            Part::Text(text) => self.write(text, out)?,
            Part::Print(expression) => {
                let value = self.evaluate(expression)?;
                self.budget.handle(&value)?;
                self.write(&value::text(&value), out)?;
            }
            Part::Assign(name, expression) => {
                let value = self.evaluate(expression)?;
                self.assign(name, value)?;
            }
            Part::Capture(name, body) => {
                let mut text = String::new();
                let flow = self.run(body, &mut text)?;
                self.assign(name, Cow::Owned(text.into()))?;
                return Ok(flow);
            }
            Part::Branch(arms) => {
                for (condition, body) in arms {
                    if condition.as_ref().map_or(Ok(true), |condition| self.holds(condition))? {
                        return self.run(body, out);
                    }
                }
            }
            Part::Case(subject, arms) => {
                for (values, body) in arms {
                    let mut matches = values.is_empty();
                    for value in values {
                        matches = matches || self.compare(subject, Operator::Equal, value)?;
                    }
                    if matches {
                        return self.run(body, out);
                    }
                }
            }
            Part::For(header) => return self.repeat(header, out),
            Part::Break => return Ok(Flow::Break),
            Part::Continue => return Ok(Flow::Continue),
        }
        Ok(Flow::Next)
    }

    fn write(&mut self, text: &str, out: &mut String) -> Rendered<()> {
        if out.len() + text.len() > self.max_bytes {
            return Err(RenderError::TooLarge(self.max_bytes));
        }
        self.budget.spend(text.len())?;
        out.push_str(text);
        Ok(())
    }

    fn assign(&mut self, name: &'a str, value: Cow<'a, Value>) -> Rendered<()> {
        self.budget.spend(name.len())?;
        self.assigned.insert(name, value);
        Ok(())
    }

    fn repeat(&mut self, header: &'a Loop, out: &mut String) -> Rendered<Flow> {
        let mut over = self.operand(&header.over)?;
        if let Value::Object(fields) = &*over {
            over = Cow::Owned(fields.iter().map(|(name, value)| json!([name, value])).collect());
        }
        let mut setting = |operand: &'a Option<Operand>| {
            operand
                .as_ref()
                .map(|operand| self.operand(operand).map(|value| value::integer(&value)))
                .transpose()
        };
        let (until, offset, limit) =
            (setting(&header.until)?, setting(&header.offset)?, setting(&header.limit)?);
        let start = value::integer(&over);
        let count = until.map_or(value::items(&over).len() as i64, |until| {
            until.saturating_sub(start).saturating_add(1)
        });
        let offset = offset.unwrap_or(0).max(0);
        let length = count.saturating_sub(offset).min(limit.unwrap_or(i64::MAX));
        if length <= 0 {
            return self.run(&header.otherwise, out);
        }
        for index in 0..length {
            self.budget.spend(STEP)?;
            let position = offset + if header.reversed { length - 1 - index } else { index };
            let item = match until {
                Some(_) => (start + position).into(),
                None => value::items(&over)[position as usize].clone(),
            };
            self.loops.push(Turn {
                variable: &header.variable,
                item,
                index: index as u64,
                length: length as u64,
            });
            let flow = self.run(&header.body, out)?;
            self.loops.pop();
            if flow == Flow::Break {
                break;
            }
        }
        Ok(Flow::Next)
    }

    fn holds(&mut self, condition: &'a Condition) -> Rendered<bool> {
        let mut outcome = false;
        for test in &condition.tests {
            outcome = match &test.comparison {
                Some((operator, right)) => self.compare(&test.left, *operator, right)?,
                None => value::is_truthy(&*self.look_up(&test.left)?),
            };
            if outcome == test.decisive {
                break;
            }
        }
        Ok(outcome != condition.negated)
    }

    fn compare(
        &mut self,
        left: &'a Operand,
        operator: Operator,
        right: &'a Operand,
    ) -> Rendered<bool> {
        let (a, b) = (self.operand(left)?, self.operand(right)?);
        let equal = || match (left, right) {
            (Operand::Empty, _) | (_, Operand::Empty) => value::is_empty(&a) && value::is_empty(&b),
            (Operand::Blank, _) | (_, Operand::Blank) => value::is_blank(&a) && value::is_blank(&b),
            _ => value::equal(&a, &b),
        };
        let order = value::compare(&a, &b);
        Ok(match operator {
            Operator::Equal => equal(),
            Operator::NotEqual => !equal(),
            Operator::AtMost => order.is_some_and(|order| order.is_le()),
            Operator::AtLeast => order.is_some_and(|order| order.is_ge()),
            Operator::Less => order.is_some_and(|order| order.is_lt()),
            Operator::Greater => order.is_some_and(|order| order.is_gt()),
            Operator::Contains => match &*a {
                Value::String(text) => !b.is_null() && text.contains(&*value::text(&b)),
                Value::Object(fields) => fields.contains_key(&*value::text(&b)),
                list => value::items(list).iter().any(|item| value::equal(item, &b)),
            },
        })
    }

    fn evaluate(&mut self, expression: &'a Expression) -> Rendered<Cow<'a, Value>> {
        let mut value = self.look_up(&expression.operand)?;
        for (filter, arguments) in &expression.filters {
            let arguments = arguments
                .iter()
                .map(|argument| self.operand(argument))
                .collect::<Rendered<Vec<_>>>()?;
            value = Cow::Owned(filter.apply(&value, &arguments, &mut self.budget)?);
        }
        Ok(value)
    }

    /// An operand's value, with the cost of reading all of it paid.
    fn operand(&mut self, operand: &'a Operand) -> Rendered<Cow<'a, Value>> {
        let value = self.look_up(operand)?;
        self.budget.handle(&value)?;
        Ok(value)
    }

    fn look_up(&mut self, operand: &'a Operand) -> Rendered<Cow<'a, Value>> {
        self.budget.spend(STEP)?;
        let (name, steps) = match operand {
            Operand::Literal(value) => return Ok(Cow::Borrowed(value)),
            Operand::Empty | Operand::Blank => return Ok(Cow::Owned("".into())),
            Operand::Path(name, steps) => (name.as_str(), steps),
        };
        self.budget.spend(name.len())?;
        let steps = steps.iter().map(|step| self.operand(step)).collect::<Rendered<Vec<_>>>()?;
        let forloop = self.loops.last().filter(|_| name == "forloop").map(Turn::forloop);
        let item =
            self.loops.iter().rev().find(|turn| turn.variable == name).map(|turn| &turn.item);
        let outer = match (item.or(forloop.as_ref()), self.assigned.get(name)) {
            // What the template itself holds may change under a borrow, so that is copied.
            (Some(local), _) | (None, Some(Cow::Owned(local))) => {
                let value = walk(local, &steps, &mut self.budget)?;
                self.budget.handle(&value)?;
                return Ok(Cow::Owned(value.into_owned()));
            }
            (None, Some(Cow::Borrowed(value))) => *value,
            (None, None) if name == BODY => self.body_value.get_or_init(|| self.body.into()),
            (None, None) => self.output.get(name).unwrap_or(&Value::Null),
        };
        walk(outer, &steps, &mut self.budget)
    }
}

impl Turn<'_> {
    fn forloop(&self) -> Value {
        let (index, left) = (self.index, self.length - self.index);
        json!({
            "index": index + 1, "index0": index, "rindex": left, "rindex0": left - 1,
            "first": index == 0, "last": left == 1, "length": self.length,
        })
    }
}

/// Follows keys and indexes. What is not there is null.
fn walk<'v>(
    mut value: &'v Value,
    steps: &[Cow<'_, Value>],
    budget: &mut Budget,
) -> Rendered<Cow<'v, Value>> {
    for step in steps {
        let key = value::text(step);
        let next = match (value, &*key) {
            (Value::Object(fields), key) if fields.contains_key(key) => fields.get(key),
            // A reply with no fields is held as its text alone.
            (Value::String(_), BODY) => Some(value),
            (_, "size") => {
                budget.spend(value.as_str().map_or(0, str::len))?;
                return Ok(Cow::Owned(value::size(value).into()));
            }
            (Value::Array(items), "first") => items.first(),
            (Value::Array(items), "last") => items.last(),
            (Value::Array(items), key) => key.parse::<isize>().ok().and_then(|index| match index {
                0.. => items.get(index as usize),
                _ => items.get(items.len().checked_add_signed(index)?),
            }),
            _ => None,
        };
        value = next.unwrap_or(&Value::Null);
    }
    Ok(Cow::Borrowed(value))
}
