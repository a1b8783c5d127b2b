//! Finds the stretches of a reply that may be frontmatter, and the body that follows one.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::de::IgnoredAny;

use super::is_status_key;
use crate::{ReplyError, STATUS};

/// Finding a block's end may read the rest of the text, so only this many are tried.
const MAX_BLOCKS: usize = 24;
const MAX_KEY_BYTES: usize = 200;

pub(super) struct Block<'a> {
    pub yaml: &'a str,
    /// Where it starts, counting its `---` or its code fence.
    pub start: usize,
    end: usize,
    /// The marker of the code fence that it is in.
    pub fence: Option<&'a str>,
    /// Whether `---`, a fence or braces set it apart from prose.
    pub delimited: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Search {
    /// Anything that could be the reply's frontmatter.
    Answer,
    /// Blocks that name a status, in the text after the frontmatter.
    Rival,
    /// The same, outside code fences only.
    UnfencedRival,
}

pub(super) struct Blocks<'a> {
    text: &'a str,
    known: &'a HashSet<String>,
    search: Search,
    position: usize,
    /// The open fence's start and marker.
    fence: Option<(usize, &'a str)>,
    tried: usize,
}

impl<'a> Blocks<'a> {
    pub fn new(text: &'a str, known: &'a HashSet<String>, search: Search) -> Self {
        let pointless = search != Search::Answer && !text.contains("status");
        Self {
            text,
            known,
            search,
            position: if pointless { text.len() } else { 0 },
            fence: None,
            tried: 0,
        }
    }

    pub fn next(&mut self) -> Result<Option<Block<'a>>, ReplyError> {
        while let Some((start, line)) = lines(self.text, self.position).next() {
            self.position = start + line.len();
            match self.fence {
                Some((_, marker)) if closes(line, marker) => self.fence = None,
                None if fence_marker(line).is_some() => {
                    self.fence = fence_marker(line).map(|marker| (start, marker))
                }
                Some(_) if self.search == Search::UnfencedRival => {}
                _ => {
                    let Some(content) = self.content_start(start, line) else { continue };
                    self.tried += 1;
                    if self.tried > MAX_BLOCKS {
                        let unread_status = self.text[start..].contains(STATUS);
                        return if unread_status { Err(ReplyError::Conflicting) } else { Ok(None) };
                    }
                    if let Some(block) = self.block(start, content)? {
                        return Ok(Some(block));
                    }
                }
            }
        }
        Ok(None)
    }

    /// Where the fields begin, if `line` opens a block.
    fn content_start(&self, start: usize, line: &str) -> Option<usize> {
        // Elsewhere, indented text is Markdown's other way to quote code.
        if start > 0 && self.fence.is_none() && indent(line) > 0 {
            return None;
        }
        let is_object = |line: &str| line.trim_start().starts_with('{');
        if is_dashes(line) {
            let mut rest = lines(self.text, self.position).map(|(_, line)| line.trim());
            let first = rest.find(|line| !line.is_empty() && !line.starts_with('#'))?;
            return (key(first).is_some() || is_object(first)).then_some(self.position);
        }
        let opens = key(line.trim_start()).is_some_and(|name| match self.search {
            Search::Answer => start == 0 || self.is_known(name),
            Search::Rival | Search::UnfencedRival => name == STATUS,
        });
        (opens || is_object(line)).then_some(start)
    }

    fn is_known(&self, name: &str) -> bool {
        is_status_key(name) || self.known.contains(name)
    }

    fn block(&mut self, start: usize, content: usize) -> Result<Option<Block<'a>>, ReplyError> {
        let rest = &self.text[content..];
        let (yaml_end, end) = if content == start && rest.trim_start().starts_with('{') {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
            match values.next() {
                Some(Err(error)) if self.search == Search::Answer && opens_with_status(rest) => {
                    let message = format!("it is not valid JSON: {error}");
                    return Err(ReplyError::Syntax { line: error.line() as u32, message });
                }
                Some(Ok(_)) => (content + values.byte_offset(), content + values.byte_offset()),
                _ => return Ok(None),
            }
        } else {
            self.yaml_extent(content)
        };
        // A closing `---` is read again, since it may be what opens the real frontmatter.
        self.position = self.position.max(yaml_end);
        let yaml = &self.text[content..yaml_end];
        Ok(Some(Block {
            yaml,
            start: self.fence.map_or(start, |(start, _)| start),
            end,
            fence: self.fence.map(|(_, marker)| marker),
            delimited: content > start
                || end > yaml_end
                || self.fence.is_some()
                || yaml.starts_with('{'),
        }))
    }

    /// Where the YAML ends and where the text after it begins.
    ///
    /// With the closing `---` forgotten, the fields end at the first paragraph or heading that is
    /// no field. A later `---` with a blank line above it is then a rule in the body.
    fn yaml_extent(&self, content: usize) -> (usize, usize) {
        let margin = indent(skip_blank_lines(&self.text[content..]));
        let (mut cut, mut saw_prose) = (None, false);
        let (mut after_blank, mut in_list) = (false, false);
        for (start, line) in lines(self.text, content) {
            let words = line.trim();
            if !words.is_empty() && indent(line) <= margin {
                if is_dashes(line) || words == "..." && cut.is_none() {
                    return match cut {
                        Some(cut) if after_blank => (cut, cut),
                        _ => (start, start + line.len()),
                    };
                }
                if fence_marker(line).is_some() && (self.fence.is_some() || cut.is_some()) {
                    return (cut.unwrap_or(start), cut.unwrap_or(start));
                }
                let (name, is_item) = (key(words), words.starts_with("- "));
                if !saw_prose && name.is_some_and(|name| self.is_known(name)) {
                    cut = None;
                } else if start > content
                    && (words.starts_with('#') || after_blank && !(is_item && in_list))
                {
                    cut = cut.or(Some(start));
                }
                saw_prose |= cut.is_some() && name.is_none() && !is_item && !words.starts_with('#');
                in_list = is_item || words.ends_with(':');
            }
            after_blank = words.is_empty();
        }
        let end = cut.unwrap_or(self.text.len());
        (end, end)
    }
}

