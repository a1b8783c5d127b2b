//! What an agent says that it can do. Nothing else is ever asked of it.

use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// Its own name and version.
    pub version: String,
    pub load: bool,
    /// It can open a session without replaying it.
    pub resume: bool,
    pub fork: bool,
    pub close: bool,
    pub delete: bool,
    /// It takes a message in the middle of a turn.
    pub steering: bool,
    pub mcp_over_http: bool,
}

impl Capabilities {
    /// Reads the response to `initialize`, parts of which are newer than the protocol's crate.
    pub(crate) fn read(response: &Value) -> Self {
        let (agent, info) = (&response["agentCapabilities"], &response["agentInfo"]);
        let session = |name: &str| agent["sessionCapabilities"][name].is_object();
        let words = [&info["name"], &info["version"]].into_iter().filter_map(Value::as_str);
        Self {
            version: words.collect::<Vec<_>>().join(" "),
            load: agent["loadSession"] == true,
            resume: session("resume"),
            fork: session("fork"),
            close: session("close"),
            delete: session("delete"),
            steering: response["_meta"]["steering"]["supported"] == true,
            mcp_over_http: agent["mcpCapabilities"]["http"] == true,
        }
    }
}
