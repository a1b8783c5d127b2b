//! One connection to Redis, made on first use and again after it fails.
//!
//! Every new connection checks that the server keeps what it acknowledges, since a restart or a
//! failover may have put another behind the same address.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ErrorKind, IntoConnectionInfo, RedisError, RedisResult,
    TlsCertificates,
};

use crate::error::BusError;
use crate::store::Result;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);

/// Each setting that matters, and the value to suggest.
const SETTINGS: [(&str, &str); 4] = [
    ("appendonly", "yes"),
    ("appendfsync", "always"),
    ("no-appendfsync-on-rewrite", "no"),
    ("maxmemory-policy", "noeviction"),
];

/// Writes nothing, but is declared as a script that may, so it is refused wherever ours would be:
/// by a read-only replica, a cluster, a Redis before 7.0, or one that cannot write to its disk.
const PROBE: &str =
    "#!lua flags=no-cluster,allow-oom\nreturn redis.call('EXISTS', 'threadle:state')";

/// Redis sends these under the code `ERR`, or the library wraps them in an error of its own.
const PASSING: [&str; 2] = ["max number of clients", "busy running a script"];
const DENIED_IN_SCRIPT: [&str; 2] = ["ACL failure in script", "The user executing the script"];

pub struct Link {
    server: threadle_config::Redis,
    open: Mutex<Option<MultiplexedConnection>>,
    /// The last attempt to connect. Callers that arrive during one share its result.
    attempt: tokio::sync::Mutex<Option<(tokio::time::Instant, BusError)>>,
}

impl Link {
    pub fn new(server: threadle_config::Redis) -> Self {
        Self { server, open: Mutex::default(), attempt: tokio::sync::Mutex::default() }
    }

    pub async fn connection(&self) -> Result<MultiplexedConnection> {
        if let Some(connection) = self.open.lock().clone() {
            return Ok(connection);
        }
        let arrived = tokio::time::Instant::now();
        let mut attempt = self.attempt.lock().await;
        match (self.open.lock().clone(), &*attempt) {
            (Some(connection), _) => return Ok(connection),
            (None, Some((failed, error))) if *failed > arrived => return Err(error.clone()),
            (None, _) => {}
        }
        let connected = self.connect().await;
        match &connected {
            Ok(connection) => *self.open.lock() = Some(connection.clone()),
            Err(error) => *attempt = Some((tokio::time::Instant::now(), error.clone())),
        }
        connected
    }

    /// Checks the settings again, since an operator can change them while Redis runs.
    pub async fn check(&self) -> Result<()> {
        self.check_settings(&mut self.connection().await?).await.inspect_err(|_| self.close())
    }

    pub fn close(&self) {
        self.open.lock().take();
    }

    /// Converts an error, and drops the connection if another might do better.
    pub fn judge<T>(&self, result: RedisResult<T>) -> Result<T> {
        result.map_err(|error| {
            let error = self.explain(error);
            if !matches!(error, BusError::OutOfSpace(_)) {
                self.close();
            }
            error
        })
    }

    async fn connect(&self) -> Result<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        let connecting = self.client()?.get_multiplexed_async_connection_with_config(&config).await;
        let mut connection = connecting.map_err(|error| match self.explain(error) {
            // Signing in and choosing the database are all that it has tried.
            BusError::Failed(cause) => {
                refusal(&cause, "check the database in `[bus] url`, and `[bus] password_env`")
            }
            error => error,
        })?;
        self.check_settings(&mut connection).await?;
        Ok(connection)
    }

    fn client(&self) -> Result<Client> {
        let unusable = |key, error: &dyn Display| BusError::Misconfigured {
            fault: format!("cannot use `[bus] {key}`: {error}"),
            fix: "correct it in the config file",
        };
        let mut info =
            self.server.url.as_str().into_connection_info().map_err(|it| unusable("url", &it))?;
        if let Some(name) = &self.server.password_env {
            let password = std::env::var(name).ok().filter(|password| !password.is_empty());
            let password = password.ok_or_else(|| BusError::Misconfigured {
                fault: format!("the variable {name}, which `[bus] password_env` names, is not set"),
                fix: "set it to Redis's password",
            })?;
            let settings =
                info.redis_settings().clone().set_password(password.trim_end_matches(['\r', '\n']));
            info = info.set_redis_settings(settings);
        }
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let Some(ca) = &self.server.ca else {
            return Client::open(info).map_err(|it| unusable("url", &it));
        };
        let root_cert = Some(std::fs::read(ca).map_err(|it| unusable("ca", &it))?);
        Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert })
            .map_err(|it| unusable("ca", &it))
    }

    async fn check_settings(&self, connection: &mut MultiplexedConnection) -> Result<()> {
        let probe = redis::cmd("EVAL").arg(PROBE).arg(0).exec_async(connection).await;
        probe.map_err(|error| match self.explain(error) {
            BusError::Failed(cause) => refusal(&cause, "use Redis 7.0 or later, and no cluster"),
            error => error,
        })?;
        if self.server.best_effort {
            return Ok(());
        }
        let mut get = redis::cmd("CONFIG");
        let found: HashMap<String, String> =
            match get.arg("GET").arg(&SETTINGS.map(|(name, _)| name)).query_async(connection).await
            {
                Err(error) if matches!(error.code(), Some("ERR" | "NOPERM")) => {
                    return Err(BusError::NotDurable {
                        faults: format!("its settings cannot be read ({error})"),
                        fix: "use Redis 7.0 or later, and allow this user `+config|get`".to_owned(),
                    });
                }
                found => found.map_err(|error| self.explain(error))?,
            };
        let (mut faults, mut fixes) = (Vec::new(), Vec::new());
        for (name, wanted) in SETTINGS {
            let value = found.get(name).map_or("unknown", String::as_str);
            if value != wanted {
                faults.push(format!("`{name}` is {value}"));
                fixes.push(format!("`{name} {wanted}`"));
            }
        }
        if faults.is_empty() {
            return Ok(());
        }
        let fix = format!("set {} in Redis's config", fixes.join(" and "));
        Err(BusError::NotDurable { faults: faults.join(" and "), fix })
    }

    fn explain(&self, error: RedisError) -> BusError {
        let (text, code) = (error.to_string(), error.code().unwrap_or_default());
        let says = |phrases: [&str; 2]| phrases.iter().any(|phrase| text.contains(phrase));
        let passing =
            ["LOADING", "BUSY", "READONLY", "MASTERDOWN", "MISCONF", "NOREPLICAS", "NOSCRIPT"];
        if error.kind() == ErrorKind::Io || passing.contains(&code) || says(PASSING) {
            let info = self.server.url.as_str().into_connection_info();
            let address = info.map(|info| info.addr().to_string()).unwrap_or_default();
            BusError::Unavailable(format!("Redis at {address}: {error}"))
        } else if error.kind() == ErrorKind::AuthenticationFailed
            || matches!(code, "NOAUTH" | "WRONGPASS" | "DENIED")
        {
            let fix =
                "check the user in `[bus] url`, and the password that `[bus] password_env` names";
            refusal(&error, fix)
        } else if code == "NOPERM" || says(DENIED_IN_SCRIPT) {
            refusal(&error, "allow this user `~threadle:* +@all -@admin +config|get`")
        } else if code == "OOM" {
            BusError::OutOfSpace("Redis has reached its `maxmemory`")
        } else {
            BusError::Failed(Arc::new(error))
        }
    }
}

fn refusal(cause: &dyn Display, fix: &'static str) -> BusError {
    BusError::Misconfigured { fault: format!("Redis refused the bus: {cause}"), fix }
}
