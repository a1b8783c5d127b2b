//! Asks agents about their work, gives them notes, and answers their questions.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use threadle_client::{Client, Problem, pb};
use threadle_tools::Context;
use tonic::Code;

use crate::Operation;
use crate::report::{self, RESULT_BYTES, clipped};

/// Asks the agent that made a step about it, and waits for the answer. The agent sees only what it
/// saw then, and the thread is untouched. Later questions to the step follow on from this one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AskStep {
    step: String,
    question: String,
}

impl Operation for AskStep {
    const NAME: &str = "ask_step";
    const READ_ONLY: bool = true;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let Self { step: step_id, question } = self;
        let request = pb::AskStepRequest { step_id, question, ..Default::default() };
        let answer = client.ask(request).answer().await?;
        Ok(json!({ "answer": clipped(&answer.answer, RESULT_BYTES), "agent": answer.agent }))
    }
}

/// Asks what an agent is doing now, without interrupting it. The agent never hears of the question.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BtwAsk {
    /// A thread, a chat or an imported session.
    id: String,
    question: String,
}

impl Operation for BtwAsk {
    const NAME: &str = "btw_ask";
    const READ_ONLY: bool = true;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        btw(client, &self.id, self.question, pb::BtwKind::Question).await
    }
}

/// Gives an agent a note, without interrupting it. It goes with the agent's next request to a model.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BtwNote {
    /// A thread or a chat.
    id: String,
    note: String,
}

impl Operation for BtwNote {
    const NAME: &str = "btw_note";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        btw(client, &self.id, self.note, pb::BtwKind::Info).await
    }
}

async fn btw(client: &Client, id: &str, text: String, kind: pb::BtwKind) -> Result<Value, Problem> {
    let exchange = client.btw(id, text, kind).await?.exchange().await?;
    Ok(json!({ "answer": exchange.answer }))
}

/// Lists the 20 newest questions that agents have asked and nobody has answered.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListQuestions {
    /// Only those of this thread or chat.
    id: Option<String>,
}

impl Operation for ListQuestions {
    const NAME: &str = "list_questions";
    const READ_ONLY: bool = true;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        let questions = report::questions(client, &self.id.unwrap_or_default(), |_| true).await?;
        Ok(json!({ "questions": questions }))
    }
}

/// Answers an agent's question, and the agent goes on. Only a person can answer an approval.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AnswerQuestion {
    /// The question's id.
    id: String,
    answer: String,
}

impl Operation for AnswerQuestion {
    const NAME: &str = "answer_question";
    const READ_ONLY: bool = false;

    async fn run(self, client: &Client, _: Context<'_>) -> Result<Value, Problem> {
        // The gateway refuses a chat's tools too, but an MCP client comes with its user's token.
        let question = client.question(&self.id).await?;
        if question.approval {
            let message = "no agent's tool can approve anything";
            let hint =
                format!("ask a person to run `threadle question answer {} yes`", question.id);
            return Err(Problem::new(Code::PermissionDenied, "SCOPE_MISSING", message).hint(hint));
        }
        Ok(report::question(&client.answer(&question.id, &self.answer).await?))
    }
}
