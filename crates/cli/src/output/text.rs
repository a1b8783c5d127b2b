//! Makes any text safe to print, and words the small things that many commands show.

use std::fmt::Write;

use threadle_client::pb;

const SHORT_ID: usize = 10;

/// Keeps line breaks and tabs, and spells out every other control character.
pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\r' if characters.peek() == Some(&'\n') => {}
            '\n' | '\t' => safe.push(character),
            _ if character.is_control() => {
                write!(safe, "\\x{:02x}", u32::from(character)).expect("a String takes any write");
            }
            _ => safe.push(character),
        }
    }
    safe
}

/// Like [`escaped`], on one line.
pub fn line(text: &str) -> String {
    escaped(text.trim()).replace(['\n', '\t'], " ")
}

/// Like [`line`], and at most `width` columns wide.
pub fn clipped(text: &str, width: usize) -> String {
    let start = &text[..text.floor_char_boundary(width * 8)];
    console::truncate_str(&line(start), width, "…").into_owned()
}

/// Enough of an id to type back.
pub fn short(id: &str) -> &str {
    &id[..id.floor_char_boundary(SHORT_ID)]
}

/// `1 step`, `2 steps`.
pub fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Empty if no tokens were used.
pub fn tokens(usage: Option<pb::Usage>) -> String {
    let pb::Usage { input_tokens, output_tokens, cached_tokens } = usage.unwrap_or_default();
    match (input_tokens, output_tokens, cached_tokens) {
        (0, 0, _) => String::new(),
        (_, _, 0) => format!("{input_tokens} tokens in, {output_tokens} out"),
        _ => format!("{input_tokens} tokens in ({cached_tokens} cached), {output_tokens} out"),
    }
}

/// Joins the parts that are not empty.
pub fn joined(parts: &[&str], separator: &str) -> String {
    parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_control_character_but_line_breaks_and_tabs_survives() {
        let every: String = (char::MIN..=char::MAX).collect();
        let left: String = escaped(&every).chars().filter(|it| it.is_control()).collect();
        assert_eq!(left, "\t\n");
        assert_eq!(escaped("\x1b[2Ja\r\nb\rc\u{9b}é"), "\\x1b[2Ja\nb\\x0dc\\x9bé");
    }

    #[test]
    fn clipping_counts_columns() {
        assert_eq!(clipped("日本語の文章", 7), "日本語…");
        assert_eq!(clipped("two\nlines", 20), "two lines");
    }
}
