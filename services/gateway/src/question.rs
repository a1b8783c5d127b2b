//! Questions to humans. Each is a record, so it can be answered at any time, through any replica.
//!
//! A question's id is derived from its turn, so a turn that is taken again finds its answer.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use threadle_config::{AgentKind, Scope};
use threadle_proto::{Problem, pb};
use threadle_record::chat::Chat;
use threadle_record::human::{Question, QuestionState};
use threadle_record::thread::{Mail, Thread};
use threadle_record::{Millis, QuestionId, canonical};
use threadle_service::auth::{self, Caller};
use threadle_service::ledger::decode;
use threadle_service::lookup::{self, Kind};
use threadle_service::{Commit, now, problems, questions, wire};
use tonic::Code;

use crate::Gateway;
use crate::outcome::Fault;
use crate::turn::Turn;

pub const ALLOW: &str = "yes";
const DENY: &str = "no";

canonical! {
    pub struct Asking {
        /// Tells it from the turn's other questions, and is the same each time that it is asked.
        pub key: String,
        pub text: String,
        pub options: Vec<String>,
        /// Only a token with the scope `approve` may answer, and only with one of the options.
        pub approval: bool,
    }
}

/// Whoever sent an answer.
#[derive(Clone)]
pub struct Answerer {
    caller: Option<Arc<Caller>>,
    is_tool: bool,
}

impl Asking {
    pub fn approval(key: String, text: String) -> Self {
        Self { key, text, options: vec![ALLOW.to_owned(), DENY.to_owned()], approval: true }
    }

    pub fn id(&self, turn: &Turn) -> QuestionId {
        let parts = [&turn.request.scope, &turn.request.work_id, &self.key, &self.text];
        QuestionId::derive(&parts.map(|part| part.as_bytes()))
    }
}

impl Answerer {
    pub fn of<T>(request: &tonic::Request<T>) -> Self {
        Self { caller: Caller::of(request), is_tool: auth::is_from_tool(request) }
    }

    fn may_answer(&self, question: &Question) -> Result<(), Problem> {
        match &self.caller {
            _ if question.approval && self.is_tool => Err(Problem::new(
                Code::PermissionDenied,
                "SCOPE_MISSING",
                "no agent's tool can approve anything",
            )),
            Some(caller) if question.approval => caller.needs(&[Scope::Approve], "an approval"),
            _ => Ok(()),
        }
    }
}

pub fn after(wait: Duration) -> Millis {
    now().saturating_add(wait.as_millis().try_into().unwrap_or(Millis::MAX))
}

impl Gateway {
    /// Returns the answer, or `None` if nobody gave one.
    ///
    /// In a thread's own turn a question has no time limit: after `grace` this fails with
    /// [`Fault::Unanswered`], which parks the turn until there is an answer. Anywhere else it waits
    /// for `[session] question_timeout`.
    pub async fn ask_human(
        &self,
        turn: &Turn,
        asking: Asking,
        grace: Duration,
    ) -> Result<Option<String>, Fault> {
        let (name, parks_at) = (Question::ref_name(asking.id(turn)), after(grace));
        let mut unasked = Some(self.new_question(turn, asking));
        loop {
            let found = self.ledger.get(&name).await?;
            let state = found.as_ref().and_then(|found| found.state).unwrap_or_default();
            let known = found.map(|found| decode::<Question>(&found.value)).transpose()?;
            let is_void = known.as_ref().is_none_or(|it| it.state == QuestionState::Withdrawn);
            let is_first_look = unasked.is_some();
            if let Some(question) = unasked.take().filter(|_| is_void) {
                questions::save(&self.ledger, &question, state.version).await?;
                continue;
            }
            let Some(question) = known else { return Ok(None) };
            match question.state {
                QuestionState::Open => {}
                QuestionState::Answered => return Ok(Some(question.answer)),
                QuestionState::TimedOut | QuestionState::Withdrawn => return Ok(None),
            }
            if is_first_look && turn.agent.kind == AgentKind::Worker {
                let at = pb::RefVersion { name: name.clone(), version: state.version };
                self.remind(&question, at).await?;
            }
            let left = question.expires_at.unwrap_or(parks_at).saturating_sub(now());
            if left > 0 {
                let mut changes = self.ledger.watch(&name, state.events);
                let _ = tokio::time::timeout(Duration::from_millis(left), changes.next()).await;
            } else if question.expires_at.is_some() {
                let question = Question { state: QuestionState::TimedOut, ..question };
                questions::save(&self.ledger, &question, state.version).await?;
            } else {
                return Err(Fault::Unanswered(pb::RefVersion { name, version: state.version }));
            }
        }
    }

    /// Tells a thread that its worker has come to an open question again. The thread may have been
    /// stopped and resumed since it first heard, and a queued turn has no other way to say so.
    async fn remind(&self, question: &Question, at: pb::RefVersion) -> Result<(), Problem> {
        let Some(thread) = question.inboxes.first() else { return Ok(()) };
        let mut commit = Commit::default();
        commit.check(at);
        commit.append(thread, pb::Log::Inbox, &Mail::Question(Box::new(question.clone())));
        problems::unless_conflict(self.ledger.commit(commit).await).map(drop)
    }

