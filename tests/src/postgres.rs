//! A real PostgreSQL of a test's own, which it can stop, crash and start again on its port.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::parts::postgres_programs;
use crate::{Port, Process, Signal};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub address: SocketAddr,
    process: Option<Process>,
    programs: PathBuf,
    folder: TempDir,
    _port: Port,
}

impl Postgres {
    /// Returns once it takes connections. `None` if it is not installed, and the test is skipped.
    pub fn start() -> Option<Self> {
        let (programs, port) = (postgres_programs()?, Port::reserve());
        let folder = TempDir::new().expect("a temporary folder");
        let mut server =
            Self { address: port.address, process: None, programs, folder, _port: port };
        server.write("", None);
        let mut initdb = server.program("initdb");
        initdb.args(["-D", "data", "-U", "threadle", "--auth=trust", "--no-sync", "--no-locale"]);
        Process::spawn(initdb.args(["-E", "UTF8"])).finish().exits(0);
        server.launch();
        Some(server)
    }

    /// Starts it again after [`stop`](Self::stop) or [`crash`](Self::crash).
    pub fn launch(&mut self) {
        assert!(self.process.is_none(), "PostgreSQL is running");
        let mut command = self.program("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p"]);
        command.arg(self.address.port().to_string());
        // On a machine with many cores, many tests share one.
        command.args(["-c", "max_connections=500"]);
        let process = self.process.insert(Process::spawn(&mut command));
        process.wait_for_output("ready to accept connections");
    }

    /// A clean shutdown, which ends every connection.
    pub fn stop(&mut self) {
        self.end(Signal::INT);
    }

    /// Ends all its processes at once, so that the next start recovers from the log.
    pub fn crash(&mut self) {
        self.end(Signal::QUIT);
    }

    pub fn url(&self) -> String {
        Self::url_at(self.address)
    }

    /// For a [`Relay`](crate::Relay) to it.
    pub fn url_at(address: SocketAddr) -> String {
        format!("postgres://threadle@{address}/postgres")
    }

    /// The `[store]` section of a config.
    pub fn config(&self) -> String {
        format!("[store]\nurl = '{}'\n", self.url())
    }

    /// What `psql` prints, with the store's tables in the search path.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let mut psql = self.program("psql");
        psql.env("PGOPTIONS", "-c search_path=threadle").args(["-XqAt", "-c", sql, &self.url()]);
        Process::spawn(&mut psql).finish().exits(0).stdout.trim().to_owned()
    }

    /// Writes a file in the data directory, such as `pg_hba.conf`, for the next start.
    pub fn configure(&self, name: &str, content: &str) {
        self.write(&format!("data/{name}"), Some(content));
    }

    /// Makes a file, or else the folder that is there, private to the server.
    fn write(&self, name: &str, content: Option<&str>) {
        let path = self.folder.path().join(name);
        if let Some(content) = content {
            fs::write(&path, content).expect("the folder is writable");
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).expect("our own file");
        }
        if rustix::process::geteuid().is_root() {
            chown(path, Some(NOBODY), Some(NOBODY)).expect("root can give a file away");
        }
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name));
        command.current_dir(self.folder.path()).stdin(Stdio::null()).env_clear();
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn end(&mut self, signal: Signal) {
        let process = self.process.take().expect("PostgreSQL is running");
        process.signal(signal);
        process.finish();
    }
}

impl Drop for Postgres {
    /// `kill -9` would leave its shared memory behind, and its other processes for a while.
    fn drop(&mut self) {
        if self.process.as_mut().is_some_and(Process::is_running) {
            self.crash();
        }
    }
}
