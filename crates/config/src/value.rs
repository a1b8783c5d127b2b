//! The kinds of value that a key can hold.
//!
//! An error says what was expected and never repeats the value, which could be a pasted key.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::Spanned;
use toml::de::DeValue;

use crate::ConfigError;
use crate::table::{Result, Source, Table};

/// Long enough to mean "never", and short enough to add to any clock.
const LONGEST: Duration = Duration::from_secs(10 * 366 * 24 * 60 * 60);

pub(crate) struct Value<'a> {
    pub source: &'a Source<'a>,
    pub path: String,
    pub offset: usize,
    pub raw: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    pub fn error(&self, problem: impl Display) -> ConfigError {
        self.source.error(self.offset, format!("`{}` {problem}", self.path))
    }

    pub fn expect<T>(&self, found: Option<T>, what: impl Display) -> Result<T> {
        found.ok_or_else(|| self.error(format!("must be {what}")))
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(self.raw.clone().into_deserializer()).ok()
    }

    pub fn as_str(&self) -> Option<&'a str> {
        self.raw.get_ref().as_str()
    }

    pub fn table(&self) -> Result<Table<'a>> {
        let entries = Some(self.expect(self.raw.get_ref().as_table(), "a table")?);
        Ok(Table { source: self.source, path: self.path.clone(), offset: self.offset, entries })
    }

    pub fn list<T>(&self, read: impl Fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        let items = self.expect(self.raw.get_ref().as_array(), "a list, such as [\"a\", \"b\"]")?;
        let items = items.iter().enumerate().map(|(index, raw)| Self {
            source: self.source,
            path: format!("{}[{index}]", self.path),
            offset: raw.span().start,
            raw,
        });
        items.map(|item| read(&item)).collect()
    }

    pub fn string(&self) -> Result<String> {
        Ok(self.expect(self.as_str(), "a string in quotes")?.to_owned())
    }

    /// Free text, which reads the same however the editor ends its lines.
    pub fn text(&self) -> Result<String> {
        Ok(self.string()?.replace("\r\n", "\n"))
    }

    pub fn boolean(&self) -> Result<bool> {
        self.expect(self.decode(), "true or false, without quotes")
    }

    pub fn integer<T>(&self, range: RangeInclusive<T>) -> Result<T>
    where
        T: DeserializeOwned + PartialOrd + Display,
    {
        let what = format!("a whole number from {} to {}", range.start(), range.end());
        self.expect(self.decode().filter(|number| range.contains(number)), what)
    }

    /// One of several words, in any letter case.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let word = self.as_str().unwrap_or_default();
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("{name:?}")).collect();
        self.expect(chosen.map(|(_, value)| *value), format!("one of {}", names.join(", ")))
    }

    pub fn duration_or_zero(&self) -> Result<Duration> {
        let duration = match self.as_str() {
            Some(text) => humantime::parse_duration(text).ok(),
            None => self.decode().map(Duration::from_secs),
        };
        let what = "a duration of at most ten years, such as \"30s\" or \"2h\", or whole seconds";
        self.expect(duration.filter(|duration| *duration <= LONGEST), what)
    }

    pub fn duration(&self) -> Result<Duration> {
        let duration = Some(self.duration_or_zero()?);
        self.expect(duration.filter(|duration| !duration.is_zero()), "longer than zero")
    }

    pub fn size(&self, most: ByteSize) -> Result<usize> {
        let bytes = match self.as_str() {
            Some(text) => text.trim().parse().ok().map(|size: ByteSize| size.as_u64()),
            None => self.decode(),
        };
        let bytes = bytes.filter(|bytes| (1..=most.as_u64()).contains(bytes));
        let what = format!("a size from 1 byte to {most}, such as \"32MiB\", or a number of bytes");
        self.expect(bytes.and_then(|bytes| bytes.try_into().ok()), what)
    }

    /// An absolute path. A relative one starts at the config file's folder, and `~` at home.
    pub fn path(&self) -> Result<PathBuf> {
        let path = self.expect(self.as_str().filter(|path| !path.is_empty()), "a path")?;
        let folder = self.source.file.parent().unwrap_or(self.source.file);
        let path = match (std::path::Path::new(path).strip_prefix("~"), dirs::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => PathBuf::from(path),
        };
        Ok(folder.join(path).components().collect())
    }

    /// A program and its arguments. A program without a slash is left for `PATH` to find.
    pub fn command(&self) -> Result<Vec<String>> {
        let first = self.raw.get_ref().as_array().and_then(|words| words.first());
        let first = first.filter(|word| word.get_ref().as_str() != Some(""));
        let what = "a list of a program and its arguments, such as [\"./review\", \"--strict\"]";
        let program = Self { raw: self.expect(first, what)?, path: self.path.clone(), ..*self };
        let mut words = self.list(Self::string)?;
        if words[0].contains('/') {
            let path = program.path()?.into_os_string().into_string().ok();
            words[0] = self.expect(path, "in a folder whose name is UTF-8")?;
        }
        Ok(words)
    }

    pub fn env_name(&self) -> Result<String> {
        let is_name = |name: &&str| {
            name.starts_with(|first: char| !first.is_ascii_digit())
                && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        };
        let what = "the name of an environment variable, such as \"MY_KEY\", and not its value";
        Ok(self.expect(self.as_str().filter(is_name), what)?.to_owned())
    }

    pub fn env_names(&self) -> Result<Vec<String>> {
        self.list(Self::env_name)
    }

    pub fn url(&self) -> Result<String> {
        self.check_url(self.as_str().unwrap_or_default())
    }

    /// One URL or more, in a list or joined by commas, and returned in the second form.
    pub fn urls(&self) -> Result<String> {
        let urls = match self.as_str() {
            Some(text) => text.split(',').map(|url| self.check_url(url)).collect::<Result<_>>()?,
            None => self.list(Self::url)?,
        };
        self.expect((!urls.is_empty()).then(|| urls.join(",")), "one URL or more")
    }

    fn check_url(&self, text: &str) -> Result<String> {
        let text = text.trim();
        let url = text.parse::<http::Uri>().ok().filter(|url| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.host().is_some_and(|host| !host.is_empty())
        });
        let url = self.expect(url, "a URL that starts with http:// or https://")?;
        if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err(self.error("must not hold a user name or password"));
        }
        Ok(text.to_owned())
    }
}
