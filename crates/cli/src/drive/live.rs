//! Shows a thread's events as they come. Each step is printed once, when it is on disk; text that
//! is still provisional appears only under the spinner.

use threadle_client::pb::{self, ThreadState, activity, thread_event};

use crate::output::{self, Output, Spinner, text};

pub struct Live {
    out: Output,
    spinner: Spinner,
    /// The step that is being made, such as `2. reviewer (claude)`.
    turn: String,
}

impl Live {
    pub fn new(out: Output) -> Self {
        Self { out, spinner: Spinner::new(out), turn: String::new() }
    }

    /// The events that are worth asking for.
    pub fn detail(&self) -> pb::Detail {
        if self.spinner.is_visible() { pb::Detail::Unspecified } else { pb::Detail::Steps }
    }

    pub fn announce(&self, thread_id: &str) {
        self.spinner.above(|| self.out.status(&format!("Running thread {thread_id}\n")));
    }

    pub fn show(&mut self, event: &pb::ThreadEvent) -> anyhow::Result<()> {
        match &event.kind {
            Some(thread_event::Kind::Step(step)) => {
                self.begin(String::new());
                if !self.out.is_json() {
                    self.spinner.above(|| output::print(&output::step::entry(step)))?;
                }
            }
            Some(thread_event::Kind::StateChange(change)) => self.change(change),
            Some(thread_event::Kind::Activity(pb::Activity { kind: Some(kind) })) => self.act(kind),
            _ => {}
        }
        Ok(())
    }

    fn change(&mut self, change: &pb::StateChange) {
        let waiting = output::thread::waiting(&change.waiting_for, &change.reason);
        if change.state() != ThreadState::Running {
            self.begin(String::new());
        } else if waiting.is_empty() {
            self.spinner.status(&self.turn);
        } else {
            self.spinner.clear_text();
            let brief = output::thread::waiting(&change.waiting_for, "");
            self.spinner.status(&text::joined(&[&self.turn, &brief], " · "));
            // A failure should outlast the spinner, and a log has no spinner at all.
            if !change.reason.is_empty() || !self.spinner.is_visible() {
                self.spinner.above(|| self.out.notice(&waiting));
            }
        }
    }

    fn act(&mut self, activity: &activity::Kind) {
        match activity {
            activity::Kind::Started(turn) => {
                self.begin(format!("{}. {} ({})", turn.step_number, turn.role, turn.agent));
            }
            activity::Kind::Text(text) | activity::Kind::Reasoning(text) => self.spinner.text(text),
            activity::Kind::Progress(line) => {
                self.spinner.status(&text::joined(&[&self.turn, line], " · "));
            }
            activity::Kind::Notice(notice) => {
                self.spinner.clear_text();
                self.spinner.above(|| self.out.notice(notice));
            }
            activity::Kind::ToolCall(call) => {
                self.spinner.clear_text();
                self.spinner.status(&text::joined(&[&self.turn, &call.name], " · "));
            }
            activity::Kind::ToolResult(_) => self.spinner.status(&self.turn),
            activity::Kind::Btw(_) => {}
        }
    }

    fn begin(&mut self, turn: String) {
        self.spinner.restart(&turn);
        self.turn = turn;
    }
}
