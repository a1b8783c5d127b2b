//! New plans. A plan's id is a hash of its request's, so a retry finds the plan that it made.
//!
//! All that can be refused is refused here, before any task has run.

use std::collections::BTreeMap;
use std::sync::Arc;

use threadle_config::{AgentKind, REHEARSAL};
use threadle_plan::record::{Plan, Solving};
use threadle_plan::{Definition, MAX_PARALLEL, Named, Performer, workflow_name};
use threadle_proto::pb::start_plan_request::Plan as Asked;
use threadle_proto::{Problem, pb};
use threadle_record::thread::Request;
use threadle_record::{Object, ObjectId, PlanId};
use threadle_service::{Commit, heavy, now, problems, tombstone};
use tonic::Code;

use super::Plans;
use super::stored::Stored;
use crate::catalog::{parse_with, source_of};
use crate::create::title;
use crate::receipt;

const PARALLEL: u32 = 8;
const QUALITY_THRESHOLD: f64 = 0.7;
const ITERATIONS: u32 = 3;
const MAX_ITERATIONS: u32 = 10;

fn solving(options: pb::SolveOptions) -> Result<Solving, Problem> {
    let threshold = options.quality_threshold.unwrap_or(QUALITY_THRESHOLD);
    if !(0.0..=1.0).contains(&threshold) {
        return Err(problems::invalid("the quality threshold must be from 0 to 1"));
    }
    let max_iterations = match options.max_iterations {
        0 => ITERATIONS,
        count @ ..=MAX_ITERATIONS => count,
        _ => {
            let message = format!("a goal may have at most {MAX_ITERATIONS} iterations");
            return Err(problems::invalid(message));
        }
    };
    let quality_threshold = threshold.to_bits();
    Ok(Solving { adaptive: options.adaptive, quality_threshold, max_iterations })
}

impl Plans {
    pub(super) async fn start(
        self: &Arc<Self>,
        request: Request,
        asked: pb::StartPlanRequest,
    ) -> Result<pb::Plan, Problem> {
        let (threads, mut commit, at) = (&self.threads, Commit::default(), now());
        let is_goal = matches!(asked.plan, Some(Asked::Solve(_)));
        threads.check_text(
            if is_goal { "the goal" } else { "the input" },
            &asked.input,
            is_goal,
        )?;
        threads.check_agent(&asked.agent)?;
        if asked.parallel > MAX_PARALLEL {
            let message = format!("a plan may run at most {MAX_PARALLEL} tasks at once");
            return Err(problems::invalid(message));
        }
        let mut plan = Plan {
            id: PlanId::derive(&[request.id.as_bytes()]),
            title: title(&asked.input),
            input: heavy(asked.input.len(), || commit.object(&Object::Text(asked.input.clone()))),
            cwd: threads.workspace.thread_directory(&asked.cwd)?,
            agent: asked.agent,
            fingerprint: request.fingerprint,
            created_at: at,
            updated_at: at,
            ..Plan::default()
        };
        let definition = match asked.plan {
            Some(Asked::Source(source)) => self.read_file(source, &mut plan, &mut commit)?,
            Some(Asked::Solve(options)) => {
                plan.solving = Some(solving(options)?);
                Definition::for_goal()
            }
            None => return Err(problems::invalid("a plan needs a `source` or `solve`")),
        };
        self.check_default_agent(&plan, &definition)?;
        plan.workflows = self.pin(&definition, asked.workflows, &mut commit).await?;
        plan.name.clone_from(&definition.name);
        let parallel = Some(asked.parallel).filter(|&count| count > 0);
        plan.parallel = parallel.or(definition.parallel).unwrap_or(PARALLEL);

        let replay = self.set_up(&plan, definition, asked.input);
        (plan.finished, plan.total) = replay.board.progress();
        let (name, state) = (Plan::ref_name(plan.id), pb::RefState::default());
        tombstone::check_absent(&mut commit, &name);
        let stored = Stored { name, plan, state, held: false, queued: false };
        if asked.validate_only {
            return self.view(&stored, &replay.board).await;
        }
        let first = match self.take(stored.clone(), commit, Some(replay)).await? {
            Some(taken) => taken,
            None => stored.again(&threads.ledger).await?,
        };
        receipt::check_same(first.plan.fingerprint, &request)?;
        // As it was when it began, so that a retry gets the first result.
        let (created_at, updated_at) = (first.plan.created_at, first.plan.created_at);
        let plan = Plan { created_at, updated_at, ..stored.plan };
        Ok(Stored { plan, held: true, ..stored }.summary())
    }

