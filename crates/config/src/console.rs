//! `[console]`: where the web console listens, and the names that it answers to.

use std::net::SocketAddr;

use crate::table::{Result, Table};
use crate::value::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Console {
    pub listen: Option<SocketAddr>,
    /// DNS names, in lower case and without ports.
    pub hosts: Vec<String>,
}

impl Console {
    pub(crate) fn read(table: Table<'_>) -> Result<Self> {
        let table = table.only(&["listen", "hosts"])?;
        let listen = table.get("listen", |value| {
            value.expect(value.decode(), "an IP address and a port, such as \"127.0.0.1:7461\"")
        })?;
        let hosts = table.get("hosts", |hosts| hosts.list(host_name))?.unwrap_or_default();
        Ok(Self { listen, hosts })
    }
}

fn host_name(value: &Value<'_>) -> Result<String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    let name = value.as_str().filter(|name| !name.is_empty() && name.bytes().all(is_allowed));
    let what = "a host's name with no scheme or port, such as \"threadle.example.com\"";
    value.expect(name.map(str::to_ascii_lowercase), what)
}
