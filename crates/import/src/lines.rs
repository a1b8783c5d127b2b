//! Splits a log that may still be growing into records, in bounded memory.
//!
//! Blank lines, line endings and byte-order marks are no part of any record, so they never change a
//! record's number or its text.

use std::io::{self, BufRead, Read};

use serde::de::IgnoredAny;

/// How far a file has been read.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub bytes: u64,
    /// The lines that have ended.
    pub lines: u64,
}

pub struct Record {
    /// Its line's number, from 1.
    pub line: u64,
    /// `None` if it is too long.
    pub text: Option<String>,
}

/// The next record of `input`, which must stand at `place`. A half-written last line is none yet,
/// and `place` stays before it.
pub fn next(
    input: &mut impl BufRead,
    place: &mut Place,
    limit: usize,
) -> io::Result<Option<Record>> {
    let mut bytes = Vec::new();
    loop {
        let (mut length, mut is_too_long) = (0, false);
        loop {
            bytes.clear();
            length += input.by_ref().take(limit as u64 + 1).read_until(b'\n', &mut bytes)?;
            if bytes.len() <= limit || bytes.ends_with(b"\n") {
                break;
            }
            is_too_long = true;
        }
        let (text, has_ended) = (String::from_utf8_lossy(&bytes), bytes.ends_with(b"\n"));
        let text = text.trim_matches(|it: char| it.is_whitespace() || it == '\u{feff}');
        let is_whole = || text.ends_with('}') && serde_json::from_str::<IgnoredAny>(text).is_ok();
        if !has_ended && (is_too_long || !is_whole()) {
            return Ok(None);
        }
        let line = place.lines + 1;
        place.bytes += length as u64;
        place.lines += u64::from(has_ended);
        if is_too_long || !text.is_empty() {
            return Ok(Some(Record { line, text: (!is_too_long).then(|| text.to_owned()) }));
        }
    }
}