impl<'a> Block<'a> {
    /// The text after the block, without the end of the code fence that the block is in.
    pub fn body(&self, text: &'a str) -> Cow<'a, str> {
        let after = skip_blank_lines(&text[self.end..]);
        let Some(marker) = self.fence else { return after.into() };
        // Fences inside a fenced reply come in pairs, which leaves the outer one's end unpaired.
        let fences = || {
            lines(after, 0)
                .filter(|(_, line)| fence_marker(line).is_some_and(|m| m.starts_with(marker)))
        };
        let closer = match fences().next() {
            Some((0, line)) if closes(line, marker) => Some((0, line)),
            _ if fences().count() % 2 == 1 => {
                fences().last().filter(|(_, line)| closes(line, marker))
            }
            _ => None,
        };
        match closer {
            Some((0, line)) => {
                let body = skip_blank_lines(&after[line.len()..]);
                // The `---` lines may be around the fence instead of inside it.
                let dashes = lines(body, 0)
                    .next()
                    .filter(|(_, line)| is_dashes(line) && is_dashes(&text[..self.start]));
                skip_blank_lines(&body[dashes.map_or(0, |(_, line)| line.len())..]).into()
            }
            Some((start, line)) => [&after[..start], &after[start + line.len()..]].concat().into(),
            None => after.into(),
        }
    }
}

/// The lines from `position` on, each with its start and its line ending.
fn lines(text: &str, position: usize) -> impl Iterator<Item = (usize, &str)> {
    text[position..].split_inclusive('\n').scan(position, |next, line| {
        *next += line.len();
        Some((*next - line.len(), line))
    })
}

pub(super) fn skip_blank_lines(text: &str) -> &str {
    lines(text, 0).find(|(_, line)| !line.trim().is_empty()).map_or("", |(start, _)| &text[start..])
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

fn is_dashes(line: &str) -> bool {
    let line = line.trim();
    line.len() >= 3 && line.bytes().all(|byte| byte == b'-')
}

fn fence_marker(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let sign = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let (marker, info) = line.split_at(line.len() - line.trim_start_matches(sign).len());
    (marker.len() >= 3 && !info.contains('`')).then_some(marker)
}

fn closes(line: &str, marker: &str) -> bool {
    fence_marker(line).is_some_and(|found| found.starts_with(marker) && found == line.trim())
}

fn opens_with_status(json: &str) -> bool {
    key(json.trim_start().trim_start_matches('{').trim_start()) == Some(STATUS)
}

/// The name in a line of the form `name: …`.
fn key(line: &str) -> Option<&str> {
    let colon = line.bytes().take(MAX_KEY_BYTES).position(|byte| byte == b':')?;
    let name = line[..colon].trim_end().trim_matches(['"', '\'']);
    let is_name = name.chars().all(|c| c.is_alphanumeric() || "$_-.".contains(c));
    let is_spaced = line[colon + 1..].chars().next().is_none_or(char::is_whitespace);
    (is_name && !name.is_empty() && (is_spaced || name == STATUS)).then_some(name)
}
