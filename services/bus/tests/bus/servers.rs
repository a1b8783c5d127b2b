//! Real processes: Redis, and the bus's own program. Each is killed when it is dropped.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use threadle_client::{Client, Endpoint, Transport};

use crate::harness::PATIENCE;

pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Process {
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal).unwrap();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub const REDIS_7: &str = "THREADLE_TEST_REDIS_7";
pub const REDIS_8: &str = "THREADLE_TEST_REDIS_8";
pub const VALKEY: &str = "THREADLE_TEST_VALKEY";

pub struct Redis {
    pub process: Option<Process>,
    pub port: u16,
    pub folder: TempDir,
    program: PathBuf,
    settings: String,
}

impl Redis {
    /// A durable server, changed by `settings`, in which PORT stands for its port.
    pub fn start(variable: &str, settings: &str) -> Option<Self> {
        let Some(program) = std::env::var_os(variable) else {
            assert!(std::env::var_os("THREADLE_TEST_ALL").is_none(), "{variable} is not set");
            eprintln!("skipped: {variable} does not name a Redis server; use tests/run");
            return None;
        };
        let (folder, settings) = (TempDir::new().unwrap(), settings.to_owned());
        let mut redis =
            Self { process: None, port: free_port(), folder, program: program.into(), settings };
        // Another test may take the port first.
        for _ in 0..5 {
            if redis.try_start() {
                return Some(redis);
            }
            redis.port = free_port();
        }
        panic!("Redis did not start: {}", redis.log());
    }

    pub fn restart(&mut self) {
        // A closing connection may hold the port for a moment.
        let deadline = Instant::now() + PATIENCE;
        while !self.try_start() {
            assert!(Instant::now() < deadline, "Redis did not start: {}", self.log());
        }
    }

    fn try_start(&mut self) -> bool {
        self.process = None;
        let folder = self.folder.path();
        let durable = "bind 127.0.0.1\nport PORT\nappendonly yes\nappendfsync always\nsave \"\"";
        let config =
            format!("{durable}\n{}\n", self.settings).replace("PORT", &self.port.to_string());
        fs::write(folder.join("redis.conf"), config).unwrap();
        let log = File::create(folder.join("log")).unwrap();
        let mut command = Command::new(&self.program);
        command.arg("redis.conf").current_dir(folder).stderr(log.try_clone().unwrap()).stdout(log);
        let mut process = Process(command.spawn().unwrap());
        while !self.log().contains("Ready to accept") {
            if process.0.try_wait().unwrap().is_some() {
                return false;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        self.process = Some(process);
        true
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// The line of `[bus]` that chooses this server.
    pub fn setting(&self) -> String {
        format!("url = {:?}\n", self.url())
    }

    /// Runs a command whose arguments are separated by spaces.
    pub fn run<T: redis::FromRedisValue>(&self, command: &str) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        redis::Cmd::new()
            .arg(command.split(' ').collect::<Vec<_>>())
            .query(&mut connection)
            .unwrap()
    }
}

/// `threadle-bus`, with a folder of its own.
pub struct Server {
    pub process: Option<Process>,
    pub folder: TempDir,
    pub address: String,
    variables: Vec<(String, String)>,
    /// Stands where the step service would, so that no real one is told of these changes.
    silent_step: TcpListener,
}

impl Server {
    /// Returns what it printed if it does not start.
    pub fn start(config: &str, variables: &[(&str, &str)]) -> Result<Self, String> {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("config.toml"), config).unwrap();
        let variables =
            variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let silent_step = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut server =
            Self { process: None, folder, address: "127.0.0.1:0".into(), variables, silent_step };
        server.restart().map(|()| server)
    }

    pub fn restart(&mut self) -> Result<(), String> {
        self.process = None;
        let mut command = Command::new(env!("CARGO_BIN_EXE_threadle-bus"));
        command.args(["--data", "data", "--config", "config.toml", "--listen", &self.address]);
        command.arg(format!("--step-url=http://{}", self.silent_step.local_addr().unwrap()));
        command.env_clear().envs(self.variables.clone()).current_dir(self.folder.path());
        let log = File::create(self.path("log")).unwrap();
        let mut process = Process(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let (_, address) = line.trim().rsplit_once(' ').ok_or_else(|| self.log())?;
        (self.process, self.address) = (Some(process), address.to_owned());
        Ok(())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn token(&self) -> String {
        fs::read_to_string(self.path("data/token")).unwrap()
    }

    pub fn transport(&self, token: &str) -> Transport {
        Endpoint { url: self.address.clone(), token: Some(token.into()), ca: None }
            .connect()
            .unwrap()
    }

    /// A client that does not retry.
    pub fn client(&self) -> Client {
        Client::new(self.transport(&self.token())).with_patience(Duration::ZERO)
    }
}
