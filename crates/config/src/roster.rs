//! Every agent that a name can stand for, and the roles that are bound to them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use wildmatch::WildMatch;

use crate::error::nearest;
use crate::mcp::{McpServer, McpServers};
use crate::provider::Providers;
use crate::table::{Result, Table};
use crate::value::Value;
use crate::{Acp, Agent, AgentError, AgentKind, KnownAgent, Llm};

/// The name of the built-in agent that needs no model.
pub const REHEARSAL: &str = "rehearsal";

const WILDCARDS: [char; 2] = ['*', '?'];

#[derive(Clone, Debug)]
pub(crate) struct Roster {
    named: BTreeMap<String, Arc<Agent>>,
    /// The most specific comes first.
    patterns: Vec<(WildMatch, Arc<Agent>)>,
    providers: Providers,
    servers: McpServers,
    /// Workflow, then role, to agent name.
    bindings: BTreeMap<String, BTreeMap<String, String>>,
    turn_time: Duration,
}

impl Roster {
    pub fn read(root: &Table<'_>, turn_time: Duration) -> Result<Self> {
        let rehearsal = Agent::with_defaults(AgentKind::Rehearsal, turn_time);
        let mut roster = Self {
            named: BTreeMap::from([(REHEARSAL.to_owned(), Arc::new(rehearsal))]),
            patterns: Vec::new(),
            providers: Providers::read(root.table("providers")?)?,
            servers: McpServer::read_all(root.table("mcp")?)?,
            bindings: BTreeMap::new(),
            turn_time,
        };
        let agents = root.table("agents")?;
        for (name, value) in agents.values() {
            roster.add(name, &value)?;
        }
        roster.patterns.sort_by_cached_key(|(pattern, _)| {
            let text = pattern.pattern();
            let literals = text.chars().filter(|letter| !WILDCARDS.contains(letter)).count();
            (Reverse(literals), text.matches('*').count(), text)
        });

        for known in KnownAgent::ALL {
            if roster.find(known.name()).is_none() {
                let kind = AgentKind::Acp(Arc::new(Acp::running(known.command())));
                let agent = Arc::new(Agent::with_defaults(kind, turn_time));
                roster.named.insert(known.name().to_owned(), agent);
            }
        }

        // An agent may be named before it is defined, so references are checked last.
        for (_, agent) in agents.values() {
            agent.table()?.get("ask_with", |name| roster.reference(name))?;
        }
        for (workflow, value) in root.table("workflows")?.values() {
            let roles = value.table()?.only(&["agents"])?.table("agents")?;
            let bound =
                roles.values().map(|(role, name)| Ok((role.to_owned(), roster.reference(&name)?)));
            let bound = bound.collect::<Result<_>>()?;
            roster.bindings.insert(workflow.to_owned(), bound);
        }
        Ok(roster)
    }

    fn add(&mut self, name: &str, value: &Value<'_>) -> Result<()> {
        if name.is_empty() {
            return Err(value.error("has an empty name"));
        }
        let agent = Agent::read(value.table()?, &self.providers, &self.servers, self.turn_time)?;
        let agent = Arc::new(agent);
        if !name.contains(WILDCARDS) {
            self.named.insert(name.to_owned(), agent);
        } else if agent.kind == AgentKind::Worker {
            self.patterns.push((WildMatch::new(name), agent));
        } else {
            return Err(value.error("is a name pattern, which only `kind = \"worker\"` allows"));
        }
        Ok(())
    }

    /// Reads the name of an agent that must exist.
    pub fn reference(&self, value: &Value<'_>) -> Result<String> {
        let name = value.string()?;
        self.agent(&name).map_err(|error| value.error(format!("cannot be used: {error}")))?;
        Ok(name)
    }

    fn find(&self, name: &str) -> Option<&Arc<Agent>> {
        let by_pattern = || self.patterns.iter().find(|(pattern, _)| pattern.matches(name));
        self.named.get(name).or_else(|| by_pattern().map(|(_, agent)| agent))
    }

    pub fn agent(&self, name: &str) -> std::result::Result<Arc<Agent>, AgentError> {
        if let Some(agent) = self.find(name) {
            return Ok(Arc::clone(agent));
        }
        let llm = Llm::named(name, &self.providers).ok_or_else(|| AgentError::Unknown {
            name: name.to_owned(),
            nearest: self.nearest(name),
            choices: self.choices(),
        })?;
        Ok(Arc::new(Agent::with_defaults(AgentKind::Llm(llm), self.turn_time)))
    }

    pub fn entry_of(&self, name: &str) -> Option<String> {
        let by_pattern = || self.patterns.iter().find(|(pattern, _)| pattern.matches(name));
        let named = self.named.contains_key(name).then(|| name.to_owned());
        named.or_else(|| by_pattern().map(|(pattern, _)| pattern.pattern()))
    }

    pub fn providers(&self) -> &Providers {
        &self.providers
    }

    pub fn servers(&self) -> &McpServers {
        &self.servers
    }

    pub fn binding(&self, workflow: &str, role: &str) -> Option<&str> {
        self.bindings.get(workflow)?.get(role).map(String::as_str)
    }

    pub fn bound(&self) -> impl Iterator<Item = &str> {
        self.bindings.values().flat_map(|roles| roles.values().map(String::as_str))
    }

    pub fn agents(&self) -> impl Iterator<Item = (String, &Agent)> {
        let patterns = self.patterns.iter().map(|(pattern, agent)| (pattern.pattern(), &**agent));
        self.named.iter().map(|(name, agent)| (name.clone(), &**agent)).chain(patterns)
    }

    pub fn choices(&self) -> String {
        let models = self.providers.names().into_iter().map(|name| format!("{name}/MODEL"));
        self.agents().map(|(name, _)| name).chain(models).collect::<Vec<_>>().join(", ")
    }

    fn nearest(&self, name: &str) -> Option<String> {
        let is_close = |(_, likeness): &(&str, f64)| *likeness > 0.8;
        match name.split_once('/') {
            Some((_, "")) => None,
            Some((provider, model)) => nearest(provider, self.providers.names())
                .filter(is_close)
                .map(|(provider, _)| format!("{provider}/{}", model.escape_debug())),
            None => nearest(name, self.named.keys().map(String::as_str))
                .filter(is_close)
                .map(|(name, _)| name.to_owned()),
        }
    }
}
