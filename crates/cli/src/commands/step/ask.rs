//! `threadle step ask`. Only the answer goes to standard output, as it is written.

use anyhow::Context as _;
use clap::Args;
use futures::TryStreamExt;
use threadle_client::pb::{self, activity, ask_step_response};

use super::Target;
use crate::context::Context;
use crate::exit::Exit;
use crate::output::{self, Output, Spinner, text};
use crate::{interrupt, prompt};

#[derive(Args)]
pub struct Ask {
    #[command(flatten)]
    target: Target,
    /// The question; `-` reads standard input
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// Who answers [default: the step's own agent, or a model if that one may not be asked]
    #[arg(long)]
    agent: Option<String>,
    /// Forget the earlier questions about this step
    #[arg(long)]
    reset: bool,
}

impl Ask {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let request = pb::AskStepRequest {
            step_id: self.target.step,
            question: prompt::read(context, self.prompt)?,
            agent: self.agent.unwrap_or_default(),
            reset: self.reset,
            ..Default::default()
        };
        let (client, out) = (context.client().await?, context.out);
        let interrupted = interrupt::listen()?;
        let mut draft = Draft::new(out);
        let answering = interrupted.run_until_cancelled(draft.follow(client.ask(request))).await;
        let answer = match answering {
            Some(Ok(answer)) => answer,
            Some(Err(error)) => return draft.abandon().and(Err(error)),
            None => return draft.abandon().map(|()| Exit::Interrupted),
        };
        draft.spinner = None;
        if out.is_json() {
            out.result(&answer, String::new)?;
        } else {
            draft.complete(&answer.answer)?;
        }
        out.status(&provenance(&answer));
        Ok(Exit::Done)
    }
}

fn provenance(answer: &pb::Answer) -> String {
    let method = match answer.method() {
        pb::AnswerMethod::Fork => "in a fork of its own session",
        pb::AnswerMethod::Transcript | pb::AnswerMethod::Unspecified => {
            "from the step's transcript"
        }
    };
    let follow_up = match answer.questions {
        0 | 1 => String::new(),
        count => format!("This was question {count}; --reset starts again."),
    };
    text::joined(&[&format!("Answered by {} {method}.", answer.agent), &follow_up], " ")
}

/// The answer so far.
struct Draft {
    out: Output,
    /// Gone once there is text, which it would overwrite.
    spinner: Option<Spinner>,
    printed: String,
    /// White space that is printed only if more text follows it.
    held: String,
}

impl Draft {
    fn new(out: Output) -> Self {
        let spinner = Spinner::new(out);
        spinner.status("asking");
        Self { out, spinner: Some(spinner), printed: String::new(), held: String::new() }
    }

    async fn follow(
        &mut self,
        mut events: threadle_client::AskEvents,
    ) -> anyhow::Result<pb::Answer> {
        loop {
            match events.try_next().await?.context("the answer never came")?.kind {
                Some(ask_step_response::Kind::Answer(answer)) => return Ok(answer),
                Some(ask_step_response::Kind::Activity(pb::Activity { kind: Some(kind) }))
                    if !self.out.is_json() =>
                {
                    self.act(kind)?;
                }
                _ => {}
            }
        }
    }

    fn act(&mut self, activity: activity::Kind) -> anyhow::Result<()> {
        match (activity, &mut self.spinner) {
            (activity::Kind::Text(piece), _) => self.append(&piece)?,
            (activity::Kind::Started(turn), Some(spinner)) => {
                spinner.restart(&format!("asking {}", turn.agent));
            }
            (activity::Kind::Started(_), None) => self.start_again("the answer starts again")?,
            (activity::Kind::Notice(notice), Some(spinner)) => {
                spinner.above(|| self.out.notice(&notice));
            }
            (activity::Kind::Notice(notice), None) => self.start_again(&notice)?,
            (activity::Kind::Reasoning(piece), Some(spinner)) => spinner.text(&piece),
            (activity::Kind::Progress(line), Some(spinner)) => spinner.status(&line),
            (activity::Kind::ToolCall(call), Some(spinner)) => spinner.status(&call.name),
            (activity::Kind::ToolCall(call), None) => {
                self.start_again(&format!("it calls {}", call.name))?
            }
            (activity::Kind::Reasoning(_) | activity::Kind::Progress(_), None)
            | (activity::Kind::ToolResult(_) | activity::Kind::Btw(_), _) => {}
        }
        Ok(())
    }

    fn append(&mut self, piece: &str) -> anyhow::Result<()> {
        let piece = if self.printed.is_empty() { piece.trim_start() } else { piece };
        let (words, space) = piece.split_at(piece.trim_end().len());
        if !words.is_empty() {
            self.spinner = None;
            let text = std::mem::take(&mut self.held) + words;
            output::write(&text::escaped(&text))?;
            self.printed += &text;
        }
        self.held += space;
        Ok(())
    }

    /// Prints whatever the stream left out of the answer. A worker need not stream its real reply.
    fn complete(&mut self, answer: &str) -> anyhow::Result<()> {
        let answer = answer.trim();
        if !answer.starts_with(&self.printed) {
            self.start_again("that was a draft; the answer follows")?;
        }
        output::write(&(text::escaped(&answer[self.printed.len()..]) + "\n"))
    }

    fn start_again(&mut self, notice: &str) -> anyhow::Result<()> {
        self.abandon()?;
        self.out.notice(notice);
        Ok(())
    }

    /// Ends the line that was begun, if any.
    fn abandon(&mut self) -> anyhow::Result<()> {
        self.held.clear();
        if std::mem::take(&mut self.printed).is_empty() { Ok(()) } else { output::write("\n") }
    }
}
