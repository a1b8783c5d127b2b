//! The tools with which an agent drives Threadle itself.
//!
//! Each is written once, over the public [`Client`], so it can do no more than that client may and
//! serves any host that calls tools: a chat, the supervisor or the MCP server. Each says whether it
//! changes anything, and none can approve. To add one, write an [`Operation`] and list it in
//! [`operating`].

pub mod bus;
mod operation;
mod plans;
mod read;
mod report;
mod start;
mod status;
mod steer;
pub mod supervisor;
mod talk;
mod wait;

use std::sync::Arc;

use threadle_client::Client;
use threadle_tools::Tool;

use crate::operation::{Operation, tool};

/// The tools of the grant `operate`, which the MCP server offers too.
pub fn operating(client: &Client) -> Vec<Arc<dyn Tool>> {
    vec![
        tool::<start::ListWorkflows>(client),
        tool::<start::StartWorkflow>(client),
        tool::<start::StartPlan>(client),
        tool::<wait::Wait>(client),
        tool::<status::ListStatuses>(client),
        tool::<status::ReadStatus>(client),
        tool::<read::ListThreads>(client),
        tool::<read::ListPlans>(client),
        tool::<read::ListSteps>(client),
        tool::<read::ReadStep>(client),
        tool::<read::ReadThread>(client),
        tool::<read::ReadSession>(client),
        tool::<talk::AskStep>(client),
        tool::<talk::BtwAsk>(client),
        tool::<talk::BtwNote>(client),
        tool::<talk::ListQuestions>(client),
        tool::<talk::AnswerQuestion>(client),
        tool::<steer::Poke>(client),
        tool::<steer::ForkStep>(client),
        tool::<steer::Pause>(client),
        tool::<steer::Resume>(client),
        tool::<steer::Cancel>(client),
    ]
}

/// The one tool of the grant `plans`.
pub fn planning(client: &Client) -> Vec<Arc<dyn Tool>> {
    vec![tool::<plans::Call>(client)]
}
