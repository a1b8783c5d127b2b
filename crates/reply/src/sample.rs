//! Makes up valid outputs, so that a workflow can be rehearsed with no model.

mod pattern;

use serde_json::Value;

use crate::shape::Shape;
use crate::{Output, STATUS, SampleError, Schema};

/// Roughly the bytes that one sample may take, whatever sizes its schema demands.
const BUDGET: usize = 4 << 20;
const VALUE_COST: usize = 64;
/// For each field that is considered, even one that is then left out.
const NAME_COST: usize = 16;
/// From this depth on only what is required is filled in, which ends recursive schemas.
const OPTIONAL_DEPTH: usize = 4;
const MAX_DEPTH: usize = 32;

impl Schema {
    /// A validated output with `status`, whose free strings hold as much of `text` as fits.
    pub fn sample(&self, status: &str, text: &str) -> Result<Output, SampleError> {
        let variant = self.variant(status).ok_or_else(|| self.unknown_status(&status.into()))?;
        let attempt = |optional_depth: usize, suggested: bool| {
            let mut sampler = Sampler { text, optional_depth, suggested, budget: BUDGET };
            let mut output = Output::from_iter([(STATUS.into(), status.into())]);
            output.extend(
                sampler.object(&variant, 0, 0).into_iter().filter(|(name, _)| name != STATUS),
            );
            self.check(output)
        };
        // An optional field may be beyond us, and a schema's own `default` may break its rules.
        Ok(attempt(OPTIONAL_DEPTH, true)
            .or_else(|_| attempt(OPTIONAL_DEPTH, false))
            .or_else(|_| attempt(0, true))
            .or_else(|_| attempt(0, false))?)
    }
}

struct Sampler<'a> {
    text: &'a str,
    optional_depth: usize,
    /// Whether to take `examples` and `default`.
    suggested: bool,
    budget: usize,
}

impl Sampler<'_> {
    /// Values with different `nth` differ where the schema allows, for `uniqueItems`.
    fn value(&mut self, shape: &Shape<'_>, nth: usize, depth: usize) -> Value {
        self.budget = self.budget.saturating_sub(VALUE_COST);
        if self.budget == 0 || depth > MAX_DEPTH {
            return Value::Null;
        }
        let suggestions = shape.list("examples").iter().chain(shape.get("default"));
        let suggestion = suggestions.filter(|_| self.suggested).nth(nth);
        let choice = nth.checked_rem(shape.choices().len()).map(|index| &shape.choices()[index]);
        if let Some(value) = suggestion.or(choice) {
            self.budget = self.budget.saturating_sub(value.to_string().len());
            return value.clone();
        }
        let branches = || shape.branches().iter().map(|branch| shape.with(branch));
        let wants_null = depth >= OPTIONAL_DEPTH && shape.types().contains(&"null");
        let branch = branches().find(|branch| (branch.types() == ["null"]) == wants_null);
        let shape = branch.as_ref().unwrap_or(shape);
        let types = shape.types();
        match types.iter().find(|name| (**name == "null") == wants_null).or(types.first()).copied()
        {
            _ if !shape.choices().is_empty() => {
                shape.choices()[nth % shape.choices().len()].clone()
            }
            Some("object") => self.object(shape, nth, depth).into(),
            Some("array") => self.array(shape, nth, depth),
            Some("integer") => number(shape, nth, true),
            Some("number") => number(shape, nth, false),
            Some("boolean") => nth.is_multiple_of(2).into(),
            Some("null") => Value::Null,
            _ => self.string(shape, nth).into(),
        }
    }

    fn object(&mut self, shape: &Shape<'_>, nth: usize, depth: usize) -> Output {
        let mut names: Vec<String> = shape.fields().into_iter().map(str::to_owned).collect();
        self.budget = self.budget.saturating_sub(names.len() * NAME_COST);
        if depth >= self.optional_depth {
            let required = shape.required();
            names.retain(|name| required.contains(name.as_str()));
        }
        let least = shape.count("minProperties").unwrap_or(0).min(self.budget / VALUE_COST);
        names.extend((names.len()..least).map(|index| format!("key{index}")));
        let field = |name: String| {
            let value = self.value(&shape.property(&name), nth, depth + 1);
            (name, value)
        };
        names.into_iter().map(field).collect()
    }

    fn array(&mut self, shape: &Shape<'_>, nth: usize, depth: usize) -> Value {
        let wanted =
            if depth < OPTIONAL_DEPTH { shape.list("prefixItems").len().max(1) } else { 0 };
        let most = shape.count("maxItems").unwrap_or(usize::MAX).min(self.budget / VALUE_COST);
        let length = wanted.max(shape.count("minItems").unwrap_or(0)).min(most);
        (0..length).map(|index| self.value(&shape.item(index), nth + index, depth + 1)).collect()
    }

    fn string(&mut self, shape: &Shape<'_>, nth: usize) -> String {
        let least = shape.count("minLength").unwrap_or(0).min(self.budget);
        let most = shape.count("maxLength").unwrap_or(usize::MAX).min(self.budget);
        let keyword = |name: &str| shape.get(name).and_then(Value::as_str);
        let text = keyword("format")
            .and_then(|format| formatted(format, nth))
            .or_else(|| pattern::example(keyword("pattern")?, least, nth))
            .unwrap_or_else(|| {
                let suffix = if nth == 0 { String::new() } else { format!(" {}", nth + 1) };
                let suffix = &suffix[suffix.len().saturating_sub(most)..];
                let length = self.text.chars().count().max(least).min(most - suffix.len());
                self.text
                    .chars()
                    .chain(std::iter::repeat('.'))
                    .take(length)
                    .chain(suffix.chars())
                    .collect()
            });
        self.budget = self.budget.saturating_sub(text.len());
        text
    }
}

