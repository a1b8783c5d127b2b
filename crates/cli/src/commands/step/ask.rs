//! `threadle step ask`. Only the answer goes to standard output, as it is written.

use anyhow::Context as _;
use clap::Args;
use futures::TryStreamExt;
use threadle_client::AskEvents;
use threadle_client::pb::{self, ask_step_response};

use super::Target;
use crate::context::Context;
use crate::exit::Exit;
use crate::output::{Draft, text};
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
        let mut draft = Draft::new(out, "asking");
        let answering = interrupted.run_until_cancelled(follow(&mut draft, client.ask(request)));
        let Some(answer) = answering.await.transpose()? else { return Ok(Exit::Interrupted) };
        draft.complete(&answer.answer)?;
        if out.is_json() {
            out.result(&answer, String::new)?;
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

async fn follow(draft: &mut Draft, mut events: AskEvents) -> anyhow::Result<pb::Answer> {
    loop {
        match events.try_next().await?.context("the answer never came")?.kind {
            Some(ask_step_response::Kind::Answer(answer)) => return Ok(answer),
            Some(ask_step_response::Kind::Activity(pb::Activity { kind: Some(kind) })) => {
                draft.act(&kind)?
            }
            _ => {}
        }
    }
}
