//! Bearer tokens and their scopes. Every call from the network passes a [`Guard`].

mod guard;
mod rights;
mod stored;

use std::collections::HashMap;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
pub(crate) use guard::Guard;
pub(crate) use rights::FROM_TOOL;
pub use rights::{is_from_tool, on_behalf};
use threadle_config::{Config, Scope};
use threadle_proto::Problem;
use threadle_record::Millis;
use threadle_record::access::Token;
use tonic::Code;
use wildmatch::WildMatch;

const USER: &str = "user";
const SERVICE: &str = "service";
const USER_VARIABLE: &str = "THREADLE_TOKEN";
const SERVICE_VARIABLE: &str = "THREADLE_SERVICE_TOKEN";
const USER_SCOPES: [Scope; 5] =
    [Scope::Read, Scope::Operate, Scope::Approve, Scope::Worker, Scope::Admin];

/// Whoever presented a token. A call made inside the process has none, and may do anything.
pub struct Caller {
    pub name: String,
    scopes: Vec<Scope>,
    agents: Vec<WildMatch>,
    pub expires_at: Option<Millis>,
}

impl Caller {
    pub fn of<T>(request: &tonic::Request<T>) -> Option<Arc<Self>> {
        request.extensions().get().cloned()
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope) || self.scopes.contains(&Scope::Internal)
    }

    /// Refuses `action` unless the token has one of the scopes.
    pub fn needs(&self, scopes: &[Scope], action: &str) -> Result<(), Problem> {
        if scopes.iter().any(|&scope| self.has(scope)) {
            return Ok(());
        }
        let message = format!("{action} needs a token with the scope `{}`", scopes[0]);
        Err(Problem::new(Code::PermissionDenied, "SCOPE_MISSING", message))
    }

    /// Refuses an action that could make any token, unless no user's token is stronger.
    pub fn needs_all(&self, action: &str) -> Result<(), Problem> {
        USER_SCOPES.into_iter().try_for_each(|scope| self.needs(&[scope], action))?;
        if self.agents.is_empty() && self.expires_at.is_none() {
            return Ok(());
        }
        let message = format!("{action} needs a token that is bound to no agent and never expires");
        Err(Problem::new(Code::PermissionDenied, "SCOPE_MISSING", message))
    }

    /// Refuses if the token is bound to agents other than this one.
    pub fn act_as(&self, agent: &str) -> Result<(), Problem> {
        if self.agents.is_empty() || self.agents.iter().any(|pattern| pattern.matches(agent)) {
            return Ok(());
        }
        let message = format!("the token {} may not act as {agent:?}", self.name);
        Err(Problem::new(Code::PermissionDenied, "AGENT_NOT_ALLOWED", message))
    }
}

/// The service and the method that a request's path names.
pub(crate) fn call_of<B>(request: &http::Request<B>) -> (&str, &str) {
    request.uri().path().trim_start_matches('/').split_once('/').unwrap_or_default()
}

/// The scopes that admit a call, any one being enough. A call that is not listed is internal.
pub(crate) fn scopes_for(service: &str, method: &str) -> &'static [Scope] {
    let reads = ["Get", "List", "Watch", "Join", "Validate"];
    match (service.strip_prefix("threadle.v1.").unwrap_or(service), method) {
        ("StepService", "ListTurns") => &[Scope::Read, Scope::Worker],
        ("StepService", "CollectStore") => &[Scope::Operate],
        ("StepService", "BackupStore" | "RestoreStore") => &[Scope::Admin],
        ("StepService", _) | ("AgentGateway", "ListAgents") => &[Scope::Read],
        ("ThreadService" | "SessionService" | "PlanService", _)
            if reads.iter().any(|verb| method.starts_with(verb)) =>
        {
            &[Scope::Read]
        }
        // Which of the two it takes depends on the question.
        ("SessionService", "AnswerQuestion") => &[Scope::Operate, Scope::Approve],
        ("ThreadService" | "SessionService" | "PlanService", _) => &[Scope::Operate],
        ("StatusService", _) if reads.iter().any(|verb| method.starts_with(verb)) => &[Scope::Read],
        ("StatusService", _) => &[Scope::Operate],
        ("AgentGateway", "CheckAgent") => &[Scope::Operate],
        ("AgentGateway", "Work") => &[Scope::Worker],
        ("MessageBus", "ListMailboxes" | "ListDeadLetters") => &[Scope::Read],
        ("MessageBus", "ReplayDeadLetters" | "PurgeDeadLetters") => &[Scope::Operate],
        ("MessageBus", "DeleteMailboxes") => &[Scope::Internal],
        ("MessageBus", _) => &[Scope::Worker, Scope::Operate],
        ("TokenService", "ListChanges") => &[Scope::Read],
        ("TokenService", _) => &[Scope::Admin],
        (_, "ServerReflectionInfo") => &USER_SCOPES,
        _ => &[Scope::Internal],
    }
}

