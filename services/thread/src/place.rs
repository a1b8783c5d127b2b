//! Where a thread stands in its workflow, and the little of its history that the next step needs.

use std::collections::{HashMap, VecDeque};

use threadle_proto::Problem;
use threadle_record::thread::Thread;
use threadle_record::{Object, ObjectId, Origin, RoleSession, SessionId, Step};
use threadle_service::{Ledger, problems};
use threadle_workflow::{END, Output, Position, SUSPEND, Target, Workflow};

use crate::Threads;
use crate::catalog::Pinned;
use crate::prompt;

pub struct Place {
    pub pinned: Pinned,
    pub origin: Origin,
    /// The latest steps, newest first, without their messages.
    recent: VecDeque<(ObjectId, Step)>,
    /// The head step's output.
    pub output: Output,
    /// The agent and the session of each role's latest step, as far as they have been needed.
    speakers: HashMap<String, (String, SessionId)>,
    /// The task, if it has not had to be read.
    pub task: Option<String>,
}

pub fn read_output(json: &str) -> Result<Output, Problem> {
    serde_json::from_str(json).map_err(problems::damaged)
}

impl Threads {
    pub async fn place(
        &self,
        ledger: &Ledger,
        origin: ObjectId,
        head: Option<ObjectId>,
    ) -> Result<Place, Problem> {
        let Object::Origin(origin) = ledger.object(origin).await? else {
            return Err(problems::damaged(format_args!("{origin} is not a thread's origin")));
        };
        let mut place = Place::new(self.catalog.pinned(origin.workflow).await?, origin);
        if let Some(id) = head {
            let step = ledger.step(id).await?;
            let output = read_output(&step.output)?;
            place.advance(id, step, output);
        }
        Ok(place)
    }
}

impl Place {
    pub fn new(pinned: Pinned, origin: Origin) -> Self {
        Self {
            pinned,
            origin,
            recent: VecDeque::new(),
            output: Output::new(),
            speakers: HashMap::new(),
            task: None,
        }
    }

    pub fn workflow(&self) -> &Workflow {
        &self.pinned.workflow
    }

    pub fn head(&self) -> Option<&(ObjectId, Step)> {
        self.recent.front()
    }

    pub fn output_json(&self) -> String {
        self.head().map(|(_, step)| step.output.clone()).unwrap_or_default()
    }

    /// Makes a step the head.
    pub fn advance(&mut self, id: ObjectId, mut step: Step, output: Output) {
        if step.revises.is_some() {
            self.recent.pop_front();
        }
        step.messages = Vec::new();
        self.speakers.insert(step.role.clone(), (step.agent.clone(), step.session_id()));
        self.recent.push_front((id, step));
        self.output = output;
    }

    /// The reason that the head step gave for suspending the thread, if it did.
    pub fn suspension(&self) -> Option<String> {
        self.head().filter(|(_, step)| step.status == SUSPEND)?;
        Some(
            self.output
                .get("reason")
                .and_then(|reason| reason.as_str())
                .unwrap_or_default()
                .to_owned(),
        )
    }

    /// The edge to take, or `None` if the head step's role is to go on.
    pub fn position(&self, thread: &Thread) -> Option<Position<'_>> {
        match self.head() {
            _ if thread.resumption.restart => Some(Position::Resume),
            None => Some(Position::Start),
            Some((_, step)) if step.status == SUSPEND => None,
            Some((_, step)) => Some(Position::After { role: &step.role, status: &step.status }),
        }
    }

    pub fn next_role(&self, thread: &Thread) -> Result<String, Problem> {
        let Some(position) = self.position(thread) else {
            return Ok(self.head().map(|(_, step)| step.role.clone()).unwrap_or_default());
        };
        Ok(match self.workflow().target(position).map_err(problems::damaged)? {
            Target::Role(role) => role.name.clone(),
            Target::End => END.to_owned(),
        })
    }

    pub fn sessions(&self) -> Vec<RoleSession> {
        self.head().map(|(id, step)| step.sessions(*id)).unwrap_or_default()
    }

    /// The agent that made a session's latest step, and the id that the session had then.
    pub async fn speaker(
        &mut self,
        ledger: &Ledger,
        session: &RoleSession,
    ) -> Result<(String, SessionId), Problem> {
        if let Some(known) = self.speakers.get(&session.role) {
            return Ok(known.clone());
        }
        let step = ledger.step(session.tip).await?;
        let id = step.session_id();
        Ok((step.agent, id))
    }

    /// Keeps at hand just the steps after number `after` that a prompt has room for, and the head.
    pub async fn recall(&mut self, ledger: &Ledger, after: u32) -> Result<(), Problem> {
        let (mut kept, mut chars) = (0, 0);
        while let Some((_, step)) = self.recent.get(kept) {
            kept += 1;
            chars += prompt::chars_of(step);
            let wanted =
                step.previous.filter(|_| step.number - 1 > after && chars < prompt::HISTORY_CHARS);
            let Some(previous) = wanted else { break };
            if kept == self.recent.len() {
                let step = Step { messages: Vec::new(), ..ledger.step(previous).await? };
                self.recent.push_back((previous, step));
            }
        }
        self.recent.truncate(kept);
        Ok(())
    }

    /// The steps at hand, newest first.
    pub fn recent(&self) -> impl Iterator<Item = &(ObjectId, Step)> {
        self.recent.iter()
    }
}
