//! Where the database is and how to talk to it, from `[store]`.
//!
//! TLS always checks the certificate and the host's name. No message here repeats the URL.

use std::fmt::Display;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use threadle_config::{Postgres, PostgresUrl};
use threadle_service::Mode;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::pool::describe;
use crate::StoreError;
use crate::store::Result;

const SILENCE: Duration = Duration::from_secs(10);

pub struct Server {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// The hosts and the database, for messages.
    pub place: String,
    /// Ours, which decides whether our connections end an outage.
    pub mode: Mode,
}

impl Server {
    pub fn new(settings: &Postgres, mode: Mode) -> Result<Self> {
        let url = match &settings.url {
            PostgresUrl::Given(url) => url.clone(),
            PostgresUrl::Variable(name) => Postgres::clean_url(&variable(name, "url_env")?)
                .ok_or_else(|| refused(format_args!("{name} does not start with postgres://")))?,
        };
        let (mut config, ca) = parse(&url, settings.ca.clone())?;
        if let Some(name) = &settings.password_env {
            // A secret that was made from a file often ends with a line break.
            config.password(variable(name, "password_env")?.trim_end_matches(['\r', '\n']));
        }
        if config.get_application_name().is_none() {
            config.application_name("threadle");
        }
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.tcp_user_timeout(SILENCE).keepalives_idle(SILENCE).keepalives_interval(SILENCE);
        let roots = match config.get_ssl_mode() {
            SslMode::Disable => RootCertStore::empty(),
            _ => roots(ca.as_deref())?,
        };
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with less")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = ClientConfig::builder_with_provider(provider);
        let tls = tls.with_safe_default_protocol_versions().map_err(refused)?;
        let tls = MakeRustlsConnect::new(tls.with_root_certificates(roots).with_no_client_auth());
        Ok(Self { place: place(&config), config, tls, mode })
    }
}

fn refused(cause: impl Display) -> StoreError {
    StoreError::Refused(format!("cannot use PostgreSQL: {cause}"))
}

fn variable(name: &str, key: &str) -> Result<String> {
    std::env::var(name).map_err(|_| {
        refused(format_args!("the variable {name}, which `[store] {key}` names, is not set"))
    })
}

/// The settings, and the file of the authority to trust. The library knows no `sslrootcert` and
/// only some values of `sslmode`, so those two are read here.
fn parse(url: &str, mut ca: Option<PathBuf>) -> Result<(Config, Option<PathBuf>)> {
    let (login, rest) = url.split_at(url.find('@').unwrap_or(0));
    if rest.matches('@').count() > 1 {
        return Err(refused("the URL has more than one @; write it as %40 in a password"));
    }
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (mut mode, mut others) = (String::new(), Vec::new());
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=') {
            Some(("sslmode", value)) => mode = value.to_ascii_lowercase(),
            Some(("sslrootcert", "system")) => {}
            Some(("sslrootcert", path)) => {
                ca = ca
                    .or_else(|| Some(percent_decode_str(path).decode_utf8_lossy().as_ref().into()));
            }
            _ => others.push(parameter),
        }
    }
    let url = format!("{login}{address}?{}", others.join("&"));
    let mut config: Config = url.parse().map_err(|error| refused(describe(&error)))?;
    if config.get_hosts().is_empty() {
        return Err(refused("the URL names no host"));
    }
    let is_local = config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
    config.ssl_mode(match &*mode {
        "disable" if ca.is_some() => {
            return Err(refused("a certificate authority is given, but `sslmode` is `disable`"));
        }
        "disable" => SslMode::Disable,
        "" | "allow" | "prefer" if is_local && ca.is_none() => SslMode::Disable,
        "" | "allow" | "prefer" | "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => return Err(refused("`sslmode` must be `verify-full` or `disable`")),
    });
    Ok((config, ca))
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost")
                || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

fn roots(ca: Option<&Path>) -> Result<RootCertStore> {
    let certificates = match ca {
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| refused(format_args!("cannot read {}: {error}", path.display())))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    match ca {
        Some(path) if roots.is_empty() => {
            Err(refused(format_args!("{} holds no certificate", path.display())))
        }
        _ => Ok(roots),
    }
}

fn place(config: &Config) -> String {
    let ports = config.get_ports();
    let hosts = config.get_hosts().iter().enumerate().map(|(index, host)| match host {
        Host::Tcp(name) => {
            format!("{name}:{}", ports.get(index).or(ports.first()).unwrap_or(&5432))
        }
        Host::Unix(folder) => folder.display().to_string(),
    });
    let database = config.get_dbname().or(config.get_user()).unwrap_or_default();
    format!("{}/{database}", hosts.collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_except_on_this_machine_or_when_it_is_turned_off() {
        for (rest, mode) in [
            ("u:p?w@db.example/d", SslMode::Require),
            ("db.example/d?sslmode=prefer", SslMode::Require),
            ("u@db.example/d?connect_timeout=3&sslmode=DISABLE", SslMode::Disable),
            ("u@localhost,db.example/d", SslMode::Require),
            ("u@[::1]:5/d", SslMode::Disable),
            ("u@%2Frun%2Fpostgresql/d", SslMode::Disable),
            ("u@127.0.0.1/d?sslmode=verify-full&", SslMode::Require),
            ("u@127.0.0.1/d?sslrootcert=/ca.pem", SslMode::Require),
        ] {
            let (config, _) = parse(&format!("postgres://{rest}"), None).unwrap();
            assert_eq!(config.get_ssl_mode(), mode, "{rest}");
        }
    }

    #[test]
    fn the_authoritys_path_is_decoded_like_the_rest_of_the_url() {
        let (_, ca) = parse("postgres://u@db/d?sslrootcert=%2Fmy%20ca+1.pem", None).unwrap();
        assert_eq!(ca, Some("/my ca+1.pem".into()));
    }

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        for rest in ["u:se@cret@db/d", "u:secret@db:x/d", "u:secret@db/d?sslmode=no", "u:secret@"] {
            let error = parse(&format!("postgres://{rest}"), None).unwrap_err().to_string();
            assert!(!error.contains("cret"), "{error}");
        }
    }
}
