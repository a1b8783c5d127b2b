//! Questions about a past step, answered in a lasting fork of its session.
//!
//! The fork starts at the step's own tip, so it never sees a later turn, and nothing but the fork's
//! own ref ever points into it, so the thread never sees the question.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message as _;
use threadle_config::{Agent, AgentKind};
use threadle_proto::pb::turn_outcome::Kind;
use threadle_proto::{Problem, pb};
use threadle_record::thread::Request;
use threadle_record::{Message, Object, ObjectId, SessionId, Speaker, TurnId, canonical};
use threadle_service::ledger::decode;
use threadle_service::{Commit, Mode, lookup, problems, telemetry, wire};
use tonic::Code;

use crate::Gateway;
use crate::line::{Joined, LIVENESS_CHECK, Ticket, displaced};
use crate::live::Live;
use crate::turn::work_name;

/// Longer than a worker's longest wait between two tries to connect.
const WORKER_RETURNS_WITHIN: Duration = Duration::from_secs(5);

canonical! {
    pub struct Fork {
        pub agent: String,
        pub session: SessionId,
        /// The last answer. Absent before the first.
        tip: Option<ObjectId>,
        questions: u32,
    }
}

pub fn fork_prefix(scope: &str) -> String {
    format!("fork/{scope}/")
}

/// A question whose agent has been chosen.
struct Question {
    asked: pb::AskRequest,
    request: Request,
    step: ObjectId,
    agent: String,
    method: pb::AnswerMethod,
    fork_name: String,
}

impl Gateway {
    pub async fn ask(&self, asked: pb::AskRequest, live: &Live) -> Result<pb::Answer, Problem> {
        let request = lookup::request(&asked.request_id, "Ask", &asked)?;
        let step =
            lookup::object_id(&asked.tip)?.ok_or_else(|| problems::invalid("no step was given"))?;
        let (agent, method) = match self.answerer(&asked).await {
            Ok(answerer) => answerer,
            // A request that was answered needs nobody to answer it again.
            Err(_) => match self.earlier_result(&Ticket::new(&asked.scope, "", &request)).await? {
                Some(answer) => return stored_answer(&answer),
                None => self.await_answerer(&asked).await?,
            },
        };
        let fork = if asked.fork.is_empty() { step.to_string() } else { asked.fork.clone() };
        let fork_name = format!("{}{fork}/{agent}", fork_prefix(&asked.scope));
        let ticket = match self.join_line(Ticket::new(&asked.scope, &fork_name, &request)).await? {
            Joined::InLine(ticket) => ticket,
            Joined::Done(answer) => return stored_answer(&answer),
        };
        let answer = self
            .answer(&Question { asked, request, step, agent, method, fork_name }, &ticket, live)
            .await;
        if answer.is_err() {
            self.leave_line(ticket.at).await?;
        }
        answer
    }

    /// A worker that is between gateways is given a moment to return.
    async fn await_answerer(
        &self,
        asked: &pb::AskRequest,
    ) -> Result<(String, pb::AnswerMethod), Problem> {
        let name = if asked.agent.is_empty() { &asked.own_agent } else { &asked.agent };
        let may_return = self.host.mode == Mode::Server
            && self.host.config.agent(name).is_ok_and(|agent| agent.kind == AgentKind::Worker);
        let began = Instant::now();
        loop {
            let was_away = may_return && !self.worker_counts().await?.contains_key(name);
            match self.answerer(asked).await {
                Err(_) if was_away && began.elapsed() < WORKER_RETURNS_WITHIN => {
                    tokio::time::sleep(LIVENESS_CHECK).await
                }
                found => return found,
            }
        }
    }

    /// Who may answer for an agent, best first: itself, its `ask_with`, and the default agent.
    pub fn answerers(&self, own: &str) -> Vec<(String, Arc<Agent>)> {
        let config = &self.host.config;
        let ask_with = config.agent(own).ok().and_then(|own| own.ask_with.clone());
        let names = [Some(own.to_owned()), ask_with, config.default_agent.clone()];
        let found = |name: String| config.agent(&name).ok().map(|agent| (name, agent));
        names.into_iter().flatten().filter_map(found).collect()
    }

    async fn answerer(
        &self,
        asked: &pb::AskRequest,
    ) -> Result<(String, pb::AnswerMethod), Problem> {
        let config = &self.host.config;
        let candidates = match asked.agent.as_str() {
            "" => self.answerers(&asked.own_agent),
            name => {
                let agent = config.agent(name).map_err(|error| problems::unknown_agent(&error))?;
                vec![(name.to_owned(), agent)]
            }
        };
        for (name, agent) in &candidates {
            let (is_fit, has_session) = match &agent.kind {
                AgentKind::Llm(_) | AgentKind::Rehearsal => (true, true),
                AgentKind::Acp(acp) => (crate::coding::answers_questions(acp, &asked.cwd), true),
                AgentKind::Command(command) => (command.answers_questions, false),
                AgentKind::Worker => (self.worker_answers_questions(name).await?, true),
            };
            if is_fit {
                let forks = has_session && *name == asked.own_agent;
                return Ok((
                    name.clone(),
                    if forks { pb::AnswerMethod::Fork } else { pb::AnswerMethod::Transcript },
                ));
            }
        }
        let name = if asked.agent.is_empty() { &asked.own_agent } else { &asked.agent };
        let message =
            format!("the agent {name} is not known to answer questions without changing anything");
        Err(Problem::new(Code::FailedPrecondition, "NO_ANSWERER", message).hint(
            "have a model answer from the transcript, with --agent or the agent's `ask_with`, \
             or set `answers_questions = true` on a command that can",
        ))
    }

