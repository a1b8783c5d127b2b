//! Liquid's filters. They take any value, so an absent or oddly typed field never stops a thread.
//!
//! The input and the arguments are paid for up front. A filter whose result can be many times
//! their size pays for that before it builds it.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};

use serde_json::Value;

use super::RenderError;
use super::value::{self, Budget, STEP, float, integer, items, number, text};
use crate::fault::quoted;

type Filtered = Result<Value, RenderError>;

#[derive(Debug)]
pub(super) struct Filter(fn(&mut Call<'_>) -> Filtered);

struct Call<'a> {
    input: &'a Value,
    arguments: &'a [Cow<'a, Value>],
    budget: &'a mut Budget,
}

impl Filter {
    pub fn named(name: &str, argument_count: usize) -> Result<Self, String> {
        let (counts, apply): (RangeInclusive<usize>, fn(&mut Call<'_>) -> Filtered) = match name {
            "default" => (1..=1, |call| {
                Ok(if value::is_truthy(call.input) && !value::is_empty(call.input) {
                    call.input
                } else {
                    call.argument(0)
                }
                .clone())
            }),
            "json" => (0..=0, |call| Ok(call.input.to_string().into())),
            "size" => (0..=0, |call| Ok(value::size(call.input).into())),
            "slice" => (1..=2, |call| Ok(slice(call))),

            "append" => (1..=1, |call| Ok([call.text(), call.text_at(0)].concat().into())),
            "prepend" => (1..=1, |call| Ok([call.text_at(0), call.text()].concat().into())),
            "upcase" => (0..=0, |call| Ok(call.text().to_uppercase().into())),
            "downcase" => (0..=0, |call| Ok(call.text().to_lowercase().into())),
            "capitalize" => (0..=0, |call| Ok(capitalize(&call.text()).into())),
            "strip" => (0..=0, |call| Ok(call.text().trim().into())),
            "lstrip" => (0..=0, |call| Ok(call.text().trim_start().into())),
            "rstrip" => (0..=0, |call| Ok(call.text().trim_end().into())),
            "strip_newlines" => (0..=0, |call| Ok(call.text().replace(['\r', '\n'], "").into())),
            "newline_to_br" => (0..=0, |call| Ok(call.text().replace('\n', "<br />\n").into())),
            "escape" => (0..=0, |call| Ok(escape(&call.text()).into())),
            "replace" => (1..=2, |call| replace(call, usize::MAX)),
            "replace_first" => (1..=2, |call| replace(call, 1)),
            "remove" => (1..=1, |call| replace(call, usize::MAX)),
            "remove_first" => (1..=1, |call| replace(call, 1)),
            "truncate" => (0..=2, |call| Ok(truncate(call).into())),
            "truncatewords" => (0..=2, |call| Ok(truncate_words(call).into())),
            "split" => (1..=1, split),

            "join" => (0..=1, join),
            "first" => (0..=0, |call| Ok(call.items().next().cloned().into())),
            "last" => (0..=0, |call| Ok(call.items().next_back().cloned().into())),
            "reverse" => (0..=0, |call| Ok(call.items().rev().cloned().collect())),
            "compact" => {
                (0..=0, |call| Ok(call.items().filter(|item| !item.is_null()).cloned().collect()))
            }
            "concat" => {
                (1..=1, |call| Ok(call.items().chain(items(call.argument(0))).cloned().collect()))
            }
            "map" => (1..=1, |call| Ok(call.keyed()?.map(|(key, _)| key.clone()).collect())),
            "where" => (1..=2, select),
            "sort" => (0..=1, |call| sort(call, |key| key.clone())),
            "sort_natural" => (0..=1, |call| sort(call, |key| text(key).to_lowercase().into())),
            "uniq" => (0..=0, |call| {
                let mut seen = HashSet::new();
                Ok(call.items().filter(|item| seen.insert(item.to_string())).cloned().collect())
            }),

            "plus" => (1..=1, |call| call.arithmetic(i64::checked_add, |a, b| a + b)),
            "minus" => (1..=1, |call| call.arithmetic(i64::checked_sub, |a, b| a - b)),
            "times" => (1..=1, |call| call.arithmetic(i64::checked_mul, |a, b| a * b)),
            "divided_by" => (1..=1, |call| from_float(float(call.input) / float(call.argument(0)))),
            "modulo" => (1..=1, |call| call.arithmetic(i64::checked_rem, |a, b| a % b)),
            "at_least" => (1..=1, |call| call.arithmetic(|a, b| Some(a.max(b)), f64::max)),
            "at_most" => (1..=1, |call| call.arithmetic(|a, b| Some(a.min(b)), f64::min)),
            "abs" => (0..=0, |call| call.arithmetic(|a, _| a.checked_abs(), |a, _| a.abs())),
            "ceil" => (0..=0, |call| call.arithmetic(|a, _| Some(a), |a, _| a.ceil())),
            "floor" => (0..=0, |call| call.arithmetic(|a, _| Some(a), |a, _| a.floor())),
            "round" => (0..=1, |call| {
                call.arithmetic(
                    |a, _| Some(a),
                    |a, places| (a * 10_f64.powf(places)).round() / 10_f64.powf(places),
                )
            }),
            _ => return Err(format!("unknown filter {}", quoted(name))),
        };
        match (*counts.start(), *counts.end()) {
            _ if counts.contains(&argument_count) => Ok(Self(apply)),
            (least, most) if least == most => {
                Err(format!("the filter `{name}` takes {most} argument(s)"))
            }
            (least, most) => Err(format!("the filter `{name}` takes {least} to {most} arguments")),
        }
    }

    pub fn apply(
        &self,
        input: &Value,
        arguments: &[Cow<'_, Value>],
        budget: &mut Budget,
    ) -> Filtered {
        budget.handle(input)?;
        self.0(&mut Call { input, arguments, budget })
    }
}

impl<'a> Call<'a> {
    fn argument(&self, index: usize) -> &'a Value {
        self.arguments.get(index).map_or(&Value::Null, |argument| argument)
    }

    fn text(&self) -> Cow<'a, str> {
        text(self.input)
    }