    fn new_question(&self, turn: &Turn, asking: Asking) -> Question {
        let request = &turn.request;
        let can_park = !turn.is_chat() && !turn.is_question();
        let claim = request.claim.iter().map(|claim| claim.name.clone());
        Question {
            id: asking.id(turn),
            scope: request.scope.clone(),
            in_chat: turn.is_chat(),
            session: request.session_id.clone(),
            agent: request.agent.clone(),
            role: request.context.as_ref().map(|it| it.role.clone()).unwrap_or_default(),
            text: asking.text,
            options: asking.options,
            approval: asking.approval,
            asked_at: now(),
            expires_at: (!can_park).then(|| after(self.host.config.session.question_timeout)),
            // The turn's own ref is told too, in case it waits in a worker's queue.
            inboxes: claim.chain([turn.ref_name()]).filter(|_| can_park).collect(),
            ..Question::default()
        }
    }

    pub async fn answer_question(
        &self,
        asked: pb::AnswerQuestionRequest,
        by: &Answerer,
    ) -> Result<pb::Question, Problem> {
        let request = lookup::request(&asked.request_id, "AnswerQuestion", &())?;
        problems::check_size("the answer", asked.answer.len(), self.host.config.limits.text_bytes)?;
        loop {
            let (mut question, version) = self.find_question(&asked.question_id).await?;
            by.may_answer(&question)?;
            let answer = accepted(&question, &asked.answer)?;
            if question.answer_request == request.id {
                let is_same = question.answer == answer;
                return is_same
                    .then(|| wire::question(question))
                    .ok_or_else(problems::request_id_reused);
            }
            let how = match question.state {
                QuestionState::Open => "",
                QuestionState::Answered => "has been answered",
                QuestionState::TimedOut => "has timed out",
                QuestionState::Withdrawn => "was withdrawn",
            };
            if !how.is_empty() {
                let message = format!("question {:.10} {how}", question.id);
                return Err(Problem::new(Code::FailedPrecondition, "QUESTION_CLOSED", message));
            }
            (question.state, question.answer) = (QuestionState::Answered, answer);
            question.answered_by = by.caller.as_ref().map(|it| it.name.clone()).unwrap_or_default();
            question.answer_request.clone_from(&request.id);
            if questions::save(&self.ledger, &question, version).await?.is_some() {
                return Ok(wire::question(question));
            }
        }
    }

    /// The question as it stands now, and the version of its ref.
    pub async fn find_question(&self, id: &str) -> Result<(Question, u64), Problem> {
        let found = self.ledger.find(Kind::Question, Question::REF_PREFIX, id).await?;
        Ok((current(&found)?, found.state.unwrap_or_default().version))
    }

    pub async fn list_questions(
        &self,
        asked: pb::ListQuestionsRequest,
    ) -> Result<pb::ListQuestionsResponse, Problem> {
        let scope = if asked.asked_in.is_empty() {
            String::new()
        } else {
            self.scope_of(&asked.asked_in).await?
        };
        let size = lookup::page_size(asked.page_size);
        let request = pb::ListRefsRequest {
            labels: vec![if asked.all {
                questions::label(&scope)
            } else {
                questions::open_label(&scope)
            }],
            page_size: size as u32,
            before_position: lookup::page_position(&asked.page_token)?,
            ..Default::default()
        };
        let page = self.ledger.list(request).await?;
        let mut listed = page.iter().map(current).collect::<Result<Vec<_>, _>>()?;
        listed.retain(|question| asked.all || question.state == QuestionState::Open);
        Ok(pb::ListQuestionsResponse {
            questions: listed.into_iter().map(wire::question).collect(),
            next_page_token: page
                .get(size - 1)
                .map(|last| last.position.to_string())
                .unwrap_or_default(),
        })
    }

    /// The whole id of the chat or the thread that starts with `id`.
    async fn scope_of(&self, id: &str) -> Result<String, Problem> {
        let found = match self.ledger.find(Kind::Session, Chat::REF_PREFIX, id).await {
            Err(problem) if problem.code == Code::NotFound => {
                self.ledger.find(Kind::Thread, Thread::REF_PREFIX, id).await
            }
            found => found,
        };
        Ok(found?.name.rsplit('/').next().unwrap_or_default().to_owned())
    }
}

fn current(found: &pb::Ref) -> Result<Question, Problem> {
    let question: Question = decode(&found.value)?;
    Ok(Question { state: question.state_at(now()), ..question })
}

/// The answer as the agent gets it. An approval is never guessed at.
fn accepted(question: &Question, answer: &str) -> Result<String, Problem> {
    let invalid = |message: String| Problem::new(Code::InvalidArgument, "ANSWER_INVALID", message);
    let given = answer.trim_start_matches('\u{feff}').trim();
    if given.is_empty() {
        return Err(invalid("the answer is empty".to_owned()));
    }
    if !question.approval {
        return Ok(answer.to_owned());
    }
    let chosen = question.options.iter().find(|option| option.eq_ignore_ascii_case(given));
    chosen.cloned().ok_or_else(|| {
        invalid(format!("an approval takes one of these answers: {}", question.options.join(", ")))
    })
}
