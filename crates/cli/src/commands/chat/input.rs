//! Where a chat's lines come from, and what a line means.

use std::io::{self, BufRead, Read};

use anyhow::Context as _;
use threadle_client::pb::BtwKind;
use threadle_service::problems::{check_size, invalid};
use tokio::sync::mpsc;

use crate::keyboard::{Keyboard, Typed};

pub const HELP: &str = "\
/btw TEXT    ask or tell the agent something without interrupting it
/ask TEXT    the same, and it is a question
/note TEXT   the same, and it is a note
/exit        leave, as Ctrl-D does
You can type while the agent works; a message waits for its turn. Ctrl-C cancels the turn.";

pub enum Input {
    Terminal(Keyboard),
    Pipe { lines: mpsc::Receiver<anyhow::Result<String>>, next: Option<anyhow::Result<String>> },
    Closed,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Line<'a> {
    Blank,
    Text(&'a str),
    Btw(BtwKind, &'a str),
    Help,
    Exit,
}

impl Input {
    /// Standard input, whose lines may be `limit` bytes long.
    pub fn pipe(limit: usize) -> Self {
        let (sender, lines) = mpsc::channel(1);
        tokio::task::spawn_blocking(move || {
            let mut lines = std::iter::from_fn(|| read_line(limit).transpose());
            lines.try_for_each(|line| sender.blocking_send(line)).ok();
        });
        Self::Pipe { lines, next: None }
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Terminal(_))
    }

    /// Returns once there is something to [`Input::take`]. Cancel safe.
    pub async fn ready(&mut self) -> anyhow::Result<()> {
        match self {
            Self::Terminal(keyboard) => keyboard.pressed().await?,
            Self::Pipe { lines, next } => *next = lines.recv().await,
            Self::Closed => std::future::pending().await,
        }
        Ok(())
    }

    pub async fn take(&mut self, prompt: &'static str) -> anyhow::Result<Typed> {
        match self {
            Self::Terminal(keyboard) => keyboard.line(prompt).await,
            Self::Pipe { next, .. } => Ok(next.take().transpose()?.map_or(Typed::End, Typed::Line)),
            Self::Closed => Ok(Typed::End),
        }
    }
}

fn read_line(limit: usize) -> anyhow::Result<Option<String>> {
    let mut bytes = Vec::new();
    let read = io::stdin().lock().take(limit as u64 + 1).read_until(b'\n', &mut bytes);
    let count = read.context("cannot read standard input")?;
    check_size("a line of input", count, limit)?;
    let line = String::from_utf8(bytes).map_err(|_| invalid("standard input is not UTF-8 text"))?;
    Ok((count > 0).then_some(line))
}

impl<'a> Line<'a> {
    /// A slash that begins no command is text, as in `/etc/hosts is wrong`.
    pub fn parse(line: &'a str) -> Self {
        let line = line.trim_start_matches('\u{feff}').trim();
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match (word.to_ascii_lowercase().as_str(), rest.trim_start()) {
            ("", _) => Self::Blank,
            ("/help" | "/?" | "/btw" | "/ask" | "/note", "") => Self::Help,
            ("/exit" | "/quit", "") => Self::Exit,
            ("/btw", text) => Self::Btw(BtwKind::Unspecified, text),
            ("/ask", text) => Self::Btw(BtwKind::Question, text),
            ("/note", text) => Self::Btw(BtwKind::Info, text),
            _ => Self::Text(line),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_command_is_a_command() {
        assert_eq!(Line::parse("\u{feff}/BTW  why?\r\n"), Line::Btw(BtwKind::Unspecified, "why?"));
        assert_eq!(Line::parse("/etc/hosts is wrong"), Line::Text("/etc/hosts is wrong"));
        assert_eq!(Line::parse("/note"), Line::Help);
        assert_eq!(Line::parse(" \r\n"), Line::Blank);
    }
}