    fn text_at(&self, index: usize) -> Cow<'a, str> {
        text(self.argument(index))
    }

    fn text_or(&self, index: usize, default: &'static str) -> Cow<'a, str> {
        self.arguments.get(index).map_or(default.into(), |argument| text(argument))
    }

    fn count_or(&self, index: usize, default: usize) -> usize {
        self.arguments.get(index).map_or(default, |argument| integer(argument).max(0) as usize)
    }

    fn items(&self) -> std::slice::Iter<'a, Value> {
        items(self.input).iter()
    }

    /// Each item with its property that the first argument names, or with itself if there is none.
    fn keyed(
        &mut self,
    ) -> Result<impl Iterator<Item = (&'a Value, &'a Value)> + use<'a>, RenderError> {
        let name = self.arguments.first().map(|name| text(name));
        self.budget.spend(self.items().len().saturating_mul(self.text_at(0).len()))?;
        Ok(self.items().map(move |item| (name.as_deref().map_or(item, |name| &item[name]), item)))
    }

    /// Whole numbers stay exact.
    fn arithmetic(
        &self,
        whole: fn(i64, i64) -> Option<i64>,
        real: fn(f64, f64) -> f64,
    ) -> Filtered {
        match (number(self.input).as_i64(), number(self.argument(0)).as_i64()) {
            (Some(a), Some(b)) => whole(a, b).map(Value::from).ok_or(RenderError::Arithmetic),
            _ => from_float(real(float(self.input), float(self.argument(0)))),
        }
    }
}

fn from_float(number: f64) -> Filtered {
    match number {
        _ if !number.is_finite() => Err(RenderError::Arithmetic),
        _ if number.fract() == 0.0 && number.abs() < 1e18 => Ok((number as i64).into()),
        _ => Ok(number.into()),
    }
}

fn capitalize(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().map_or_else(String::new, |first| {
        first.to_uppercase().to_string() + &chars.as_str().to_lowercase()
    })
}

fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.into_iter().fold(text.to_owned(), |text, (c, entity)| text.replace(c, entity))
}

fn replace(call: &mut Call<'_>, most: usize) -> Filtered {
    let (text, old, new) = (call.text(), call.text_at(0), call.text_at(1));
    call.budget.spend(text.matches(&*old).take(most).count().saturating_mul(new.len()))?;
    Ok(text.replacen(&*old, &new, most).into())
}

fn truncate(call: &Call<'_>) -> String {
    let (text, length, ellipsis) = (call.text(), call.count_or(0, 50), call.text_or(1, "..."));
    if text.chars().nth(length).is_none() {
        return text.into_owned();
    }
    text.chars()
        .take(length.saturating_sub(ellipsis.chars().count()))
        .chain(ellipsis.chars())
        .collect()
}

fn truncate_words(call: &Call<'_>) -> String {
    let (text, count) = (call.text(), call.count_or(0, 15).max(1));
    if text.split_whitespace().nth(count).is_none() {
        return text.into_owned();
    }
    let spaced = text.split_whitespace().take(count).flat_map(|word| [" ", word]).skip(1);
    spaced.chain([&*call.text_or(1, "...")]).collect()
}

fn slice(call: &Call<'_>) -> Value {
    let range = |size: usize| -> Range<usize> {
        let offset = integer(call.argument(0));
        let start =
            (if offset < 0 { offset + size as i64 } else { offset }).clamp(0, size as i64) as usize;
        start..start.saturating_add(call.count_or(1, 1)).min(size)
    };
    if let Value::Array(items) = call.input {
        return items[range(items.len())].into();
    }
    let text = call.text();
    let range = range(text.chars().count());
    text.chars().skip(range.start).take(range.len()).collect::<String>().into()
}

fn split(call: &mut Call<'_>) -> Filtered {
    let (text, separator) = (call.text(), call.text_at(0));
    call.budget.spend(text.matches(&*separator).count().saturating_mul(STEP))?;
    let mut parts: Vec<_> =
        text.split(&*separator).skip(usize::from(separator.is_empty())).collect();
    while parts.pop_if(|part| part.is_empty()).is_some() {}
    Ok(parts.into())
}

fn join(call: &mut Call<'_>) -> Filtered {
    let separator = call.text_or(0, " ");
    call.budget.spend(call.items().len().saturating_mul(separator.len()))?;
    Ok(call.items().map(text).collect::<Vec<_>>().join(&separator).into())
}

fn select(call: &mut Call<'_>) -> Filtered {
    let wanted = call.arguments.get(1);
    let keeps =
        |key: &Value| wanted.map_or(value::is_truthy(key), |wanted| value::equal(key, wanted));
    Ok(call.keyed()?.filter(|(key, _)| keeps(key)).map(|(_, item)| item.clone()).collect())
}

/// Numbers come first, then text, then the rest in its old order.
fn sort(call: &mut Call<'_>, prepare: fn(&Value) -> Value) -> Filtered {
    let mut keyed: Vec<_> = call.keyed()?.map(|(key, item)| (prepare(key), item)).collect();
    keyed.sort_by(|(a, _), (b, _)| match (a.as_f64(), b.as_f64()) {
        (Some(a), Some(b)) => a.total_cmp(&b),
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (None, None) => (!a.is_string(), a.as_str()).cmp(&(!b.is_string(), b.as_str())),
    });
    Ok(keyed.into_iter().map(|(_, item)| item.clone()).collect())
}
