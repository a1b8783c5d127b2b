//! The one-role workflows that agent tasks and the plan's helpers run as.

use serde_json::{Value, json};
use threadle_reply::yaml::json_as_yaml;
use threadle_reply::{PLAIN, STATUS};

use crate::Spec;
use crate::record::Duty;

/// The name of the workflows of a plan's agent tasks, under which the config can bind agents.
pub fn workflow_name(plan: &str) -> String {
    format!("plan:{plan}")
}

/// A task's role has the task's name.
pub fn task(plan: &str, spec: &Spec) -> String {
    let plain = || json!({ PLAIN: true, "properties": { STATUS: { "const": "done" } } });
    let end = json!({ "role": "$END", "prompt": "Done." });
    let workflow: Value = json!({
        "name": workflow_name(plan),
        "roles": { &spec.name: { "frontmatter": spec.output.clone().unwrap_or_else(plain) } },
        "graph": {
            "$START": { "new": { "role": spec.name, "prompt": "Do the task." } },
            &spec.name: { "done": end },
        },
    });
    json_as_yaml(&workflow.to_string())
}

/// A helper's role, and its workflow.
pub fn helper(duty: Duty) -> (&'static str, &'static str) {
    match duty {
        Duty::Work => ("", ""),
        Duty::Bid => ("bidder", include_str!("roles/bidder.yaml")),
        Duty::Reflect => ("reflector", include_str!("roles/reflector.yaml")),
        Duty::Replan => ("replanner", include_str!("roles/replanner.yaml")),
        Duty::Split => ("planner", include_str!("roles/planner.yaml")),
        Duty::Evaluate => ("evaluator", include_str!("roles/evaluator.yaml")),
        Duty::Combine => ("combiner", include_str!("roles/combiner.yaml")),
    }
}
