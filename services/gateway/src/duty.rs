//! Turns in which a model works for Threadle itself, and is equipped for that alone.

use std::sync::Arc;

use threadle_config::{Agent, AgentKind, Config, Llm, Tools};
use threadle_operate::supervisor::lacks_pull;
use threadle_proto::pb::Duty;
use threadle_record::{Message, ToolCall};

/// The agent with the tools and the context that its duty gives it.
pub fn equip(config: &Config, agent: Arc<Agent>, duty: Duty) -> Arc<Agent> {
    let llm = match (&agent.kind, duty) {
        (AgentKind::Llm(llm), Duty::Upkeep) => {
            Llm { tools: Tools::default(), system: None, ..llm.clone() }
        }
        (AgentKind::Llm(llm), Duty::Supervise) => config.status.supervisor(llm),
        _ => return agent,
    };
    Arc::new(Agent { kind: AgentKind::Llm(llm), ..Agent::clone(&agent) })
}

/// Why its duty forbids a call that follows the turn's `earlier` messages, if it does.
pub fn objection(duty: Duty, call: &ToolCall, earlier: &[Message]) -> Option<String> {
    if duty != Duty::Supervise {
        return None;
    }
    let earlier = earlier.iter().flat_map(Message::tool_calls);
    lacks_pull((&call.name, &call.arguments), earlier.map(|it| (&*it.name, &*it.arguments)))
}
