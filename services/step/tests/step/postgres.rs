//! The contract on PostgreSQL, and what only a database across a network can suffer.

mod faults;
mod opening;

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use threadle_config::Config;
use threadle_proto::Problem;
use threadle_service::{Host, Mode};
use threadle_step::Store;
use threadle_tests::Postgres;

use crate::contract::Backing;

fn host(config: &str, mode: Mode) -> Host {
    let config = Config::parse(config, Path::new("/config.toml"), "/unused".into()).unwrap();
    Host::new(Arc::new(config), mode)
}

async fn open(url: &str, mode: Mode) -> Result<Arc<dyn Store>, Problem> {
    threadle_step::open(&host(&format!("store.url = '{url}'"), mode)).await
}

impl Backing for Postgres {
    async fn open(&self) -> Arc<dyn Store> {
        open(&self.url(), Mode::Server).await.unwrap()
    }
}

/// A database of its own, in a server that the tests which are running share.
struct Database {
    url: String,
    _server: Arc<Postgres>,
}

impl Database {
    fn new() -> Option<Self> {
        static SERVER: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let mut shared = SERVER.lock();
        let server = shared.upgrade().or_else(|| Postgres::start().map(Arc::new))?;
        *shared = Arc::downgrade(&server);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        server.sql(&format!("CREATE DATABASE postgres{number}"));
        Some(Self { url: format!("{}{number}", server.url()), _server: server })
    }
}

impl Backing for Database {
    async fn open(&self) -> Arc<dyn Store> {
        open(&self.url, Mode::Server).await.unwrap()
    }
}

contract!(Database::new());
