//! The kinds of agent, each of which can say one thing when given the conversation so far.

mod command;
mod llm;
mod rehearsal;
mod worker;

use threadle_config::{Command, Llm};
use threadle_record::{Message, Speaker, Usage};
use threadle_reply::Schema;

use crate::Gateway;
use crate::live::Live;
use crate::outcome::Fault;
use crate::turn::Turn;
use crate::workers::Seat;

pub enum Adapter<'a> {
    Llm(&'a Llm),
    Command(&'a Command),
    Rehearsal,
    Worker(&'a Seat),
}

pub struct Attempt<'a> {
    pub turn: &'a Turn,
    pub schema: Option<&'a Schema>,
    /// This turn's messages after its prompt: rejected replies, and requests to repair them.
    pub earlier: &'a [Message],
    pub repair: Option<&'a Repair>,
}

pub struct Repair {
    /// From 1.
    pub number: u32,
    pub rejected: String,
}

pub enum Said {
    Text(Message),
    Structured { output_json: String, body: String },
}

impl Said {
    pub fn text(text: String) -> Self {
        Self::Text(Message::new(Speaker::Assistant, text))
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(message) => message.text_bytes(),
            Self::Structured { output_json, body } => output_json.len() + body.len(),
        }
    }

    pub fn into_message(self) -> Message {
        match self {
            Self::Text(message) => message,
            Self::Structured { output_json, body } => {
                Message::new(Speaker::Assistant, format!("---\n{output_json}\n---\n{body}"))
            }
        }
    }
}

impl Adapter<'_> {
    /// Dropping the future cancels the agent's work.
    pub async fn say(
        &self,
        gateway: &Gateway,
        attempt: &Attempt<'_>,
        live: &Live,
    ) -> Result<(Said, Usage), Fault> {
        match self {
            Self::Llm(llm) => Box::pin(llm::say(gateway, llm, attempt, live)).await,
            Self::Command(command) => Ok((
                Box::pin(command::say(gateway, command, attempt, live)).await?,
                Usage::default(),
            )),
            Self::Rehearsal => Ok((rehearsal::say(attempt, live)?, Usage::default())),
            Self::Worker(seat) => worker::say(gateway, seat, attempt, live).await,
        }
    }
}
