//! Reading the ids, request ids and page sizes that callers send.

use std::fmt::Display;

use prost::Message;
use threadle_proto::{Problem, pb};
use threadle_record::thread::{Request, Thread};
use threadle_record::{IdPrefix, ObjectId};
use tonic::Code;

use crate::problems;

const MAX_REQUEST_ID_BYTES: usize = 200;

/// What an id names, as errors call it.
#[derive(Clone, Copy)]
pub enum Kind {
    Thread,
    Step,
    Object,
    Session,
    Question,
    Plan,
}

impl Kind {
    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Thread => ("thread", "THREAD_NOT_FOUND", "list them with `threadle thread list`"),
            Self::Step => ("step", "STEP_NOT_FOUND", "list them with `threadle step list THREAD`"),
            Self::Plan => ("plan", "PLAN_NOT_FOUND", "list them with `threadle plan list`"),
            Self::Object => ("object", "OBJECT_NOT_FOUND", ""),
            Self::Session => {
                ("session", "SESSION_NOT_FOUND", "list them with `threadle session list`")
            }
            Self::Question => {
                ("question", "QUESTION_NOT_FOUND", "list them with `threadle question list`")
            }
        }
    }

    pub fn prefix(self, text: &str) -> Result<IdPrefix, Problem> {
        if text.trim().is_empty() {
            return Err(problems::invalid(format_args!("no {} id was given", self.words().0)));
        }
        text.parse().map_err(|_| self.not_found(format_args!("{text:.80}")))
    }

    pub fn not_found(self, id: impl Display) -> Problem {
        let (noun, reason, hint) = self.words();
        Problem::new(Code::NotFound, reason, format_args!("there is no {noun} {id}")).hint(hint)
    }

    /// The only one of the things that a prefix matched.
    pub fn only<T>(self, prefix: &IdPrefix, mut matches: Vec<T>) -> Result<T, Problem> {
        if matches.len() > 1 {
            let message =
                format!("{prefix} is ambiguous: more than one {} starts with it", self.words().0);
            let problem = Problem::new(Code::InvalidArgument, "ID_AMBIGUOUS", message);
            return Err(problem.hint("give more of the id"));
        }
        matches.pop().ok_or_else(|| self.not_found(prefix))
    }
}

/// The query that finds enough threads to tell whether a prefix is unique.
pub fn threads(id: &str) -> Result<(IdPrefix, pb::ListRefsRequest), Problem> {
    let prefix = Kind::Thread.prefix(id)?;
    let names = format!("{}{prefix}", Thread::REF_PREFIX);
    Ok((prefix, pb::ListRefsRequest { prefix: names, page_size: 2, ..Default::default() }))
}

/// A hash as the internal calls carry it. Empty bytes stand for none.
pub fn object_id(bytes: &[u8]) -> Result<Option<ObjectId>, Problem> {
    let id = (!bytes.is_empty()).then(|| bytes.try_into().map(ObjectId)).transpose();
    id.map_err(|_| problems::invalid("a hash must be 32 bytes long"))
}

pub fn page_size(asked: u32) -> usize {
    if asked == 0 { 100 } else { asked.min(1000) as usize }
}

/// The position that a list by labels goes on before. Zero starts at the newest.
pub fn page_position(token: &str) -> Result<u64, Problem> {
    if token.is_empty() { Ok(0) } else { token.parse().map_err(|_| bad_page_token()) }
}

pub fn bad_page_token() -> Problem {
    problems::invalid("the page_token is not one that this call returned")
}

/// Identifies a call to `method` by the caller's id, or a new one, and by what it asks.
pub fn request(id: &str, method: &str, asked: &impl Message) -> Result<Request, Problem> {
    if id.len() > MAX_REQUEST_ID_BYTES {
        let message = format!("a request_id may have at most {MAX_REQUEST_ID_BYTES} bytes");
        return Err(problems::invalid(message));
    }
    let id = if id.is_empty() { uuid::Uuid::new_v4().simple().to_string() } else { id.to_owned() };
    let mut content = asked.encode_to_vec();
    content.extend_from_slice(method.as_bytes());
    Ok(Request { id, fingerprint: ObjectId::of(&content).key() })
}
