//! Works out the next turn: whose it is, in which session and directory, and with what prompt.

use std::sync::Arc;

use threadle_proto::{Problem, pb};
use threadle_record::{
    Field, Message, Object, ObjectId, Part, Quote, RoleSession, SessionId, Speaker, Step, TurnId,
};
use threadle_service::{Commit, heavy, now, problems, telemetry, wire};
use threadle_workflow::{END, Role};

use super::Runner;
use crate::prompt::Prompt;

/// A step that lacks only its reply, and the request for that.
pub struct Draft {
    pub step: Step,
    pub request: pb::TurnRequest,
    pub started_at: u64,
    /// Names the turn's checkpoints.
    pub work: TurnId,
}

/// The inner error is a reason to suspend the thread.
type Drafted = Result<Result<Draft, String>, Problem>;

impl Runner {
    fn agent_for(&self, role: &str) -> Result<String, Problem> {
        let (thread, run) = (&self.stored.thread, self.current());
        let poked = self.place.head().filter(|_| run.poke.is_some()).map(|(_, step)| &step.agent);
        let chosen = [Some(&run.agent), poked, Some(&thread.agent)]
            .into_iter()
            .flatten()
            .find(|name| !name.is_empty());
        let agent = self.threads.host.config.agent_for(
            chosen.map(String::as_str),
            &thread.workflow_name,
            role,
        );
        agent.map(str::to_owned).map_err(|error| problems::unknown_agent(&error))
    }

    /// Refuses a run whose very first turn has no agent.
    pub fn check_agent(&self) -> Result<(), Problem> {
        let (role, run) = (&self.stored.thread.next_role, self.current());
        if run.poke.is_none() && (role == END || *role == run.until_role) {
            return Ok(());
        }
        self.threads.check_agent(&self.agent_for(role)?)
    }

    pub async fn draft(&mut self, commit: &mut Commit) -> Drafted {
        let workflow = Arc::clone(&self.place.pinned.workflow);
        let poke = self.current().poke.and_then(|text| Some((text, self.place.head()?.clone())));
        let name = poke.as_ref().map_or(&self.stored.thread.next_role, |(_, (_, step))| &step.role);
        let role = workflow
            .role(name)
            .ok_or_else(|| problems::damaged(format_args!("the workflow has no role {name}")))?;
        let agent = match self.agent_for(&role.name) {
            Ok(agent) => agent,
            Err(problem) => return Ok(Err(problem.message)),
        };
        let mut others = self.place.sessions();
        let own = others
            .iter()
            .position(|session| session.role == role.name)
            .map(|index| others.remove(index));
        let thread = &self.stored.thread;
        let mut step = Step {
            thread: thread.id,
            origin: thread.origin,
            role: role.name.clone(),
            agent,
            others,
            ..Step::default()
        };
        let mut prompt = Prompt::default();
        let (session, status) = match poke {
            Some((text, (id, head))) => {
                (step.previous, step.revises, step.number, step.turns) =
                    (head.previous, Some(id), head.number, head.turns);
                step.cwd = self.directory_of(&head);
                prompt.say(
                    "## Revise your last reply\nIt will be replaced by the one that you send now, so send all of it \
                     again, in the reply format, changed as follows.\n\n",
                );
                prompt.quote(text, Field::Body, &self.threads.patient.text(text).await?);
                (own, head.status)
            }
            None => {
                let spoken = own.as_ref().map_or(0, |own| own.turns);
                (step.previous, step.number, step.turns) =
                    (thread.head, thread.step_count + 1, spoken + 1);
                let session = own.filter(|_| !thread.resumption.fresh_session);
                if let Err(reason) =
                    self.write_prompt(&mut prompt, &mut step, session.as_ref()).await?
                {
                    return Ok(Err(reason));
                }
                let rotation = &role.ending_statuses;
                (
                    session,
                    rotation
                        .get(spoken as usize % rotation.len().max(1))
                        .cloned()
                        .unwrap_or_default(),
                )
            }
        };
        let mut draft = self.in_session(step, session, role, prompt, commit).await?;
        draft.request.rehearsal_status = status;
        Ok(Ok(draft))
    }

    /// Where the head step's role goes on working.
    fn directory_of(&self, head: &Step) -> String {
        let thread = &self.stored.thread;
        if thread.moved && head.thread != thread.id { &thread.cwd } else { &head.cwd }.clone()
    }

