//! Walks the TOML document, so that every fault is reported with its file, line and key.

use std::fmt::Display;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use crate::ConfigError;
use crate::error::nearest;
use crate::value::Value;

pub(crate) type Result<T> = std::result::Result<T, ConfigError>;

type Entry<'a> = (&'a Spanned<DeString<'a>>, &'a Spanned<DeValue<'a>>);

pub(crate) struct Source<'a> {
    pub text: &'a str,
    pub file: &'a Path,
}

impl<'a> Source<'a> {
    pub fn parse(&self) -> Result<DeTable<'a>> {
        // The parser's full report quotes the line, which could hold a pasted key.
        DeTable::parse(self.text).map(Spanned::into_inner).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let cause = match self.text.lines().nth(self.line(offset) - 1) {
                Some(line) if line.contains('\u{a0}') => "; the line has a no-break space",
                _ => "",
            };
            self.error(offset, format!("this is not valid TOML: {}{cause}", error.message()))
        })
    }

    pub fn error(&self, offset: usize, message: String) -> ConfigError {
        ConfigError::Invalid { file: self.file.to_owned(), line: self.line(offset), message }
    }

    fn line(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
    }
}

/// A table of the document. One that the file leaves out reads as empty.
pub(crate) struct Table<'a> {
    pub source: &'a Source<'a>,
    /// The dotted path of keys that leads here; empty for the root.
    pub path: String,
    pub offset: usize,
    pub entries: Option<&'a DeTable<'a>>,
}

impl<'a> Table<'a> {
    pub fn root(source: &'a Source<'a>, document: &'a DeTable<'a>) -> Self {
        Self { source, path: String::new(), offset: 0, entries: Some(document) }
    }

    /// Refuses any key that is not one of `known`.
    pub fn only(self, known: &[&str]) -> Result<Self> {
        let unknown = self.values().filter(|(key, _)| !known.contains(key));
        let Some((key, value)) = unknown.min_by_key(|(_, value)| value.offset) else {
            return Ok(self);
        };
        let (nearest, _) = nearest(key, known.iter().copied()).unwrap_or_default();
        let message = format!(
            "unknown key `{}`; the nearest known key is `{nearest}` (allowed here: {})",
            value.path,
            known.join(", ")
        );
        Err(self.source.error(value.offset, message))
    }

    pub fn values(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> {
        self.entries.into_iter().flatten().map(|entry| self.entry(entry))
    }

    fn entry(&self, (key, raw): Entry<'a>) -> (&'a str, Value<'a>) {
        let name: &str = key.get_ref();
        let (path, offset) = (self.path_of(name), key.span().start);
        (name, Value { source: self.source, path, offset, raw })
    }

    /// Reads an optional key with `read`.
    pub fn get<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Value<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        let found = self.entries.and_then(|entries| entries.get_key_value(key));
        found.map(|entry| read(&self.entry(entry).1)).transpose()
    }

    pub fn require<T>(&self, key: &str, read: impl FnOnce(&Value<'a>) -> Result<T>) -> Result<T> {
        self.get(key, read)?.ok_or_else(|| self.missing(key))
    }

    pub fn table(&self, key: &str) -> Result<Self> {
        let absent = || Self { path: self.path_of(key), entries: None, ..*self };
        Ok(self.get(key, Value::table)?.unwrap_or_else(absent))
    }

    pub fn missing(&self, key: &str) -> ConfigError {
        self.error(format!("needs the key `{key}`"))
    }

    pub fn error(&self, problem: impl Display) -> ConfigError {
        self.source.error(self.offset, format!("`{}` {problem}", self.path))
    }

    fn path_of(&self, key: &str) -> String {
        let dot = if self.path.is_empty() { "" } else { "." };
        format!("{}{dot}{}", self.path, key.escape_debug())
    }
}
