//! Plans as clients see them.

use threadle_plan::record::{Duty, State};
use threadle_plan::{Board, Job, JobState, Task, Verdict};
use threadle_proto::{Problem, pb, timestamp};
use threadle_service::{lookup, wire};

use super::Plans;
use super::approval::question_id;
use super::stored::{EVERY_PLAN, Stored};

/// A plan with more last tasks than this has no one result.
const RESULT_TASKS: usize = 16;

impl Stored {
    pub fn summary(&self) -> pb::Plan {
        let plan = &self.plan;
        let state = match plan.state {
            State::Running if self.is_running() => pb::PlanState::Running,
            State::Running => pb::PlanState::Idle,
            State::Failed => pb::PlanState::Failed,
            State::Ended => pb::PlanState::Ended,
            State::Cancelled => pb::PlanState::Cancelled,
        };
        pb::Plan {
            id: plan.id.to_string(),
            state: state.into(),
            reason: plan.reason.clone(),
            name: plan.name.clone(),
            title: plan.title.clone(),
            finished_count: plan.finished,
            task_count: plan.total,
            agent: plan.agent.clone(),
            cwd: plan.cwd.clone(),
            created_at: Some(timestamp(plan.created_at)),
            updated_at: Some(timestamp(plan.updated_at)),
            cursor: self.state.events,
            ..Default::default()
        }
    }
}

fn thread_id(job: &Job) -> String {
    job.thread.map(|thread| thread.to_string()).unwrap_or_default()
}

/// One job of a task. A fan-out over an empty list has none, and is shown as finished.
pub fn task(board: &Board, task: &Task, item: usize) -> pb::PlanTask {
    let (tasks, spec) = (board.tasks(), &task.spec);
    let mut view = pb::PlanTask { name: spec.name.clone(), ..Default::default() };
    if item == 0 {
        let bids = task.bids.iter().map(|&bid| &tasks[bid]).map(|bidder| pb::PlanBid {
            agent: bidder.agent().to_owned(),
            confidence: bidder.confidence(),
            reason: bidder.bid_reason().to_owned(),
            thread_id: thread_id(&bidder.jobs[0]),
        });
        (view.needs, view.bids, view.awards) =
            (spec.needs.clone(), bids.collect(), task.awards.clone());
    }
    let Some(job) = task.jobs.get(item) else {
        return pb::PlanTask { state: pb::TaskState::Finished.into(), ..view };
    };
    let state = match job.state {
        JobState::Waiting => pb::TaskState::Waiting,
        JobState::Running => pb::TaskState::Running,
        JobState::Finished => pb::TaskState::Finished,
        JobState::Failed => pb::TaskState::Failed,
        JobState::Cancelled => pb::TaskState::Cancelled,
    };
    let parent = if task.items.is_some() { Some(task) } else { task.subject.map(|it| &tasks[it]) };
    let judge =
        if task.duty == Duty::Evaluate { Some(task) } else { task.evaluator.map(|it| &tasks[it]) };
    pb::PlanTask {
        name: task.job_name(item),
        state: state.into(),
        thread_id: thread_id(job),
        parent: parent.map(|parent| parent.spec.name.clone()).unwrap_or_default(),
        agent: job.agent.clone(),
        attempts: job.attempts,
        reason: job.reason.clone(),
        step_id: wire::optional_id(job.step),
        shared_json: job.shared.clone(),
        score: judge.and_then(|judge| judge.rated("score")),
        feedback: judge.map_or("", |judge| judge.reported("feedback")).to_owned(),
        ..view
    }
}

