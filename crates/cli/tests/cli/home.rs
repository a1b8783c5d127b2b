//! A user's folders, and a transcript of the commands that were run in them.

use std::fmt::Write as _;
use std::fs;
use std::io::Write as _;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_threadle");

pub struct Home {
    folder: TempDir,
    transcript: String,
}

impl Home {
    /// With no config and no workflow.
    pub fn empty() -> Self {
        let home = Self { folder: TempDir::new().unwrap(), transcript: String::new() };
        fs::create_dir(home.path("work")).unwrap();
        home
    }

    pub fn new() -> Self {
        let home = Self::empty();
        home.write("config.toml", include_str!("fixtures/config.toml"));
        home.write("work/.workflows/review.yaml", include_str!("fixtures/review.yaml"));
        home.write("work/.workflows/chore/index.yaml", include_str!("fixtures/chore.yaml"));
        home
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn wait_for(&self, name: &str) {
        let began = Instant::now();
        while !self.path(name).exists() {
            assert!(began.elapsed() < Duration::from_secs(60), "{name} never appeared");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(line.split(' ')).current_dir(self.path("work")).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.path(""));
        command.env("THREADLE_DATA", self.path("data"));
        command.env("THREADLE_CONFIG", self.path("config.toml"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.command(line).spawn().unwrap()
    }

    /// Runs a command into the transcript, and returns its standard output.
    pub fn run(&mut self, line: &str) -> String {
        self.feed(line, b"")
    }

    pub fn feed(&mut self, line: &str, input: &[u8]) -> String {
        let mut child = self.spawn(line);
        // A command that refuses its input stops reading it.
        child.stdin.take().unwrap().write_all(input).ok();
        self.record(line, child.wait_with_output().unwrap())
    }

    pub fn record(&mut self, line: &str, output: Output) -> String {
        let stdout = String::from_utf8(output.stdout).unwrap();
        write!(self.transcript, "$ threadle {line}\n{stdout}").unwrap();
        for line in String::from_utf8(output.stderr).unwrap().lines() {
            writeln!(self.transcript, "{}", format!("! {line}").trim_end()).unwrap();
        }
        writeln!(self.transcript, "[exit {}]\n", output.status.code().unwrap()).unwrap();
        stdout.trim_end().to_owned()
    }

    /// Runs a command with `--json`, outside the transcript.
    pub fn json(&self, line: &str) -> Value {
        let output = self.command(line).arg("--json").output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{line}: {output:?}"))
    }

    /// One text field of a command's JSON.
    pub fn field(&self, line: &str, pointer: &str) -> String {
        self.json(line).pointer(pointer).unwrap().as_str().unwrap().to_owned()
    }

    /// Compares the transcript, in which `!` marks standard error, with its snapshot.
    pub fn check(&self, name: &str) {
        let folder = self.path("");
        let text = self.transcript.replace(folder.to_str().unwrap().trim_end_matches('/'), "~");
        let filters = vec![
            (r"\b[0-9A-HJKMNP-TV-Z]{24,52}\b", "[ID]"),
            (r"\b[0-9A-HJKMNP-TV-Z]{10,12}\b", "[short id]"),
            (r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)", "[date]"),
            (r"(just now|\d+[smh] ago) *", "[ago] "),
            (r" \)", ")"),
            (r"\b(\d+ms|\d+\.\d+s) *", "[took] "),
            (r"TOOK +", "TOOK "),
            (r"(UPDATED|ADDED|DIED|ASKED) +", "$1 "),
            (r"process \d+", "process [pid]"),
            (r"127\.0\.0\.1:\d+", "[address]"),
            (r"! hint: `threadle agent check.*\n", ""),
            (r"(?m)^(\S+ +acp +).*$", "$1[installed or not]"),
            (r" +\n", "\n"),
        ];
        insta::with_settings!({ filters => filters, omit_expression => true, prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!(name, text);
        });
    }
}
