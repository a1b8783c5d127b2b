//! The text of `-p`, which may come from standard input.

use std::io::{self, IsTerminal, Read};

use anyhow::Context as _;
use threadle_service::problems::{check_size, invalid};

use crate::context::Context;

/// Returns `argument`, or all of standard input for `-`. It reads no further than the limit.
pub fn read(context: &Context, argument: String) -> anyhow::Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    if io::stdin().is_terminal() {
        context.out.hint("type the text, then press Ctrl-D");
    }
    let limit = context.config.limits.text_bytes;
    let mut bytes = Vec::new();
    let read = io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes);
    check_size("standard input", read.context("cannot read standard input")?, limit)?;
    let text = String::from_utf8(bytes).map_err(|_| invalid("standard input is not UTF-8 text"))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}
