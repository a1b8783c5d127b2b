//! The coding agents that are known by name, and need no config.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KnownAgent {
    ClaudeCode,
    Codex,
    Gemini,
    Hermes,
    Opencode,
}

struct Facts {
    name: &'static str,
    command: &'static [&'static str],
    package: &'static str,
    install: &'static str,
    /// The variables through which it finds its own settings and its own login.
    variables: &'static [&'static str],
}

impl KnownAgent {
    pub const ALL: [Self; 5] =
        [Self::ClaudeCode, Self::Codex, Self::Gemini, Self::Hermes, Self::Opencode];

    pub fn name(self) -> &'static str {
        self.facts().name
    }

    /// The command that installs it.
    pub fn install(self) -> &'static str {
        self.facts().install
    }

    pub(crate) fn command(self) -> Vec<String> {
        self.facts().command.iter().map(|&word| word.to_owned()).collect()
    }

    pub(crate) fn variables(self) -> &'static [&'static str] {
        self.facts().variables
    }

    /// The agent that a command runs: by its program, or by the package that `npx` or `uvx` is given.
    pub(crate) fn run_by(command: &[String]) -> Option<Self> {
        let names_it = |facts: &Facts, word: &str| {
            let version = word.strip_prefix(facts.package);
            version.is_some_and(|rest| rest.is_empty() || rest.starts_with(['@', '[', '=']))
        };
        let program = command.first()?.rsplit('/').next()?;
        Self::ALL.into_iter().find(|known| {
            let facts = known.facts();
            program == facts.command[0] || command.iter().any(|word| names_it(facts, word))
        })
    }

    fn facts(self) -> &'static Facts {
        match self {
            Self::ClaudeCode => &Facts {
                name: "claude-code",
                command: &["claude-agent-acp"],
                package: "@agentclientprotocol/claude-agent-acp",
                install: "npm install -g @agentclientprotocol/claude-agent-acp",
                variables: &[
                    "ANTHROPIC_API_KEY",
                    "ANTHROPIC_AUTH_TOKEN",
                    "ANTHROPIC_BASE_URL",
                    "ANTHROPIC_MODEL",
                    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
                    "CLAUDE_CODE_EXECUTABLE",
                    "CLAUDE_CODE_OAUTH_TOKEN",
                    "CLAUDE_CONFIG_DIR",
                ],
            },
            Self::Codex => &Facts {
                name: "codex",
                command: &["codex-acp"],
                package: "@agentclientprotocol/codex-acp",
                install: "npm install -g @agentclientprotocol/codex-acp",
                variables: &["CODEX_API_KEY", "CODEX_HOME"],
            },
            Self::Gemini => &Facts {
                name: "gemini",
                command: &["gemini", "--acp"],
                package: "@google/gemini-cli",
                install: "npm install -g @google/gemini-cli",
                variables: &[
                    "GEMINI_API_KEY",
                    "GEMINI_CLI_HOME",
                    "GEMINI_MODEL",
                    "GOOGLE_CLOUD_PROJECT",
                    "GOOGLE_GEMINI_BASE_URL",
                ],
            },
            Self::Hermes => &Facts {
                name: "hermes",
                command: &["hermes", "acp"],
                package: "hermes-agent",
                install: "pipx install 'hermes-agent[acp]'",
                variables: &["HERMES_HOME"],
            },
            Self::Opencode => &Facts {
                name: "opencode",
                command: &["opencode", "acp"],
                package: "opencode-ai",
                install: "npm install -g opencode-ai",
                variables: &["OPENCODE_CONFIG", "OPENCODE_CONFIG_CONTENT"],
            },
        }
    }
}
