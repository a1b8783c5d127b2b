//! What the protocol does not say about the agents that are known by name.

use std::time::Duration;

use serde_json::{Value, json};
use threadle_config::{Acp, KnownAgent};

pub struct Profile {
    pub login: Option<&'static str>,
    /// The mode in which it asks before it acts.
    pub asking_mode: Option<&'static str>,
    /// A variable that has it ask, for an agent with no such mode. The user's own value wins.
    pub asking_env: Option<(&'static str, &'static str)>,
    /// No mode or variable has it ask before each command.
    pub acts_unasked: bool,
    pub limits: Limits,
    /// Whether it takes a message in the middle of a turn, as far as is known before it starts.
    pub steers: Option<bool>,
    /// How long it waits for permission before it takes the silence for a refusal.
    pub patience: Duration,
    /// The folders in which it keeps its sessions: a variable, what it stands for in the home
    /// folder when it is not set, and the path from there.
    pub state: &'static [(&'static str, &'static str, &'static str)],
    /// The arguments, in place of the last of its command, that delete the session named next.
    pub delete: &'static [&'static str],
    /// Its usage figures add up all that the session used in this process.
    pub cumulative_usage: bool,
    /// Its input tokens include the cached ones.
    pub cached_in_input: bool,
    /// It reports a failure as an ordinary reply, but one without usage.
    pub fails_in_text: bool,
    /// It reports success for a session that it has lost. Only `session/load` shows the difference,
    /// by naming no modes.
    pub hides_lost_sessions: bool,
}

/// How the agent itself can be kept from changing anything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Limits {
    None,
    /// Claude Code's options, which it forgets unless they come with each request for a session.
    ClaudeOptions,
    /// Its asking mode is a sandbox, so it is enough to refuse all that it asks.
    Sandbox,
    Env(&'static str, &'static str),
    /// Hermes's managed settings, which win over its user's. They leave it no terminal, and so no
    /// way to run a command or to touch a file. They do not replace Landlock.
    HermesSettings,
}

/// Names the folder of Hermes's managed settings, in place of the machine's own.
pub const HERMES_MANAGED: (&str, &str) = ("HERMES_MANAGED_DIR", "/etc/hermes");
pub const HERMES_SETTINGS: [(&str, &str); 2] = [
    (".env", "TERMINAL_ENV=none\n"),
    // What it remembered of a question would reach its role's later turns.
    ("config.yaml", "memory: { memory_enabled: false, user_profile_enabled: false }\n"),
];

const UNKNOWN: Profile = Profile {
    login: None,
    asking_mode: None,
    asking_env: None,
    acts_unasked: false,
    limits: Limits::None,
    steers: None,
    patience: Duration::MAX,
    state: &[],
    delete: &[],
    cumulative_usage: false,
    cached_in_input: false,
    fails_in_text: false,
    hides_lost_sessions: false,
};

const CLAUDE_CODE: Profile = Profile {
    login: Some("claude /login"),
    steers: Some(true),
    asking_mode: Some("default"),
    limits: Limits::ClaudeOptions,
    ..UNKNOWN
};

const CODEX: Profile = Profile {
    login: Some("codex login"),
    steers: Some(true),
    asking_mode: Some("read-only"),
    limits: Limits::Sandbox,
    // A command that the user once approved for good leaves the sandbox, so Landlock backs it up.
    state: &[("CODEX_HOME", ".codex", "")],
    ..UNKNOWN
};

const HERMES: Profile = Profile {
    login: Some("hermes setup"),
    steers: Some(false),
    // It gives up after a minute.
    patience: Duration::from_secs(50),
    asking_mode: Some("default"),
    acts_unasked: true,
    limits: Limits::HermesSettings,
    state: &[("HERMES_HOME", ".hermes", "")],
    delete: &["sessions", "delete", "--yes"],
    cumulative_usage: true,
    cached_in_input: true,
    fails_in_text: true,
    hides_lost_sessions: true,
    ..UNKNOWN
};

const OPENCODE: Profile = Profile {
    login: Some("opencode auth login"),
    steers: Some(false),
    asking_env: Some(("OPENCODE_PERMISSION", r#"{"edit":"ask","bash":"ask","webfetch":"ask"}"#)),
    limits: Limits::Env(
        "OPENCODE_PERMISSION",
        r#"{"*":"deny","edit":"deny","bash":"deny","read":"allow","glob":"allow","grep":"allow"}"#,
    ),
    // Its config may give one of its own agents more than that, so Landlock backs it up.
    state: &[
        ("XDG_DATA_HOME", ".local/share", "opencode"),
        ("XDG_STATE_HOME", ".local/state", "opencode"),
        ("XDG_CACHE_HOME", ".cache", "opencode"),
        ("XDG_CONFIG_HOME", ".config", "opencode"),
    ],
    delete: &["session", "delete"],
    ..UNKNOWN
};

const GEMINI: Profile = Profile {
    login: Some("gemini"),
    steers: Some(false),
    asking_mode: Some("default"),
    state: &[("GEMINI_CLI_HOME", "", ".gemini")],
    delete: &["--delete-session"],
    cached_in_input: true,
    ..UNKNOWN
};

impl Profile {
    pub fn of(config: &Acp) -> &'static Self {
        match config.known {
            Some(KnownAgent::ClaudeCode) => &CLAUDE_CODE,
            Some(KnownAgent::Codex) => &CODEX,
            Some(KnownAgent::Hermes) => &HERMES,
            Some(KnownAgent::Opencode) => &OPENCODE,
            Some(KnownAgent::Gemini) => &GEMINI,
            None => &UNKNOWN,
        }
    }
}

/// Whether the agent takes a message in the middle of a turn. `None` if only starting it would tell.
pub fn steers(config: &Acp) -> Option<bool> {
    Profile::of(config).steers
}

/// Whether the agent runs commands without asking, so that no rule for permissions covers them.
pub fn acts_unasked(config: &Acp) -> bool {
    Profile::of(config).acts_unasked
}

impl Limits {
    /// The `_meta` of a request for a session that may only read.
    pub fn meta(self) -> Option<Value> {
        let options = json!({
            "tools": ["Read", "Glob", "Grep"],
            "strictMcpConfig": true,
            "settings": { "disableAllHooks": true },
        });
        (self == Self::ClaudeOptions).then(|| json!({ "claudeCode": { "options": options } }))
    }
}
