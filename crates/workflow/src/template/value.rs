//! What JSON values mean to a template, and what handling them costs.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde_json::{Number, Value};

use super::RenderError;

/// What one step of a template, or one value apart from its text, counts in bytes.
pub(super) const STEP: usize = 64;

/// The work that one rendering may still do, in bytes handled.
pub(super) struct Budget(usize);

impl Budget {
    /// Enough to pass the largest result through several filters.
    pub fn for_result(max_bytes: usize) -> Self {
        Self(max_bytes.clamp(8 << 20, 128 << 20) * 8)
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), RenderError> {
        self.0 = self.0.checked_sub(bytes).ok_or(RenderError::TooMuchWork)?;
        Ok(())
    }

    /// Pays for reading or copying all of `value`.
    pub fn handle(&mut self, value: &Value) -> Result<(), RenderError> {
        self.spend(STEP)?;
        match value {
            Value::String(text) => self.spend(text.len()),
            Value::Array(items) => items.iter().try_for_each(|item| self.handle(item)),
            Value::Object(fields) => fields.iter().try_for_each(|(name, value)| {
                self.spend(name.len())?;
                self.handle(value)
            }),
            Value::Null | Value::Bool(_) | Value::Number(_) => Ok(()),
        }
    }
}

/// How a value prints: a list of scalars with commas, anything more nested as JSON.
pub(super) fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        Value::Array(items) if !items.iter().any(|item| item.is_array() || item.is_object()) => {
            items.iter().map(text).collect::<Vec<_>>().join(", ").into()
        }
        _ => value.to_string().into(),
    }
}

/// A value taken as a list: nothing for null, and one item for a lone value.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        _ => std::slice::from_ref(value),
    }
}

pub(super) fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.chars().count(),
        Value::Array(items) => items.len(),
        Value::Object(fields) => fields.len(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    }
}

pub(super) fn is_truthy(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Bool(false))
}

/// An absent field is empty too, as it is when printed.
pub(super) fn is_empty(value: &Value) -> bool {
    !value.is_boolean() && !value.is_number() && size(value) == 0
}

pub(super) fn is_blank(value: &Value) -> bool {
    !is_truthy(value)
        || is_empty(value)
        || value.as_str().is_some_and(|text| text.trim().is_empty())
}

pub(super) fn parse_number(text: &str) -> Option<Number> {
    text.parse::<i64>().map(Number::from).ok().or_else(|| text.parse().ok())
}

/// Anything that is no number, nor text that spells one, is 0.
pub(super) fn number(value: &Value) -> Number {
    value.as_number().cloned().or_else(|| parse_number(value.as_str()?.trim())).unwrap_or(0.into())
}

pub(super) fn float(value: &Value) -> f64 {
    number(value).as_f64().unwrap_or_default()
}

pub(super) fn integer(value: &Value) -> i64 {
    number(value).as_i64().unwrap_or_else(|| float(value) as i64)
}

/// Only numbers with numbers, and text with text, have an order.
pub(super) fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) => match (a.as_i128(), b.as_i128()) {
            (Some(a), Some(b)) => Some(a.cmp(&b)),
            _ => float(left).partial_cmp(&float(right)),
        },
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        _ => None,
    }
}

pub(super) fn equal(left: &Value, right: &Value) -> bool {
    compare(left, right).map_or_else(|| left == right, Ordering::is_eq)
}