/// `number` counts from 1.
pub fn reflection(board: &Board, number: usize) -> pb::PlanReflection {
    let (tasks, reflection) = (board.tasks(), &board.reflections()[number - 1]);
    let (reflector, revision) =
        (&tasks[reflection.reflector], reflection.revision.clone().unwrap_or_default());
    let awaits = board.awaits_approval().is_some_and(|(open, _)| open == number);
    let (state, reason) = match &reflection.verdict {
        Some(Verdict::Adopted) => (pb::ReflectionState::Revised, ""),
        Some(Verdict::Rejected(reason)) => (pb::ReflectionState::Rejected, reason.as_str()),
        None if awaits => (pb::ReflectionState::AwaitingApproval, ""),
        None => (pb::ReflectionState::Open, ""),
    };
    let replanner = reflection.replanner.map(|it| thread_id(&tasks[it].jobs[0]));
    pb::PlanReflection {
        number: number as u32,
        task: tasks[reflection.task].spec.name.clone(),
        error: reflection.error.clone(),
        failure_type: reflector.reported("failure_type").to_owned(),
        root_cause: reflector.reported("root_cause").to_owned(),
        suggested_fix: reflector.reported("suggested_fix").to_owned(),
        state: state.into(),
        reason: reason.to_owned(),
        changes: revision.changes,
        revision_json: revision.definition,
        reflector_thread_id: thread_id(&reflector.jobs[0]),
        replanner_thread_id: replanner.unwrap_or_default(),
        question_id: if awaits {
            question_id(board.id(), number).to_string()
        } else {
            String::new()
        },
    }
}

impl Plans {
    pub(super) async fn view(&self, stored: &Stored, board: &Board) -> Result<pb::Plan, Problem> {
        let jobs = |it: &Task| -> Vec<_> {
            (0..it.jobs.len().max(1)).map(|item| task(board, it, item)).collect()
        };
        let is_helper =
            |it: &&Task| matches!(it.duty, Duty::Split | Duty::Evaluate | Duty::Combine);
        let quality = board.quality();
        Ok(pb::Plan {
            tasks: board.tasks().iter().filter(|it| it.is_work()).flat_map(jobs).collect(),
            helpers: board.tasks().iter().filter(is_helper).flat_map(jobs).collect(),
            reflections: (1..=board.reflections().len()).map(|it| reflection(board, it)).collect(),
            result: self.result(board).await?,
            score: quality.map(|(score, _)| score),
            below_threshold: quality.is_some_and(|(_, is_below)| is_below),
            iterations: board.iterations(),
            ..stored.summary()
        })
    }

    async fn result(&self, board: &Board) -> Result<String, Problem> {
        let last: Vec<_> = board.last_tasks().filter(|task| task.items.is_none()).collect();
        if board.state().0 != State::Ended || last.len() > RESULT_TASKS {
            return Ok(String::new());
        }
        let mut sections = Vec::new();
        for (task, step) in last.iter().filter_map(|task| Some((task, task.jobs[0].step?))) {
            let step = self.threads.ledger.step(step).await?;
            let text = if step.body.trim().is_empty() { &step.output } else { step.body.trim() };
            sections.push(match last.len() {
                1 => text.to_owned(),
                _ => format!("## {}\n{text}", task.spec.name),
            });
        }
        Ok(sections.join("\n\n"))
    }

    pub(super) async fn get(&self, id: &str) -> Result<pb::Plan, Problem> {
        let ledger = &self.threads.ledger;
        let stored = Stored::find(ledger, id).await?;
        self.view(&stored, &self.replay(ledger, &stored).await?.board).await
    }

    pub(super) async fn list(
        &self,
        request: pb::ListPlansRequest,
    ) -> Result<pb::ListPlansResponse, Problem> {
        let size = lookup::page_size(request.page_size);
        let query = pb::ListRefsRequest {
            labels: vec![EVERY_PLAN.to_owned()],
            page_size: size as u32,
            before_position: lookup::page_position(&request.page_token)?,
            ..Default::default()
        };
        let page = self.threads.ledger.list(query).await?;
        let next_page_token =
            page.get(size - 1).map(|it| it.position.to_string()).unwrap_or_default();
        let plans = page.into_iter().map(|found| Ok(Stored::read(found)?.summary()));
        Ok(pb::ListPlansResponse { plans: plans.collect::<Result<_, Problem>>()?, next_page_token })
    }
}
