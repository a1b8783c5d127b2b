//! `[tokens.NAME]`: the bearer tokens that a server accepts, and what each may do.

use std::fmt;

use wildmatch::WildMatch;

use crate::table::{Result, Table};
use crate::value::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub name: String,
    /// The variable that holds the token.
    pub token_env: String,
    pub scopes: Vec<Scope>,
    /// Patterns for the agent names that it is bound to. Empty means any.
    pub agents: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Read,
    Operate,
    Approve,
    Worker,
    Admin,
    Internal,
}

impl Token {
    pub fn allows_agent(&self, name: &str) -> bool {
        self.agents.is_empty()
            || self.agents.iter().any(|pattern| WildMatch::new(pattern).matches(name))
    }

    pub(crate) fn read_all(tokens: Table<'_>) -> Result<Vec<Self>> {
        let mut all = Vec::<Self>::new();
        for (name, value) in tokens.values() {
            let token = Self::read(name, value.table()?)?;
            if let Some(twin) = all.iter().find(|other| other.token_env == token.token_env) {
                return Err(value.error(format!("has the same `token_env` as {:?}", twin.name)));
            }
            all.push(token);
        }
        Ok(all)
    }

    fn read(name: &str, table: Table<'_>) -> Result<Self> {
        let table = table.only(&["token_env", "scopes", "agents"])?;
        let choices = Scope::ALL.map(|scope| (scope.name(), scope));
        let scopes = table.require("scopes", |value| {
            let scopes = value.list(|scope| scope.choice(&choices))?;
            value.expect((!scopes.is_empty()).then_some(scopes), "a list of at least one scope")
        })?;
        Ok(Self {
            name: name.to_owned(),
            token_env: table.require("token_env", Value::env_name)?,
            scopes,
            agents: table.get("agents", |agents| agents.list(Value::string))?.unwrap_or_default(),
        })
    }
}

impl Scope {
    pub const ALL: [Self; 6] =
        [Self::Read, Self::Operate, Self::Approve, Self::Worker, Self::Admin, Self::Internal];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|scope| scope.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Operate => "operate",
            Self::Approve => "approve",
            Self::Worker => "worker",
            Self::Admin => "admin",
            Self::Internal => "internal",
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
