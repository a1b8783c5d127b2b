//! The question by which a human confirms a revision.
//!
//! Its id follows from the plan and the reflection, so a runner that comes later finds the answer.
//! It is asked in the name of the replanner's thread, which can be asked why in turn.

use threadle_plan::Board;
use threadle_plan::record::Plan;
use threadle_proto::Problem;
use threadle_record::human::{Question, QuestionState};
use threadle_record::{PlanId, QuestionId};
use threadle_service::ledger::decode;
use threadle_service::{now, questions};

use super::Plans;

const YES: &str = "yes";

/// Where a revision's question stands.
pub enum Approval {
    NotNeeded,
    JustAsked(Box<Question>),
    Open,
    Given,
    Refused,
}

/// `number` is the reflection's.
pub fn question_id(plan: PlanId, number: usize) -> QuestionId {
    QuestionId::derive(&[b"revision", &plan.0, &(number as u64).to_le_bytes()])
}

/// The question that the plan waits on, as it is first asked.
fn question(plan: &Plan, board: &Board) -> Option<Question> {
    let (number, reflection) = board.awaits_approval()?;
    let replanner = &board.tasks()[reflection.replanner?].jobs[0];
    let changes = match &reflection.revision.as_ref()?.changes[..] {
        [] => "It changes nothing, and tries again.".to_owned(),
        changes => changes.join("\n"),
    };
    let cause = board.tasks()[reflection.reflector].reported("root_cause");
    Some(Question {
        id: question_id(plan.id, number),
        scope: replanner.thread?.to_string(),
        agent: replanner.agent.clone(),
        role: "replanner".to_owned(),
        text: format!(
            "Revise plan {:.10} ({})? Its {}\nThe cause: {cause}\n{changes}",
            plan.id, plan.name, reflection.error
        ),
        options: vec![YES.to_owned(), "no".to_owned()],
        approval: true,
        asked_at: now(),
        inboxes: vec![Plan::ref_name(plan.id)],
        ..Question::default()
    })
}

impl Plans {
    /// Asks, unless that has been done.
    pub(super) async fn approval(&self, plan: &Plan, board: &Board) -> Result<Approval, Problem> {
        let Some(question) = question(plan, board) else { return Ok(Approval::NotNeeded) };
        let ledger = &self.threads.patient;
        let Some(found) = ledger.get(&Question::ref_name(question.id)).await? else {
            questions::save(ledger, &question, 0).await?;
            return Ok(Approval::JustAsked(Box::new(question)));
        };
        let question: Question = decode(&found.value)?;
        Ok(match question.state {
            QuestionState::Open => Approval::Open,
            QuestionState::Answered if question.answer == YES => Approval::Given,
            _ => Approval::Refused,
        })
    }

    /// For a plan that was cancelled.
    pub(super) async fn withdraw_question(&self, board: &Board) -> Result<(), Problem> {
        let replanner = board.reflections().last().and_then(|reflection| reflection.replanner);
        match replanner.and_then(|replanner| board.tasks()[replanner].jobs[0].thread) {
            Some(it) => questions::withdraw(&self.threads.ledger, &it.to_string(), |_| true).await,
            None => Ok(()),
        }
    }
}
