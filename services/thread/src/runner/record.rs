//! Records how a turn ended. A step, the thread's new state and its events are one commit.

use std::ops::ControlFlow;

use threadle_proto::{Problem, pb};
use threadle_record::thread::{Event, Resumption, Thread};
use threadle_record::{Object, Step, TurnId};
use threadle_service::{heavy, now, problems, questions, wire};
use threadle_workflow::END;

use super::draft::Draft;
use super::{Flow, Runner};
use crate::git::git_commit;
use crate::place::read_output;
use crate::receipt::Receipt;
use crate::rules::{self, Halt, Order};
use crate::stored::Change;

/// A failure suspends a thread, unless it was only being poked.
pub fn failure(thread: &Thread, reason: String) -> (Halt, Receipt) {
    if thread.run.as_ref().is_some_and(|run| run.poke.is_some()) {
        (Halt::unchanged(thread), Receipt { failure: Some(reason), ..Receipt::default() })
    } else {
        (Halt::suspended(reason), Receipt::default())
    }
}

impl Runner {
    pub(super) async fn record_step(
        &mut self,
        mut change: Change,
        draft: Draft,
        replied: pb::TurnReplied,
        outcome: pb::TurnOutcome,
    ) -> Flow {
        let bytes = replied.output_json.len() + replied.body.len();
        let output = heavy(bytes, || read_output(&replied.output_json))?;
        let status = output.get("$status").and_then(|status| status.as_str());
        let at = now();
        let mut step = Step {
            status: status
                .ok_or_else(|| problems::internal("the gateway sent an output with no status"))?
                .to_owned(),
            output: replied.output_json,
            body: replied.body,
            git_commit: git_commit(&draft.step.cwd),
            usage: wire::read_usage(outcome.usage),
            total_usage: self.stored.thread.usage,
            completed_at: at,
            duration: at.saturating_sub(draft.started_at),
            ..draft.step
        };
        step.quote_progress();
        step.messages.extend(wire::read_messages(&outcome)?);
        let thread = &mut self.stored.thread;
        threadle_status::note_calls(&mut thread.facts, &thread.cwd, &step.messages);
        let object = Object::Step(Box::new(step));
        let id = heavy(bytes, || change.commit.object(&object));
        let Object::Step(step) = object else { unreachable!("it was made a step above") };
        if let Some(turn) = &outcome.stored {
            change.commit.delete(&turn.name);
            let works = TurnId::work_prefix(&self.stored.thread.id.to_string());
            change.commit.delete(&format!("{works}{}", draft.work));
        }
        if std::mem::take(&mut self.stored.thread.has_asked) {
            let scope = self.stored.thread.id.to_string();
            Box::pin(questions::withdraw(&self.threads.patient, &scope, |_| true)).await?;
        }
        self.stored.thread.notes.retain(|note| !outcome.notes.contains(&note.id.to_string()));
        change.events.push(Event::StepMade(id));

        let thread = &mut self.stored.thread;
        (thread.head, thread.step_count, thread.unfinished, thread.updated_at) =
            (Some(id), step.number, None, at);
        self.place.advance(id, *step, output);
        self.resumed = false;
        let run = self.current_mut();
        (run.steps, run.failures, run.wait) = (run.steps + 1, 0, None);
        let (halt, notice) =
            if run.poke.is_some() { self.after_poke()? } else { (self.after_step()?, None) };
        match halt {
            _ if self.order == Some(Order::Cancel) => {
                let halt = Halt::ordered(&self.stored.thread, Order::Cancel);
                Box::pin(self.finish(change, halt, Receipt::default())).await
            }
            Some(halt) => {
                Box::pin(self.finish(
                    change,
                    halt,
                    Receipt { notices: notice.into_iter().collect(), ..Receipt::default() },
                ))
                .await
            }
            None => self.save(change).await.map(ControlFlow::Continue),
        }
    }

    fn after_step(&mut self) -> Result<Option<Halt>, Problem> {
        let thread = &mut self.stored.thread;
        thread.resumption = Resumption::default();
        thread.next_role = self.place.next_role(thread)?;
        let own = self.place.suspension().map(Halt::suspended);
        Ok(own
            .or_else(|| rules::halt(&self.stored.thread, self.current(), now()))
            .or_else(|| self.halt()))
    }

    fn after_poke(&mut self) -> Result<(Option<Halt>, Option<String>), Problem> {
        let thread = &mut self.stored.thread;
        // A `resume` that is still to come starts over only if the revised step ends the thread too.
        let restart = std::mem::take(&mut thread.resumption.restart);
        thread.resumption.restart = restart && self.place.next_role(thread)? == END;
        let next = self.place.next_role(thread)?;
        let was_next = std::mem::replace(&mut thread.next_role, next);
        let (halt, notice) = rules::after_poke(thread, &was_next, self.place.suspension());
        Ok((Some(halt), notice))
    }

    pub(super) async fn record_failure(
        &mut self,
        mut change: Change,
        draft: Draft,
        failed: pb::TurnFailed,
        outcome: pb::TurnOutcome,
    ) -> Flow {
        let cause = format!(
            "the agent {} failed as {}: {}",
            draft.step.agent, draft.step.role, failed.message
        );
        self.keep_unfinished(&mut change, draft, &outcome)?;
        match &outcome.stored {
            Some(turn) => change.commit.delete(&turn.name),
            None => self.threads.drop_turns(&self.stored, &mut change.commit).await?,
        }
        if let Some(order) = self.order {
            let halt = Halt::ordered(&self.stored.thread, order);
            return self.finish(change, halt, Receipt::default()).await;
        }
        let run = self.current();
        let is_late = rules::deadline(run).is_some_and(|deadline| now() >= deadline);
        self.fail(change, if is_late { rules::out_of_time(run) } else { cause }).await
    }

    /// Keeps what an agent said in a turn that made no step, since somebody may have seen it.
    pub(super) fn keep_unfinished(
        &mut self,
        change: &mut Change,
        draft: Draft,
        outcome: &pb::TurnOutcome,
    ) -> Result<(), Problem> {
        let Step { parent, agent, messages, .. } = draft.step;
        if let Some(turn) = wire::read_turn(parent, agent, messages, outcome)? {
            self.stored.thread.unfinished = Some(change.commit.object(&Object::Turn(turn)));
        }
        Ok(())
    }
}
