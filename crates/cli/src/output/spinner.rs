//! A line of status on standard error, with the end of an agent's text beneath it. It shows only
//! on a terminal, and leaves nothing behind.

use std::time::Duration;

use console::Term;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Output, text};

const TEMPLATE: &str = "{spinner:.cyan} {prefix:.bold} {elapsed:.dim}{msg:.dim}";
const MOST_LINES: usize = 12;
/// Only this much text is kept, so a long reply costs no more to draw than a short one.
const TAIL_BYTES: usize = 2048;
/// Columns for the spinner and the time.
const MARGIN: usize = 8;

pub struct Spinner {
    bar: ProgressBar,
    tail: String,
}

impl Spinner {
    pub fn new(out: Output) -> Self {
        let bar = if out.is_json() { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let bar = bar.with_style(style.tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ "));
        let bar = bar.with_prefix("working").with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { bar, tail: String::new() }
    }

    pub fn is_visible(&self) -> bool {
        !self.bar.is_hidden()
    }

    /// Takes it off the screen for good.
    pub fn hide(&mut self) {
        self.bar = ProgressBar::hidden();
    }

    /// Runs `print` with the spinner out of the way.
    pub fn above<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }

    /// Starts the clock again, with no text.
    pub fn restart(&mut self, status: &str) {
        self.clear_text();
        self.bar.reset_elapsed();
        self.status(status);
    }

    pub fn status(&self, status: &str) {
        let status = if status.is_empty() { "working" } else { status };
        self.bar.set_prefix(text::clipped(status, room().1));
    }

    pub fn text(&mut self, piece: &str) {
        self.tail.push_str(piece);
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..self.tail.ceil_char_boundary(excess));
        let (height, width) = room();
        let mut lines = Vec::new();
        for line in text::escaped(self.tail.trim_end()).lines() {
            let characters: Vec<char> = line.chars().collect();
            lines.extend(
                characters.chunks(width).map(|it| format!("\n  {}", String::from_iter(it))),
            );
        }
        self.bar.set_message(lines[lines.len().saturating_sub(height)..].concat());
    }

    pub fn clear_text(&mut self) {
        self.tail.clear();
        self.bar.set_message("");
    }
}

/// The lines and columns that text may fill.
fn room() -> (usize, usize) {
    let (rows, columns) = Term::stderr().size();
    (MOST_LINES.min(usize::from(rows) / 2), usize::from(columns).saturating_sub(MARGIN).max(1))
}
