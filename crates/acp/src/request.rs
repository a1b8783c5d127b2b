//! What an agent may ask in the middle of a turn: for permission, or for a form to be filled in.

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionResponse,
    SelectedPermissionOutcome,
};
use serde_json::{Map, Value, json};

/// Claude Code pairs each choice with a field of this suffix, for an answer of one's own.
const OWN_ANSWER: &str = "_custom";

pub struct Permission {
    /// What the agent wants to do, for a human to judge.
    pub action: String,
    pub(crate) options: Vec<PermissionOption>,
    pub(crate) responder: Responder,
}

impl Permission {
    /// The answer is for this once: an agent may write a lasting one into the user's settings.
    pub fn answer(self, allowed: bool) {
        let kind = if allowed {
            PermissionOptionKind::AllowOnce
        } else {
            PermissionOptionKind::RejectOnce
        };
        let option = self.options.iter().find(|option| option.kind == kind);
        let selected = option.map(|it| SelectedPermissionOutcome::new(it.option_id.clone()));
        self.respond(
            selected
                .map_or(RequestPermissionOutcome::Cancelled, RequestPermissionOutcome::Selected),
        );
    }

    /// For a prompt that is being cancelled.
    pub fn withdraw(self) {
        self.respond(RequestPermissionOutcome::Cancelled);
    }

    fn respond(self, outcome: RequestPermissionOutcome) {
        // If the process is gone, the prompt says so.
        let _ = self.responder.respond(json!(RequestPermissionResponse::new(outcome)));
    }
}

pub struct Form {
    /// With none, the agent only wants a yes or a no, and one stands in for that.
    pub fields: Vec<Field>,
    properties: Map<String, Value>,
    responder: Responder,
}

pub struct Field {
    pub question: String,
    pub options: Vec<String>,
    name: String,
}

impl Form {
    pub(crate) fn new(params: &Value, responder: Responder) -> Self {
        let message = params["message"].as_str().unwrap_or_default();
        let properties = params["requestedSchema"]["properties"].as_object().cloned();
        let properties = properties.unwrap_or_default();
        let is_paired = |name: &str| {
            name.strip_suffix(OWN_ANSWER).is_some_and(|name| properties.contains_key(name))
        };
        let field = |(name, schema): (&String, &Value)| {
            let label = schema["description"].as_str().or(schema["title"].as_str()).unwrap_or(name);
            let options = choices(schema).into_iter().map(|(title, _)| title).collect();
            Field { question: format!("{message}\n{label}"), options, name: name.clone() }
        };
        let mut fields: Vec<_> =
            properties.iter().filter(|(name, _)| !is_paired(name)).map(field).collect();
        if fields.is_empty() {
            let options = vec!["yes".to_owned(), "no".to_owned()];
            fields.push(Field { question: message.to_owned(), options, name: String::new() });
        }
        Self { fields, properties, responder }
    }

    /// Takes one answer for each field, and declines the form if one does not fit.
    pub fn answer(self, answers: &[String]) {
        let content: Option<Map<_, _>> = if self.properties.is_empty() {
            answers.first().filter(|it| it.trim().eq_ignore_ascii_case("yes")).map(|_| Map::new())
        } else {
            self.fields.iter().zip(answers).map(|(field, text)| self.entry(field, text)).collect()
        };
        match content {
            Some(content) => self.respond(json!({ "action": "accept", "content": content })),
            None => self.decline(),
        }
    }

    pub fn decline(self) {
        self.respond(json!({ "action": "decline" }));
    }

    fn entry(&self, field: &Field, answer: &str) -> Option<(String, Value)> {
        let own = format!("{}{OWN_ANSWER}", field.name);
        match read_answer(&self.properties[&field.name], answer) {
            Some(value) => Some((field.name.clone(), value)),
            None => self.properties.contains_key(&own).then(|| (own, answer.into())),
        }
    }

    fn respond(self, response: Value) {
        let _ = self.responder.respond(response);
    }
}

/// The title and the value of each answer that a property offers.
fn choices(schema: &Value) -> Vec<(String, Value)> {
    if schema["type"] == "boolean" {
        return vec![("yes".to_owned(), true.into()), ("no".to_owned(), false.into())];
    }
    let schema = schema.get("items").unwrap_or(schema);
    let listed = ["enum", "oneOf", "anyOf"].into_iter().filter_map(|key| schema[key].as_array());
    let choice = |item: &Value| {
        let value = item.get("const").unwrap_or(item);
        Some((item["title"].as_str().or(value.as_str())?.to_owned(), value.clone()))
    };
    listed.flatten().filter_map(choice).collect()
}

fn read_answer(schema: &Value, answer: &str) -> Option<Value> {
    let choices = choices(schema);
    let choose = |text: &str| {
        let found = choices.iter().find(|(title, _)| title.eq_ignore_ascii_case(text.trim()));
        found.map(|(_, value)| value.clone())
    };
    match schema["type"].as_str() {
        Some("array") => match choose(answer) {
            Some(one) => Some(json!([one])),
            None => answer.split(',').map(choose).collect(),
        },
        _ if !choices.is_empty() => choose(answer),
        Some("integer") => answer.trim().parse::<i64>().ok().map(Value::from),
        Some("number") => answer.trim().parse::<f64>().ok().map(Value::from),
        _ => Some(answer.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_takes_its_fields_type_or_is_refused() {
        let colours = json!([{ "const": "r", "title": "Red" }, { "const": "g", "title": "Green" }]);
        let cases = [
            (json!({ "type": "string" }), "any, text", Some(json!("any, text"))),
            (json!({ "type": "string", "oneOf": colours }), " red ", Some(json!("r"))),
            (json!({ "type": "string", "enum": ["a"] }), "b", None),
            (
                json!({ "type": "array", "items": { "anyOf": colours } }),
                "Red, green",
                Some(json!(["r", "g"])),
            ),
            (json!({ "type": "boolean" }), "No", Some(json!(false))),
            (json!({ "type": "integer" }), "12\n", Some(json!(12))),
            (json!({ "type": "integer" }), "a dozen", None),
        ];
        for (schema, answer, expected) in cases {
            assert_eq!(read_answer(&schema, answer), expected, "{schema}");
        }
    }
}