    fn read_file(
        &self,
        source: pb::WorkflowSource,
        plan: &mut Plan,
        commit: &mut Commit,
    ) -> Result<Definition, Problem> {
        let source = source_of(Some(source));
        let objection = |named: Named<'_>| match named {
            Named::Agent(name) if plan.agent != REHEARSAL && plan.agent != name => {
                self.objection_to(name)
            }
            Named::Agent(_) | Named::Workflow(_) => None,
        };
        let limits = &self.threads.catalog.limits;
        let definition =
            parse_with(source.clone(), |files| Definition::parse(files, limits, &objection))
                .map_err(|faults| Problem::new(Code::InvalidArgument, "PLAN_INVALID", faults))?;
        plan.source = Some(commit.object(&Object::Workflow(source)));
        Ok(definition)
    }

    /// A file may name only what the config has. `PROVIDER/MODEL` would spend the operator's key on
    /// a model of the file's choosing.
    fn objection_to(&self, name: &str) -> Option<String> {
        let config = &self.threads.host.config;
        match config.agent(name) {
            Err(error) => Some(error.to_string()),
            Ok(agent) if agent.kind == AgentKind::Worker => None,
            Ok(_) if config.agents().any(|(known, _)| known == name) => None,
            Ok(_) => Some(format!(
                "a plan cannot choose the model {name:?}; add it to the config as an agent, \
                 or pass it as --agent"
            )),
        }
    }

    /// Refuses a plan that leaves an agent to a config which has none for it.
    fn check_default_agent(&self, plan: &Plan, definition: &Definition) -> Result<(), Problem> {
        let is_unnamed = |performer: &_| matches!(performer, Performer::Agent(it) if it.is_empty());
        let own = workflow_name(&definition.name);
        let tasks = definition.tasks.iter().filter(|task| is_unnamed(&task.performer));
        let mut roles: Vec<_> = tasks.map(|task| (own.as_str(), task.name.as_str())).collect();
        if definition.adaptive.enabled && definition.adaptive.reflection_agent.is_empty() {
            roles.push(("plan:reflect", "reflector"));
        }
        roles.extend(plan.solving.map(|_| ("plan:split", "planner")));
        let chosen = Some(plan.agent.as_str()).filter(|agent| !agent.is_empty());
        roles.into_iter().try_for_each(|(workflow, role)| {
            let agent = self.threads.host.config.agent_for(chosen, workflow, role);
            agent.map(drop).map_err(|error| problems::unknown_agent(&error))
        })
    }

    /// Fixes each workflow that the plan names: the one that was sent, or else the added one.
    async fn pin(
        &self,
        definition: &Definition,
        mut sent: BTreeMap<String, pb::WorkflowSource>,
        commit: &mut Commit,
    ) -> Result<Vec<(String, ObjectId)>, Problem> {
        let (catalog, mut pinned) = (&self.threads.catalog, Vec::new());
        for name in definition.workflows() {
            let id = match sent.remove(name) {
                Some(source) => catalog.take(Some(source), commit)?.id,
                None => catalog.named(name).await?.0.id,
            };
            pinned.push((name.to_owned(), id));
        }
        Ok(pinned)
    }
}