    async fn answer(
        &self,
        question: &Question,
        ticket: &Ticket,
        live: &Live,
    ) -> Result<pb::Answer, Problem> {
        tokio::select! {
            waited = self.wait_in_line(ticket) => waited?,
            () = live.unwanted() => return Err(failed("the question was withdrawn")),
        }
        let mut commit = Commit::default();
        let (mut fork, version) = self.fork(question, &mut commit).await?;
        let request = turn_request(question, &fork, ticket);
        commit.delete(&work_name(&request.scope, &request.work_id));
        let prompt = vec![Message::new(Speaker::User, request.prompt.as_str())];
        let outcome = self.until_settled(request, live).await?;
        let parent = Some(fork.tip.unwrap_or(question.step));
        let turn = wire::read_turn(parent, question.agent.clone(), prompt, &outcome)?;
        // Only now is it known whether a coding agent could fork.
        let seeded = turn.as_ref().and_then(|turn| Some(turn.messages.last()?.bookmark()?.seeded));
        let method =
            if seeded == Some(true) { pb::AnswerMethod::Transcript } else { question.method };
        if seeded.is_some() {
            self.delete_expired_forks().await?;
        }
        if let Some(stored) = &outcome.stored {
            commit.delete(&stored.name);
        }
        // An answer that was cut short stays in the fork, because the person has seen it.
        if let Some(turn) = turn {
            fork.tip = Some(commit.object(&Object::Turn(turn)));
            fork.questions += 1;
        }
        commit.write(&question.fork_name, version, &fork);
        let answer = match outcome.kind {
            Some(Kind::Replied(replied)) => Ok(pb::Answer {
                answer: if replied.output_json.is_empty() {
                    replied.body
                } else {
                    replied.output_json
                },
                agent: question.agent.clone(),
                method: method.into(),
                session_id: fork.session.to_string(),
                questions: fork.questions,
                usage: outcome.usage,
            }),
            Some(Kind::Failed(pb::TurnFailed { message })) => Err(failed(format_args!(
                "the agent {} could not answer: {message}",
                question.agent
            ))),
            Some(Kind::Parked(_)) | None => Err(failed("the question was withdrawn")),
        };
        match &answer {
            Ok(answer) => ticket.finish(&mut commit, answer.encode_to_vec()),
            Err(_) => commit.check(ticket.at.clone()),
        }
        problems::unless_conflict(self.ledger.commit(commit).await)?.ok_or_else(displaced)?;
        answer
    }

    /// The fork to continue, or a new one, and the version of its ref.
    async fn fork(&self, question: &Question, commit: &mut Commit) -> Result<(Fork, u64), Problem> {
        let found = self.ledger.get(&question.fork_name).await?;
        let version = found.as_ref().and_then(|found| found.state).unwrap_or_default().version;
        match found.map(|found| decode::<Fork>(&found.value)).transpose()? {
            Some(fork) if !question.asked.reset => return Ok((fork, version)),
            Some(old) => {
                self.close_session(commit, &old.agent, &old.session.to_string());
                self.delete_own_fork(&question.asked.scope, &old.session.to_string()).await?;
            }
            None => {}
        }
        let session = SessionId::derive(&[question.fork_name.as_bytes(), &version.to_le_bytes()]);
        Ok((Fork { agent: question.agent.clone(), session, ..Fork::default() }, version))
    }
}

fn stored_answer(result: &[u8]) -> Result<pb::Answer, Problem> {
    pb::Answer::decode(result).map_err(problems::damaged)
}

fn failed(message: impl std::fmt::Display) -> Problem {
    Problem::new(Code::Aborted, "ASK_FAILED", message)
}

fn turn_request(question: &Question, fork: &Fork, ticket: &Ticket) -> pb::TurnRequest {
    let asked = &question.asked;
    let tip = fork.tip.unwrap_or(question.step);
    let prompt = match asked.schema_json.is_empty() {
        true => format!(
            "This is a question about your reply above, not a new task. Answer it in plain text, \
             with no frontmatter, and change nothing.\n\n{}",
            asked.question
        ),
        false => asked.question.clone(),
    };
    let branches = fork.tip.is_none() && question.method == pb::AnswerMethod::Fork;
    let turn_id =
        TurnId::derive(&[b"question", &fork.session.0, &tip.0, question.request.id.as_bytes()]);
    pb::TurnRequest {
        turn_id: turn_id.to_string(),
        work_id: turn_id.to_string(),
        kind: pb::TurnKind::Question.into(),
        scope: asked.scope.clone(),
        claim: Some(ticket.at.clone()),
        agent: question.agent.clone(),
        session_id: fork.session.to_string(),
        tip: tip.0.to_vec(),
        first: fork.tip.is_none(),
        forked_from: if branches { asked.session_id.clone() } else { String::new() },
        instructions: asked.instructions.clone(),
        task: asked.task.clone(),
        prompt,
        schema_json: asked.schema_json.clone(),
        cwd: asked.cwd.clone(),
        context: asked.context.clone(),
        resumed: true,
        requester: question.request.id.clone(),
        traceparent: telemetry::traceparent(),
        ..Default::default()
    }
}
