//! A role, with everything about it that does not change from one step to the next.

use threadle_reply::Schema;

#[derive(Debug)]
pub struct Role {
    pub name: String,
    pub description: String,
    pub schema: Schema,
    /// The schema as compact JSON.
    pub schema_json: String,
    /// The system prompt: the reply format, then the role. It is the same for every step, so
    /// providers can cache it.
    pub instructions: String,
    /// The statuses after which `$END` can still be reached, in declared order; all of them if it
    /// cannot. Taking them in rotation ends any workflow that can end.
    pub ending_statuses: Vec<String>,
}

/// The keys that describe a role to its agent. Any of them may be empty.
pub(crate) struct Brief<'a> {
    pub description: &'a str,
    pub goal: &'a str,
    pub capabilities: Vec<&'a str>,
    pub procedure: &'a str,
    pub output: &'a str,
}

impl Role {
    pub(crate) fn new(name: &str, brief: &Brief<'_>, schema: Schema) -> Self {
        let mut instructions = format!("{}\n## Your role: {name}\n", schema.instructions());
        for (heading, text) in [
            ("", brief.description),
            ("### Goal\n", brief.goal),
            ("### Capabilities\n", &brief.capabilities.join(", ")),
            ("### Procedure\n", brief.procedure),
            ("### Output\n", brief.output),
        ] {
            if !text.trim().is_empty() {
                instructions += &format!("\n{heading}{}\n", text.trim());
            }
        }
        Self {
            name: name.to_owned(),
            description: brief.description.to_owned(),
            schema_json: schema.json().to_string(),
            ending_statuses: schema.statuses().map(str::to_owned).collect(),
            instructions,
            schema,
        }
    }
}