    async fn write_prompt(
        &mut self,
        prompt: &mut Prompt,
        step: &mut Step,
        session: Option<&RoleSession>,
    ) -> Result<Result<(), String>, Problem> {
        let (threads, thread) = (&self.threads, &self.stored.thread);
        let seen = session.map_or(0, |session| session.number);
        self.place.recall(&threads.patient, seen).await?;
        let (place, limit) = (&self.place, threads.host.config.limits.text_bytes);
        let body = place.head().map_or("", |(_, head)| &head.body);
        let route = place
            .position(thread)
            .map(|at| heavy(body.len(), || place.workflow().route(at, &place.output, body, limit)));
        let (instruction, cwd) = match (route, place.head()) {
            (Some(Err(error)), _) => return Ok(Err(error.to_string())),
            (Some(Ok(route)), _) => {
                let location = route
                    .location
                    .map(|location| threads.workspace.location(&thread.cwd, &location));
                (route.prompt, location.unwrap_or_else(|| Ok(thread.cwd.clone())))
            }
            (None, head) => (
                "You suspended the thread, and it has now been resumed. Go on with your work."
                    .to_owned(),
                Ok(head.map(|(_, head)| self.directory_of(head)).unwrap_or_default()),
            ),
        };
        step.cwd = match cwd {
            Ok(cwd) => cwd,
            Err(reason) => return Ok(Err(reason)),
        };

        prompt.say(&step.progress());
        if session.is_none() {
            match &place.task {
                Some(task) => prompt.section("Task", place.origin.task, task),
                None => prompt.section(
                    "Task",
                    place.origin.task,
                    &threads.patient.text(place.origin.task).await?,
                ),
            }
        }
        prompt.steps(place.recent(), seen);
        heavy(instruction.len(), || prompt.instruction(&instruction, place.head(), &place.output));
        for &note in &thread.resumption.notes {
            prompt.say("\n\n");
            prompt.section(
                "Added when the thread was resumed",
                note,
                &threads.patient.text(note).await?,
            );
        }
        Ok(Ok(()))
    }

    /// Puts the step in the role's session, or in a new one, and writes the gateway's request.
    async fn in_session(
        &mut self,
        mut step: Step,
        session: Option<RoleSession>,
        role: &Role,
        prompt: Prompt,
        commit: &mut Commit,
    ) -> Result<Draft, Problem> {
        let mut earlier: Option<SessionId> = None;
        step.session_began = step.number;
        if let Some(session) = &session {
            let (agent, id) = self.place.speaker(&self.threads.patient, session).await?;
            step.parent = Some(session.tip);
            if agent == step.agent {
                (step.session_began, earlier) = (session.began, Some(id));
            }
        } else {
            let stored = commit.object(&Object::Text(role.instructions.clone()));
            let quote = Quote {
                source: Some(stored),
                field: Field::Body,
                length: role.instructions.len() as u64,
            };
            step.messages.push(Message::of(Speaker::System, vec![Part::Quote(quote)]));
        }
        step.messages.push(Message::of(Speaker::User, prompt.parts));

        let (thread, run, session_id) = (&self.stored.thread, self.current(), step.session_id());
        let (kind, asked_by) = if run.poke.is_some() {
            (pb::TurnKind::Poke, run.request.id.as_str())
        } else {
            (pb::TurnKind::Step, "")
        };
        let tip = step.parent.map_or(Vec::new(), |tip| tip.0.to_vec());
        let asked = [
            kind.as_str_name().as_bytes(),
            &thread.id.0,
            step.agent.as_bytes(),
            &tip,
            prompt.text.as_bytes(),
            asked_by.as_bytes(),
        ];
        // All but the prompt, so that `resume` can add to that and still find the finished work.
        let (head, fresh) =
            (thread.head.unwrap_or_default(), u8::from(thread.resumption.fresh_session));
        let work = TurnId::derive(&[asked[0], asked[1], asked[2], &head.0, &[fresh], asked[5]]);
        let context = pb::TurnContext {
            thread_id: thread.id.to_string(),
            role: step.role.clone(),
            step_number: step.number,
            role_turns: step.turns - 1,
            previous_output_json: self.output_of(step.previous).await?,
            labels: thread.labels.iter().cloned().collect(),
        };
        let request = pb::TurnRequest {
            turn_id: TurnId::derive(&asked).to_string(),
            kind: kind.into(),
            scope: context.thread_id.clone(),
            claim: Some(self.stored.claim()),
            agent: step.agent.clone(),
            session_id: session_id.to_string(),
            tip,
            first: earlier != Some(session_id),
            forked_from: earlier
                .filter(|&id| id != session_id)
                .map(|id| id.to_string())
                .unwrap_or_default(),
            instructions: role.instructions.clone(),
            task: self.place.origin.task.0.to_vec(),
            prompt: prompt.text,
            schema_json: role.schema_json.clone(),
            cwd: step.cwd.clone(),
            permissions: thread.permissions.clone(),
            context: Some(context),
            failures: run.failures,
            resumed: self.resumed,
            requester: run.request.id.clone(),
            traceparent: telemetry::traceparent(),
            work_id: work.to_string(),
            notes: thread.notes.iter().map(wire::note).collect(),
            ..Default::default()
        };
        Ok(Draft { step, request, started_at: now(), work })
    }

    async fn output_of(&self, step: Option<ObjectId>) -> Result<String, Problem> {
        match step {
            Some(id) if step != self.stored.thread.head => {
                Ok(self.threads.patient.step(id).await?.output)
            }
            Some(_) => Ok(self.place.output_json()),
            None => Ok(String::new()),
        }
    }
}
