//! The OpenAPI document of the REST calls. Its schemas come from the types that the handlers use.

use schemars::generate::SchemaSettings;
use schemars::{Schema, schema_for};
use serde_json::{Value, json};

use super::extract::REQUEST_ID;
use super::shapes::{MessagePage, NewMessage, NewSession, Paging, Reply, Session};
use super::{MESSAGES, SESSION, SESSIONS};

const DESCRIPTION: &str = "Chats with Threadle's agents. To stream a turn, cancel it, or answer \
    the agent's questions, open a WebSocket at `/ws/chat/{id}`.";

const ERRORS: [(&str, &str); 7] = [
    ("400", "The request is wrong, or the session is closed, paused or read-only."),
    ("401", "The token is missing or not valid."),
    ("403", "The token lacks a scope, or the host or the origin is not allowed."),
    ("404", "There is no such session."),
    ("409", "The agent failed. The session keeps the message, and stays usable."),
    ("429", "The server is too busy. Repeat the request."),
    ("503", "A service is away. Repeat the request."),
];

pub fn document() -> Value {
    let settings = SchemaSettings::draft2020_12();
    let mut types =
        settings.with(|it| it.definitions_path = "/components/schemas".into()).into_generator();
    let session = types.subschema_for::<Session>();
    let id = json!({
        "name": "id",
        "in": "path",
        "required": true,
        "description": "The session's id, or any unique prefix of it.",
        "schema": { "type": "string" },
    });

    let mut create = operation("createSession", "Creates a session.", &session);
    take_body(&mut create, &types.subschema_for::<NewSession>(), false);
    let get = operation("getSession", "Reads a session.", &session);
    let summary = "Closes a session and its forks for good. They stay readable.";
    let close = operation("closeSession", summary, &session);
    let summary = "Sends a message and waits for the reply. The turn goes on if you hang up.";
    let mut send = operation("sendMessage", summary, &types.subschema_for::<Reply>());
    take_body(&mut send, &types.subschema_for::<NewMessage>(), true);
    let page = types.subschema_for::<MessagePage>();
    let mut list = operation("listMessages", "Lists a session's messages, oldest first.", &page);
    list["parameters"] = query(&schema_for!(Paging));
    for next in [&get, &send, &list, &close] {
        let name = next["operationId"].as_str().unwrap_or_default();
        create["responses"]["200"]["links"][name] =
            json!({ "operationId": name, "parameters": { "id": "$response.body#/session_id" } });
    }

    let mut schemas = types.take_definitions(true);
    schemas.insert("Error".to_owned(), error());
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Threadle chat API",
            "version": env!("CARGO_PKG_VERSION"),
            "description": DESCRIPTION,
        },
        "security": [{ "token": [] }],
        "paths": {
            SESSIONS: { "post": create },
            SESSION: { "parameters": [id], "get": get, "delete": close },
            MESSAGES: { "parameters": [id], "post": send, "get": list },
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

fn content(schema: &Value) -> Value {
    json!({ "application/json": { "schema": schema } })
}

fn operation(id: &str, summary: &str, result: &Schema) -> Value {
    let mut responses =
        json!({ "200": { "description": "Done.", "content": content(result.as_value()) } });
    let error = content(&json!({ "$ref": "#/components/schemas/Error" }));
    for (status, description) in ERRORS {
        let applies = match status {
            "404" => id != "createSession",
            "409" => id == "sendMessage",
            _ => true,
        };
        if applies {
            responses[status] = json!({ "description": description, "content": error });
        }
    }
    json!({ "operationId": id, "summary": summary, "responses": responses })
}

fn take_body(operation: &mut Value, body: &Schema, required: bool) {
    operation["requestBody"] = json!({ "required": required, "content": content(body.as_value()) });
    operation["parameters"] = json!([{
        "name": REQUEST_ID,
        "in": "header",
        "description": "Repeating a request with the same key returns the first result.",
        "schema": { "type": "string", "maxLength": 200 },
    }]);
}

fn query(schema: &Schema) -> Value {
    let fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    let parameter = |(name, schema): (&String, &Value)| json!({ "name": name, "in": "query", "description": schema["description"], "schema": schema });
    fields.map(parameter).collect()
}

fn error() -> Value {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let fields = json!({
        "reason": text("Stable, such as SESSION_CLOSED."),
        "message": text("For people."),
        "hint": text("What to try, or empty."),
    });
    let error = json!({ "type": "object", "properties": fields, "required": ["reason", "message", "hint"] });
    json!({ "type": "object", "properties": { "error": error }, "required": ["error"] })
}
