//! Resolves a step to an agent, a session tip and a directory, for the gateway to ask.

use futures::{Stream, TryStreamExt};
use threadle_proto::pb::{ask_response, ask_step_response};
use threadle_proto::{Problem, pb};
use threadle_record::ObjectId;
use threadle_service::problems;

use crate::Threads;

impl Threads {
    pub async fn ask(
        &self,
        asked: pb::AskStepRequest,
    ) -> Result<impl Stream<Item = Result<pb::AskStepResponse, Problem>> + use<>, Problem> {
        self.check_text("the question", &asked.question, true)?;
        let id = self.find_step(&asked.step_id).await?;
        let pb::AskStepRequest { request_id, agent, question, reset, .. } = asked;
        let request =
            pb::AskRequest { request_id, agent, question, reset, ..self.session_at(id).await? };
        let responses = self.gateway.clone().ask(request).await?.into_inner();
        Ok(responses.map_err(Problem::from).map_ok(|response| pb::AskStepResponse {
            kind: response.kind.map(|kind| match kind {
                ask_response::Kind::Activity(activity) => {
                    ask_step_response::Kind::Activity(activity)
                }
                ask_response::Kind::Answer(answer) => ask_step_response::Kind::Answer(answer),
            }),
        }))
    }

    /// The part of a question that says whose session it is for, as that stood at a step.
    pub async fn session_at(&self, id: ObjectId) -> Result<pb::AskRequest, Problem> {
        let step = self.ledger.step(id).await?;
        let place = self.place(&self.ledger, step.origin, step.previous).await?;
        let role = place.workflow().role(&step.role);
        let role = role.ok_or_else(|| {
            problems::damaged(format_args!("the workflow of {id} lacks its role"))
        })?;
        let context = pb::TurnContext {
            thread_id: step.thread.to_string(),
            role: step.role.clone(),
            step_number: step.number,
            role_turns: step.turns - 1,
            previous_output_json: place.output_json(),
            labels: self.maker(&step).await?.into_iter().flat_map(|thread| thread.labels).collect(),
        };
        Ok(pb::AskRequest {
            scope: step.thread.to_string(),
            session_id: step.session_id().to_string(),
            tip: id.0.to_vec(),
            own_agent: step.agent,
            instructions: role.instructions.clone(),
            task: place.origin.task.0.to_vec(),
            cwd: step.cwd,
            context: Some(context),
            ..Default::default()
        })
    }
}
