//! Quotes, by which a message uses a text that is already stored instead of storing it again.

use std::borrow::Cow;

use memchr::memmem;

use crate::{ObjectId, Part, canonical};

canonical! {
    /// The first `length` bytes of one field of an object.
    pub struct Quote {
        /// `None` stands for the object that holds the quote.
        pub source: Option<ObjectId>,
        pub field: Field,
        pub length: u64,
    }
}

canonical! {
    #[derive(Default)]
    pub enum Field {
        /// A step's body, or the whole of a text object.
        #[default]
        Body = 0,
        /// A step's output, as JSON.
        Output = 1,
        /// The text under one key of a step's output.
        Value(String) = 2,
        /// The section that opens a step's prompt, which follows from the step's other fields.
        Progress = 3,
    }
}

pub trait Quotable {
    fn field(&self, field: &Field) -> Option<Cow<'_, str>>;
}

/// A shorter text costs less to store again than to link to.
const SHORTEST_QUOTE: usize = 48;

impl Quote {
    /// The part that stands for `text`, which must be the start of `field` in `source`.
    pub fn part(source: Option<ObjectId>, field: Field, text: &str) -> Part {
        if text.len() < SHORTEST_QUOTE {
            return Part::Text(text.to_owned());
        }
        Part::Quote(Self { source, field, length: text.len() as u64 })
    }

    /// The quoted text, or `None` if `source` does not have it.
    pub fn text(&self, source: &impl Quotable) -> Option<String> {
        let text = source.field(&self.field)?;
        text.get(..usize::try_from(self.length).ok()?).map(str::to_owned)
    }
}

/// Splits `text` into parts, with a quote wherever it repeats one of the `fields` of `source`.
pub fn link_quotes(text: &str, source: Option<ObjectId>, fields: &[(Field, &str)]) -> Vec<Part> {
    let Some(((field, needle), others)) = fields.split_first() else {
        return if text.is_empty() { Vec::new() } else { vec![Part::Text(text.to_owned())] };
    };
    let (mut parts, mut start) = (Vec::new(), 0);
    if (SHORTEST_QUOTE..=text.len()).contains(&needle.len()) {
        for found in memmem::find_iter(text.as_bytes(), needle) {
            parts.extend(link_quotes(&text[start..found], source, others));
            parts.push(Quote::part(source, field.clone(), needle));
            start = found + needle.len();
        }
    }
    parts.extend(link_quotes(&text[start..], source, others));
    parts
}
