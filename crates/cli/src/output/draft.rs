//! An answer as it is written. Only its text goes to standard output, and with `--json` nothing.

use threadle_client::pb::activity;

use super::{Output, Spinner, message, text};

pub struct Draft {
    out: Output,
    /// Gone while there is text, which it would overwrite.
    spinner: Option<Spinner>,
    /// The current message, as far as it was printed.
    printed: String,
    /// White space that is printed only if more text follows it.
    held: String,
    is_mid_line: bool,
}

impl Draft {
    pub fn new(out: Output, status: &str) -> Self {
        let (printed, held) = Default::default();
        let mut draft = Self { out, spinner: None, printed, held, is_mid_line: false };
        draft.wait(status);
        draft
    }

    pub fn act(&mut self, activity: &activity::Kind) -> anyhow::Result<()> {
        match (activity, &mut self.spinner) {
            _ if self.out.is_json() => {}
            (activity::Kind::Text(piece), _) => self.append(piece)?,
            (activity::Kind::Started(_), _) if !self.printed.is_empty() => {
                self.start_again("the answer starts again")?;
            }
            (activity::Kind::Started(turn), _) => self.wait(&turn.agent),
            (activity::Kind::Notice(notice), _) => {
                self.start_again(notice)?;
                self.wait("");
            }
            (activity::Kind::ToolCall(call), _) => self.tool(&message::call(call), &call.name)?,
            (activity::Kind::ToolResult(result), _) => self.tool(&message::result(result), "")?,
            (activity::Kind::Reasoning(piece), Some(spinner)) => spinner.text(piece),
            (activity::Kind::Progress(line), Some(spinner)) => spinner.status(line),
            _ => {}
        }
        Ok(())
    }

    /// Prints whatever the stream left out of the answer. A worker need not stream its real reply.
    pub fn complete(&mut self, answer: &str) -> anyhow::Result<()> {
        let answer = answer.trim();
        if !answer.starts_with(&self.printed) {
            self.start_again("that was a draft; the answer follows")?;
        }
        self.held.clear();
        self.append(&answer[self.printed.len()..])?;
        self.pause()
    }

    /// Makes way for other output. The text goes on afterwards, on a new line.
    pub fn pause(&mut self) -> anyhow::Result<()> {
        self.spinner = None;
        if std::mem::take(&mut self.is_mid_line) { super::write("\n") } else { Ok(()) }
    }

    /// Shows a spinner until there is more text.
    pub fn wait(&mut self, status: &str) {
        if !self.is_mid_line {
            self.spinner.get_or_insert_with(|| Spinner::new(self.out)).restart(status);
        }
    }

    fn append(&mut self, piece: &str) -> anyhow::Result<()> {
        let piece = if self.printed.is_empty() { piece.trim_start() } else { piece };
        let (words, space) = piece.split_at(piece.trim_end().len());
        if !words.is_empty() && !self.out.is_json() {
            self.spinner = None;
            let text = std::mem::take(&mut self.held) + words;
            // After a pause, the new line stands for the space between two words.
            let shown = text.strip_prefix(' ').filter(|_| !self.is_mid_line).unwrap_or(&text);
            super::write(&text::escaped(shown))?;
            self.printed += &text;
            self.is_mid_line = true;
        }
        self.held += space;
        Ok(())
    }

    fn tool(&mut self, line: &str, status: &str) -> anyhow::Result<()> {
        self.end_message()?;
        self.out.status(line);
        self.wait(status);
        Ok(())
    }

    fn start_again(&mut self, notice: &str) -> anyhow::Result<()> {
        self.end_message()?;
        self.out.notice(notice);
        Ok(())
    }

    fn end_message(&mut self) -> anyhow::Result<()> {
        self.printed.clear();
        self.held.clear();
        self.pause()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.pause().ok();
    }
}