/// The `nth` number that fits, counting up from about 1 and then down.
fn number(shape: &Shape<'_>, nth: usize, whole: bool) -> Value {
    let limit = |keyword: &str| shape.get(keyword).and_then(Value::as_f64);
    let (above, below) = (limit("exclusiveMinimum"), limit("exclusiveMaximum"));
    let low = limit("minimum").into_iter().chain(above).fold(f64::MIN, f64::max);
    let high = limit("maximum").into_iter().chain(below).fold(f64::MAX, f64::min);
    let narrow = !whole && high - low < 8.0;
    let step =
        limit("multipleOf").unwrap_or(if narrow && high > low { (high - low) / 64.0 } else { 1.0 });
    let origin = (1.0_f64.max(low).min(high) / step).ceil();
    let reach = (nth + 1_000) as i64;
    let candidates =
        (0..reach).chain((-reach..0).rev()).map(|offset| (origin + offset as f64) * step);
    let mut fitting = candidates.filter(|&number| {
        (low..=high).contains(&number)
            && ![above, below].contains(&Some(number))
            && (!whole || number.fract() == 0.0)
    });
    // Trims the noise of multiplying, so that three times 0.1 is 0.3.
    let number = fitting.nth(nth.min(1_000)).unwrap_or(low);
    let number = format!("{number:.14e}").parse().unwrap_or(number);
    if number.fract() == 0.0 && number.abs() < 1e18 {
        (number as i64).into()
    } else {
        number.into()
    }
}

fn formatted(format: &str, nth: usize) -> Option<String> {
    let (year, number) = (2000 + nth, nth + 1);
    Some(match format {
        "date" => format!("{year}-01-01"),
        "date-time" => format!("{year}-01-01T12:00:00Z"),
        "time" => format!("12:{:02}:00Z", nth % 60),
        "duration" => format!("P{number}D"),
        "email" | "idn-email" => format!("user{number}@example.com"),
        "hostname" | "idn-hostname" => format!("host{number}.example.com"),
        "ipv4" => format!("192.0.2.{}", number % 256),
        "ipv6" => format!("2001:db8::{number:x}"),
        "uri" | "url" | "iri" | "uri-reference" | "iri-reference" | "uri-template" => {
            format!("https://example.com/{number}")
        }
        "uuid" => format!("00000000-0000-4000-8000-{number:012x}"),
        "json-pointer" => format!("/{number}"),
        "relative-json-pointer" | "regex" => number.to_string(),
        _ => return None,
    })
}
