//! Bearer tokens and their scopes. Every call from the network passes [`Tokens::admit`].

mod rights;

use std::collections::HashMap;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use http::header::AUTHORIZATION;
pub use rights::{is_from_tool, on_behalf};
use threadle_config::{Config, Scope};
use threadle_proto::Problem;
use tonic::Code;
use uuid::Uuid;
use wildmatch::WildMatch;

const USER_VARIABLE: &str = "THREADLE_TOKEN";
const SERVICE_VARIABLE: &str = "THREADLE_SERVICE_TOKEN";
const USER_SCOPES: [Scope; 4] = [Scope::Read, Scope::Operate, Scope::Approve, Scope::Worker];

/// Whoever presented a token. A call made inside the process has none, and may do anything.
pub struct Caller {
    pub name: String,
    scopes: Vec<Scope>,
    agents: Vec<WildMatch>,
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

    /// Refuses if the token is bound to agents other than this one.
    pub fn act_as(&self, agent: &str) -> Result<(), Problem> {
        if self.agents.is_empty() || self.agents.iter().any(|pattern| pattern.matches(agent)) {
            return Ok(());
        }
        let message = format!("the token {} may not act as {agent:?}", self.name);
        Err(Problem::new(Code::PermissionDenied, "AGENT_NOT_ALLOWED", message))
    }
}

/// The scopes that admit a call, any one being enough. A call that is not listed is internal.
fn scopes_for(service: &str, method: &str) -> &'static [Scope] {
    let reads = ["Get", "List", "Watch", "Join", "Validate"];
    match (service.strip_prefix("threadle.v1.").unwrap_or(service), method) {
        ("StepService", "ListTurns") => &[Scope::Read, Scope::Worker],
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
        ("MessageBus", _) => &[Scope::Worker, Scope::Operate],
        (_, "ServerReflectionInfo") => &USER_SCOPES,
        _ => &[Scope::Internal],
    }
}

/// Tokens are looked up by hash, so the time that takes says nothing about them.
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
            (USER_VARIABLE, "token", "user", &USER_SCOPES[..]),
            (SERVICE_VARIABLE, "service-token", "service", &[Scope::Internal]),
        ];
        for (name, file, caller, scopes) in generated {
            match variable(name) {
                // An operator's shell may hold one of the configured tokens for its own calls.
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

    /// Checks the request's token and scope, and attaches its [`Caller`].
    pub(crate) fn admit<B>(&self, request: &mut http::Request<B>) -> Result<(), Problem> {
        let path = request.uri().path().trim_start_matches('/');
        let (service, method) = path.split_once('/').unwrap_or_default();
        if service == "grpc.health.v1.Health" {
            return Ok(());
        }
        let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = header.and_then(|header| header.split_once(' '));
        let caller = bearer
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .and_then(|(_, secret)| self.0.get(&blake3::hash(secret.trim().as_bytes())));
        let Some(caller) = caller else {
            let message =
                if header.is_some() { "the token is not valid" } else { "no token was sent" };
            return Err(Problem::new(Code::Unauthenticated, "TOKEN_INVALID", message).hint(
                "send the file `token` from the server's data folder, as THREADLE_TOKEN or as \
                 `authorization: Bearer TOKEN`",
            ));
        };
        caller.needs(scopes_for(service, method), method)?;
        let caller = Arc::clone(caller);
        request.extensions_mut().insert(caller);
        Ok(())
    }
}

fn caller_with(name: &str, scopes: &[Scope], agents: &[String]) -> Arc<Caller> {
    let agents = agents.iter().map(|pattern| WildMatch::new(pattern)).collect();
    Arc::new(Caller { name: name.to_owned(), scopes: scopes.to_vec(), agents })
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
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
            write!(draft, "{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())?;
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
