//! The operator's MCP servers, as an agent is told of them. It starts and calls them itself.

use agent_client_protocol::v1::schema::{
    EnvVariable, HttpHeader, McpServer, McpServerHttp, McpServerStdio,
};
use threadle_config::McpTransport;

use crate::{AcpError, Capabilities};

/// The protocol has no field for a server's directory, and the agent's own must not supply its code.
const IN_FOLDER: &str = r#"cd "$0" && exec "$@""#;

pub fn describe(
    server: &threadle_config::McpServer,
    capabilities: &Capabilities,
) -> Result<McpServer, AcpError> {
    let name = &server.name;
    let refused = |why: String| AcpError::Refused(format!("the MCP server {name} {why}"));
    match &server.transport {
        McpTransport::Stdio { command, pass_env, folder } => {
            let lead = ["-c".into(), IN_FOLDER.into(), folder.to_string_lossy().into_owned()];
            let passed = |name| Some(EnvVariable::new(name, std::env::var(name).ok()?));
            let server = McpServerStdio::new(name, "/bin/sh")
                .args(lead.into_iter().chain(command.iter().cloned()).collect())
                .env(pass_env.iter().filter_map(passed).collect());
            Ok(McpServer::Stdio(server))
        }
        McpTransport::Http { .. } if !capabilities.mcp_over_http => {
            Err(refused("uses HTTP, which this agent does not offer".to_owned()))
        }
        McpTransport::Http { url, token_env } => {
            let header = |variable: &String| match std::env::var(variable) {
                Ok(token) => {
                    Ok(HttpHeader::new("Authorization", format!("Bearer {}", token.trim())))
                }
                Err(_) => Err(refused(format!("needs {variable}, which is not set"))),
            };
            let headers = token_env.iter().map(header).collect::<Result<_, _>>()?;
            Ok(McpServer::Http(McpServerHttp::new(name, url).headers(headers)))
        }
    }
}
