//! The gateway's metrics. Every agent's series exist from the start, so a turn only adds to them.

use std::collections::HashMap;
use std::time::Duration;

use threadle_config::Config;
use threadle_proto::pb;
use threadle_record::Usage;
use threadle_service::metrics::{
    self, Counter, Counters, Gauge, Gauges, Histogram, Histograms, OTHER, add, labels,
    slow_histograms,
};

use crate::outcome::Fault;

#[derive(Clone, Copy)]
pub enum Outcome {
    Replied,
    Failed,
    /// It failed for a cause that may pass.
    Transient,
    /// It was stopped, lost its worker, or waits for a human.
    Interrupted,
}

impl Outcome {
    const ALL: [Self; 4] = [Self::Replied, Self::Failed, Self::Transient, Self::Interrupted];

    pub fn of(result: &Result<pb::TurnReplied, Fault>) -> Self {
        match result {
            Ok(_) => Self::Replied,
            Err(fault @ Fault::Permanent(_)) if !fault.is_stopped() => Self::Failed,
            Err(Fault::Transient { .. }) => Self::Transient,
            Err(_) => Self::Interrupted,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Replied => "replied",
            Self::Failed => "failed",
            Self::Transient => "transient",
            Self::Interrupted => "interrupted",
        }
    }
}

pub struct Metrics {
    agents: HashMap<String, AgentMetrics>,
    model_requests: Histograms,
    tool_calls: [Counter; 2],
}

pub struct AgentMetrics {
    pub active: Gauge,
    turns: [Counter; 4],
    seconds: Histogram,
    tokens: [Counter; 3],
}

impl Metrics {
    pub fn declare(config: &Config) -> Option<Self> {
        metrics::declare(|registry| {
            let mut counters = |name, help| add(registry, name, help, Counters::default());
            let turns = counters("turns", "Attempts at a turn that ended");
            let tokens = counters("tokens", "Tokens that agents used in turns");
            let tools = counters("tool_calls", "Tool calls that ended");
            let active = add(registry, "turns_active", "Turns in progress", Gauges::default());
            let seconds = add(registry, "turn_seconds", "Time that turns took", slow_histograms());
            let help = "Time that requests to models took";
            let model_requests = add(registry, "model_request_seconds", help, slow_histograms());
            let of = |agent: String| {
                let counter = |family: &Counters, name, value| {
                    family.get_or_create_owned(&labels([("agent", &agent), (name, value)]))
                };
                let series = AgentMetrics {
                    active: active.get_or_create_owned(&labels([("agent", &agent)])),
                    turns: Outcome::ALL.map(|outcome| counter(&turns, "outcome", outcome.name())),
                    seconds: seconds.get_or_create_owned(&labels([("agent", &agent)])),
                    tokens: ["input", "output", "cached"]
                        .map(|kind| counter(&tokens, "kind", kind)),
                };
                (agent, series)
            };
            let names = config.agents().map(|(name, _)| name).chain([OTHER.to_owned()]);
            let tool_calls =
                ["ok", "failed"].map(|it| tools.get_or_create_owned(&labels([("outcome", it)])));
            Self { agents: names.map(of).collect(), model_requests, tool_calls }
        })
    }

    pub fn agent(&self, name: &str) -> &AgentMetrics {
        self.agents.get(name).unwrap_or_else(|| &self.agents[&metrics::agent_label(name)])
    }

    pub fn model_request(&self, provider: &str, outcome: &str, took: Duration) {
        let labels = labels([("provider", provider), ("outcome", outcome)]);
        self.model_requests.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn tool_call(&self, is_error: bool) {
        self.tool_calls[usize::from(is_error)].inc();
    }
}

impl AgentMetrics {
    pub fn count(&self, outcome: Outcome, usage: Usage, took: Duration) {
        self.turns[outcome as usize].inc();
        self.seconds.observe(took.as_secs_f64());
        let used = [usage.input_tokens, usage.output_tokens, usage.cached_tokens];
        for (counter, tokens) in self.tokens.iter().zip(used).filter(|&(_, tokens)| tokens > 0) {
            counter.inc_by(tokens);
        }
    }
}