/// The tokens of the config, the environment and the data folder. They are looked up by hash, so
/// the time that takes says nothing about them.
pub(crate) struct Tokens(HashMap<blake3::Hash, Arc<Caller>>);

impl Tokens {
    pub(crate) fn load(config: &Config, address: SocketAddr) -> anyhow::Result<Self> {
        let mut tokens = Self(HashMap::new());
        for token in &config.tokens {
            let Some(secret) = variable(&token.token_env) else {
                bail!("the token {} needs the variable {}", token.name, token.token_env);
            };
            tokens.add(&secret, &token.name, &token.scopes, &token.agents)?;
        }
        let generated = [
            (USER_VARIABLE, "token", USER, &USER_SCOPES[..]),
            (SERVICE_VARIABLE, "service-token", SERVICE, &[Scope::Internal]),
        ];
        for (name, file, caller, scopes) in generated {
            match variable(name) {
                // An operator's shell may hold a stored or a configured token for its own calls.
                Some(secret) if Token::name_in(&secret).is_some() => {}
                Some(secret) if tokens.0.contains_key(&blake3::hash(secret.as_bytes())) => {}
                Some(secret) => tokens.add(&secret, caller, scopes, &[])?,
                None => {}
            }
            if address.ip().is_loopback() {
                let hash = blake3::hash(stored_token(&config.data, file)?.as_bytes());
                tokens.0.entry(hash).or_insert_with(|| caller_with(caller, scopes, &[]));
            }
        }
        if tokens.0.is_empty() {
            let message = format!("listening on {address} needs a token that you chose");
            let hint = format!("set {USER_VARIABLE}, or add one to `[tokens]` in the config");
            return Err(Problem::new(Code::FailedPrecondition, "TOKEN_NEEDED", message)
                .hint(hint)
                .into());
        }
        Ok(tokens)
    }

    fn add(
        &mut self,
        secret: &str,
        name: &str,
        scopes: &[Scope],
        agents: &[String],
    ) -> anyhow::Result<()> {
        match self.0.insert(blake3::hash(secret.as_bytes()), caller_with(name, scopes, agents)) {
            Some(other) => bail!("the tokens {} and {name} have the same secret", other.name),
            None => Ok(()),
        }
    }
}

fn caller_with(name: &str, scopes: &[Scope], agents: &[String]) -> Arc<Caller> {
    let agents = agents.iter().map(|pattern| WildMatch::new(pattern)).collect();
    Arc::new(Caller { name: name.to_owned(), scopes: scopes.to_vec(), agents, expires_at: None })
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Whether a name stands for a token that is not stored.
pub fn is_configured(config: &Config, name: &str) -> bool {
    [USER, SERVICE].contains(&name)
        || config.tokens.iter().any(|token| token.name.eq_ignore_ascii_case(name))
}

/// The token with which one service calls another.
pub(crate) fn service_token(config: &Config) -> anyhow::Result<String> {
    variable(SERVICE_VARIABLE).map_or_else(|| stored_token(&config.data, "service-token"), Ok)
}

/// Creates a folder that only its owner can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Reads a token from the data folder. Of several processes that find none, the first makes it.
fn stored_token(data: &Path, file: &str) -> anyhow::Result<String> {
    let path = data.join(file);
    let read = || -> io::Result<String> {
        if !path.exists() {
            create_private_folder(data)?;
            let mut draft = tempfile::NamedTempFile::new_in(data)?;
            let mut secret = String::new();
            threadle_client::fill_secret(&mut secret);
            draft.write_all(secret.as_bytes())?;
            draft.as_file().sync_all()?;
            match draft.persist_noclobber(&path) {
                Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => {
                    return Err(lost.error);
                }
                _ => {}
            }
        }
        fs::read_to_string(&path)
    };
    let text = read().with_context(|| format!("cannot read or create {}", path.display()))?;
    if text.trim().is_empty() {
        bail!("{} is empty; delete it to have a new token made", path.display());
    }
    Ok(text.trim().to_owned())
}
