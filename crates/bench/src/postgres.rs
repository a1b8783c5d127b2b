//! A PostgreSQL on fresh data: the same program and default settings as `peers/peer_dbos.py` uses.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::ensure;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::deployment::data_folder;
use crate::programs::asset;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    /// The `[store]` section of a config.
    pub config: String,
    server: Child,
    programs: PathBuf,
    /// The options with which PostgreSQL's own clients reach it.
    login: String,
    folder: TempDir,
}

impl Postgres {
    pub async fn start() -> anyhow::Result<Self> {
        let mut find = Command::new(asset("peers/run"));
        let found = find.args(["--folder-of", "postgres"]).stderr(Stdio::inherit()).output()?;
        ensure!(found.status.success(), "cannot install PostgreSQL");
        let programs = PathBuf::from(String::from_utf8(found.stdout)?.trim());
        let folder = data_folder()?;
        if geteuid().is_root() {
            chown(&folder, Some(NOBODY), Some(NOBODY))?;
        }
        let run = |line: &str| command(&programs, folder.path(), line);
        let initdb =
            run("initdb -D postgres --username=bench --auth=trust --encoding=UTF8").status();
        ensure!(initdb?.success(), "initdb failed");
        let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let place = format!("-h 127.0.0.1 -p {port}");
        let server =
            run(&format!("postgres -D postgres {place} --unix_socket_directories=")).spawn()?;
        let login = format!("{place} -U bench -d postgres");
        let mut is_ready = run(&format!("pg_isready {login}"));
        let config = format!("[store]\nurl = 'postgres://bench@127.0.0.1:{port}/postgres'\n");
        let mut postgres = Self { config, server, programs, login, folder };
        while !is_ready.status()?.success() {
            ensure!(postgres.server.try_wait()?.is_none(), "PostgreSQL did not start");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(postgres)
    }

    pub fn id(&self) -> u32 {
        self.server.id()
    }

    /// The answer to a query that gives one number.
    pub fn number(&self, query: &str) -> anyhow::Result<f64> {
        let line = format!("psql {} -XqAt -c", self.login);
        let mut psql = command(&self.programs, self.folder.path(), &line);
        let answer = psql.arg(query).stdout(Stdio::piped()).output()?.stdout;
        Ok(String::from_utf8(answer)?.trim().parse()?)
    }
}

fn command(programs: &Path, folder: &Path, line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(programs.join(words.next().unwrap_or_default()));
    command.args(words).current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null());
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Ok(None) = self.server.try_wait() {
            let _ = kill_process(Pid::from_child(&self.server), Signal::QUIT);
            let _ = self.server.wait();
        }
    }
}
