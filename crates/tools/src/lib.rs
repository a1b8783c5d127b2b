//! The tools that the built-in agent can be granted: files, a shell and MCP servers.
//!
//! A [`Toolbox`] turns an agent's grants into tools. A call never fails and never panics: what
//! goes wrong is an [`Output`] that tells the model why. Dropping a call cancels it.

mod clip;
mod files;
mod mcp;
mod shell;
mod toolbox;

use std::path::Path;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;
/// A tool's name, description and parameters, as a model is told them.
pub use threadle_model::Tool as Spec;

pub use mcp::McpError;
pub use toolbox::{Granted, Toolbox};

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &Spec;

    /// Whether it is known to change nothing. What an MCP server says of itself does not count.
    fn is_read_only(&self) -> bool {
        false
    }

    /// Runs the tool on `arguments`, the JSON text that the model wrote.
    async fn call(&self, arguments: &str, context: Context<'_>) -> Output;
}

#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    /// The turn's working directory, absolute.
    pub cwd: &'a Path,
    /// The session whose turn it is. Empty for a caller that is no agent of Threadle's.
    pub session_id: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub text: String,
    pub is_error: bool,
}

impl From<Result<String, String>> for Output {
    fn from(result: Result<String, String>) -> Self {
        match result {
            Ok(text) => Self { text, is_error: false },
            Err(text) => Self { text, is_error: true },
        }
    }
}

/// Describes a tool whose arguments are an object with these `properties`.
pub fn spec(name: &str, description: &str, properties: Value, required: &[&str]) -> Spec {
    let parameters =
        serde_json::json!({ "type": "object", "properties": properties, "required": required });
    Spec { name: name.to_owned(), description: description.to_owned(), parameters }
}

/// Reads a call's arguments, or says what is wrong with them in words for the model.
pub fn parse_arguments<T: DeserializeOwned>(arguments: &str) -> Result<T, String> {
    // Models write nothing at all for a call without arguments.
    let arguments = match arguments.trim() {
        "" | "null" => "{}",
        object if object.starts_with('{') => object,
        _ => return Err("the arguments must be a JSON object".to_owned()),
    };
    serde_json::from_str(arguments).map_err(|error| format!("the arguments are wrong: {error}"))
}
