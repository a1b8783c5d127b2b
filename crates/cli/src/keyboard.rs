//! Reads lines from a terminal on which other things are being shown.
//!
//! Waiting for a key reads nothing and can be dropped. Only once a key is there does the line
//! editor take over the terminal, so output streams freely until someone types.

use std::io::{self, IsTerminal};

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::output::{self, Output};

/// With these the terminal marks pasted text, whose line breaks then do not send it.
const MARK_PASTES: &str = "\x1b[?2004h";
const UNMARK_PASTES: &str = "\x1b[?2004l";

pub enum Typed {
    Line(String),
    /// Ctrl-C.
    Abandoned,
    /// Ctrl-D.
    End,
}

/// Dropping it puts the terminal back as it was.
pub struct Keyboard {
    original: Termios,
    history: Vec<String>,
}

impl Keyboard {
    /// Whether a person is watching, and this process is in the terminal's foreground.
    pub fn is_available(out: Output) -> bool {
        let is_watched = !out.is_json() && io::stdout().is_terminal() && io::stderr().is_terminal();
        is_watched
            && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
            && termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp())
    }

    pub fn open(out: Output) -> Option<Self> {
        let original = Self::is_available(out).then(|| termios::tcgetattr(io::stdin()))?.ok()?;
        Some(Self { original, history: Vec::new() }).filter(|keyboard| keyboard.listen().is_ok())
    }

    /// Has keys arrive one by one and unechoed. A shell may have undone that since, after Ctrl-Z.
    fn listen(&self) -> anyhow::Result<()> {
        let mut quiet = self.original.clone();
        quiet.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        quiet.special_codes[SpecialCodeIndex::VMIN] = 1;
        if termios::tcgetattr(io::stdin())?.local_modes != quiet.local_modes {
            termios::tcsetattr(io::stdin(), OptionalActions::Now, &quiet)?;
            output::write(MARK_PASTES)?;
        }
        Ok(())
    }

    /// Returns once a key has been pressed, and leaves that key for [`Keyboard::line`].
    pub async fn pressed(&self) -> anyhow::Result<()> {
        self.listen()?;
        #[allow(deprecated, reason = "it is unsound only for a descriptor that can be closed")]
        let stdin = AsyncFd::with_interest(io::stdin(), Interest::READABLE)?;
        stdin.readable().await?.retain_ready();
        Ok(())
    }

    /// Edits a line. Nothing else may be printed meanwhile.
    pub async fn line(&mut self, prompt: &'static str) -> anyhow::Result<Typed> {
        let history = self.history.clone();
        let edit = move || {
            let mut editor = DefaultEditor::with_config(Config::default())?;
            history.into_iter().try_for_each(|line| editor.add_history_entry(line).map(drop))?;
            editor.readline(prompt)
        };
        let typed = tokio::task::spawn_blocking(edit).await?;
        // The editor turns that off as it leaves.
        output::write(MARK_PASTES)?;
        match typed {
            Ok(line) => {
                self.history.push(line.clone());
                Ok(Typed::Line(line))
            }
            Err(ReadlineError::Interrupted) => Ok(Typed::Abandoned),
            Err(ReadlineError::Eof) => Ok(Typed::End),
            Err(error) => Err(anyhow::Error::new(error).context("cannot read from the terminal")),
        }
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        output::write(UNMARK_PASTES).ok();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.original).ok();
    }
}
