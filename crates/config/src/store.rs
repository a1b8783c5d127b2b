//! `[store]`: where records are kept, and for how long.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::table::{Result, Table};
use crate::value::Value;

const POSTGRES_KEYS: [&str; 2] = ["password_env", "ca"];
const OTHER_KEYS: [&str; 3] = ["url", "url_env", "retention"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Store {
    /// `None` stands for SQLite in the data folder.
    pub postgres: Option<Postgres>,
    /// How long what has finished is kept. `None` stands for ever.
    pub retention: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Postgres {
    pub url: PostgresUrl,
    pub password_env: Option<String>,
    /// The certificate authority that signed the server's certificate.
    pub ca: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum PostgresUrl {
    /// It may hold a password, so never show it.
    Given(String),
    /// The name of the variable that holds it.
    Variable(String),
}

impl Store {
    pub(crate) fn read(table: Table<'_>) -> Result<Self> {
        let table = table.only(&[&OTHER_KEYS[..], &POSTGRES_KEYS].concat())?;
        Ok(Self {
            postgres: Postgres::read(&table)?,
            retention: table.get("retention", Value::duration)?,
        })
    }
}

impl Postgres {
    /// The URL without space around it and with its scheme in lower case, if it is PostgreSQL's.
    pub fn clean_url(text: &str) -> Option<String> {
        let (scheme, rest) = text.trim().split_once("://")?;
        let is_ours = ["postgres", "postgresql"].iter().any(|it| it.eq_ignore_ascii_case(scheme));
        (is_ours && !rest.is_empty()).then(|| format!("postgres://{rest}"))
    }

    fn read(table: &Table<'_>) -> Result<Option<Self>> {
        let given = table.get("url", |value| {
            let url = value.as_str().and_then(Self::clean_url);
            value.expect(url.map(PostgresUrl::Given), "a URL that starts with postgres://")
        })?;
        let variable = table.get("url_env", |value| match given {
            Some(_) => Err(value.error("cannot be used together with `store.url`")),
            None => value.env_name().map(PostgresUrl::Variable),
        })?;
        let Some(url) = given.or(variable) else {
            return match table.values().find(|(key, _)| POSTGRES_KEYS.contains(key)) {
                Some((_, value)) => Err(value.error("is for PostgreSQL, so it needs `store.url`")),
                None => Ok(None),
            };
        };
        Ok(Some(Self {
            url,
            password_env: table.get("password_env", Value::env_name)?,
            ca: table.get("ca", Value::path)?,
        }))
    }
}

impl fmt::Debug for PostgresUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("PostgresUrl").finish_non_exhaustive()
    }
}
