use threadle_config::{Acp, AgentKind, KnownAgent, Permissions};

use crate::{parse, try_parse};

fn acp(text: &str, name: &str) -> Acp {
    match &parse(text).agent(name).unwrap().kind {
        AgentKind::Acp(acp) => Acp::clone(acp),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_known_agent_needs_no_config_asks_and_gets_only_its_own_key() {
    for known in KnownAgent::ALL {
        let agent = acp("", known.name());
        assert_eq!((agent.known, agent.permissions), (Some(known), Permissions::Ask));
        let has_key = agent.pass_env.contains(&"ANTHROPIC_API_KEY".to_owned());
        assert_eq!(has_key, known == KnownAgent::ClaudeCode);
    }
}

#[test]
fn an_agent_is_known_by_its_program_or_package_and_not_by_its_name() {
    let known = |command: &str| {
        acp(&format!("agents.codex = {{ kind = 'acp', command = {command} }}"), "codex").known
    };
    assert_eq!(known("['/opt/bin/hermes', 'acp']"), Some(KnownAgent::Hermes));
    assert_eq!(
        known("['npx', '@agentclientprotocol/claude-agent-acp@latest']"),
        Some(KnownAgent::ClaudeCode)
    );
    assert_eq!(known("['npx', 'opencode-ai-fork']"), None);
}

#[test]
fn only_a_built_in_name_may_leave_out_its_command() {
    assert_eq!(acp("agents.hermes.kind = 'acp'", "hermes").command, ["hermes", "acp"]);
    let error = try_parse("agents.mine.kind = 'acp'").unwrap_err().to_string();
    assert!(error.contains("needs the key `command`"), "{error}");
}
