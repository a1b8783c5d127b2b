//! Shows the questions that arrive on a stream, and answers them in place, oldest first.

use std::collections::VecDeque;

use console::style;
use futures::TryStreamExt;
use serde_json::json;
use threadle_client::pb::{self, QuestionState};
use threadle_client::{Client, Problem};

use crate::exit;
use crate::output::{self, Output, text};

pub const PROMPT: &str = "answer> ";

pub struct Questions {
    out: Output,
    /// Whether answers are read here, and not from another command.
    in_place: bool,
    open: VecDeque<pb::Question>,
    /// The last one that was answered here, whose closing is no news.
    answered: String,
}

impl Questions {
    pub fn new(out: Output, in_place: bool) -> Self {
        Self { out, in_place, open: VecDeque::new(), answered: String::new() }
    }

    pub fn is_waiting(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn is_waiting_here(&self) -> bool {
        self.in_place && self.is_waiting()
    }

    /// Forgets the questions of a turn that is over.
    pub fn clear(&mut self) {
        self.open.clear();
    }

    /// No more answers are read here, so says how else to give them.
    pub fn hand_over(&mut self) {
        self.in_place = false;
        self.open.iter().for_each(|question| self.hint(question));
    }

    /// Takes in a question that was asked or closed.
    pub fn update(&mut self, question: &pb::Question) {
        let place = self.open.iter().position(|open| open.id == question.id);
        match (question.state(), place) {
            (QuestionState::Open, Some(_)) => {}
            (QuestionState::Open, None) => {
                self.open.push_back(question.clone());
                // With several on the screen, it would not be clear which one an answer is for.
                if self.open.len() == 1 || !self.in_place {
                    self.ask(question);
                }
            }
            (_, place) => {
                place.and_then(|place| self.open.remove(place));
                if question.id != self.answered {
                    let asked = text::clipped(&question.text, 40);
                    self.out.status(&format!("\"{asked}\": {}", outcome(question)));
                }
                if place == Some(0) {
                    self.ask_next();
                }
            }
        }
    }

    /// Answers the oldest question. A refused answer is reported, and is no reason to stop.
    pub async fn answer(&mut self, client: &Client, typed: &str) {
        let Some(question) = self.open.front().filter(|_| !typed.trim().is_empty()) else { return };
        match client.answer(&question.id, chosen(&question.options, typed.trim())).await {
            Ok(question) => self.answered = question.id,
            Err(problem) => {
                let is_closed = problem.code == tonic::Code::FailedPrecondition;
                exit::report(self.out, &problem.into());
                if !is_closed {
                    return;
                }
            }
        }
        self.open.pop_front();
        self.ask_next();
    }

    fn ask_next(&self) {
        self.open.front().filter(|_| self.in_place).inspect(|next| self.ask(next));
    }

    fn ask(&self, question: &pb::Question) {
        if self.out.is_json() {
            return output::eprint(&json!({ "question": question }).to_string());
        }
        let asker = if question.role.is_empty() { &question.agent } else { &question.role };
        let verb = if question.approval { "needs approval" } else { "asks" };
        let label = style(format!("{} {verb}:", text::line(asker))).for_stderr().magenta().bold();
        output::eprint(&format!("{label} {}", text::escaped(question.text.trim())));
        let is_numbered = self.in_place && takes_numbers(&question.options);
        for (index, option) in question.options.iter().enumerate() {
            let mark = if is_numbered { format!("{}.", index + 1) } else { "-".to_owned() };
            output::eprint(&format!("  {mark} {}", text::line(option)));
        }
        if !self.in_place {
            self.hint(question);
        }
    }

    fn hint(&self, question: &pb::Question) {
        let id = text::short(&question.id);
        self.out.hint(&format!("answer with `threadle question answer {id} TEXT`"));
    }
}

/// The open questions of a thread or a session, oldest first.
pub async fn open_in(client: &Client, asked_in: String) -> Result<Vec<pb::Question>, Problem> {
    let request = pb::ListQuestionsRequest { asked_in, ..Default::default() };
    let mut open: Vec<_> = client.questions(request).try_collect().await?;
    open.reverse();
    Ok(open)
}

/// Where a question stands, in a few words.
pub fn outcome(question: &pb::Question) -> String {
    match question.state() {
        QuestionState::Open | QuestionState::Unspecified => "open".to_owned(),
        QuestionState::Answered => format!("answered \"{}\"", text::clipped(&question.answer, 40)),
        QuestionState::TimedOut => "timed out".to_owned(),
        QuestionState::Withdrawn => "withdrawn".to_owned(),
    }
}

/// Among options such as `2` and `4 workers`, a number would be ambiguous.
fn takes_numbers(options: &[String]) -> bool {
    !options.iter().any(|option| option.trim().starts_with(|first: char| first.is_ascii_digit()))
}

fn chosen<'a>(options: &'a [String], typed: &'a str) -> &'a str {
    let number = typed.parse::<usize>().ok().filter(|_| takes_numbers(options));
    number.and_then(|number| options.get(number.checked_sub(1)?)).map_or(typed, String::as_str)
}

#[cfg(test)]
mod tests {
    use super::chosen;

    #[test]
    fn a_number_picks_an_option_unless_the_options_are_numbers() {
        let colours = ["red".to_owned(), "blue".to_owned()];
        assert_eq!(
            ["2", "0", "3", "teal"].map(|it| chosen(&colours, it)),
            ["blue", "0", "3", "teal"]
        );
        assert_eq!(chosen(&["2 cores".to_owned(), "4 cores".to_owned()], "2"), "2");
    }
}
