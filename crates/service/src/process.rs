//! Starts the operator's programs, so that they see no key and never outlive this process.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::{Child, Command};

/// What any program needs in order to run as its user expects.
const HARMLESS: [&str; 12] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TZ",
    "TMPDIR",
    "LANG",
    "LANGUAGE",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
];

/// A command whose environment holds only harmless variables and those in `pass_env`.
pub fn command(arguments: &[String], pass_env: &[String]) -> Command {
    let (program, arguments) =
        arguments.split_first().expect("the config refuses an empty command");
    let passed = std::env::vars_os().filter(|(name, _)| {
        name.to_str().is_some_and(|name| {
            HARMLESS.contains(&name)
                || name.starts_with("LC_")
                || pass_env.iter().any(|it| it == name)
        })
    });
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(passed);
    command
}

/// Where a program is. A relative folder on `PATH` is passed over, since it would let the working
/// directory supply the program.
pub fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&path).map(|folder| folder.join(program));
    let mut places = std::iter::once(PathBuf::from(program)).chain(on_path);
    places.find(|place| place.is_absolute() && place.is_file())
}

/// A process group that is killed when this value is dropped, or this process dies.
///
/// Its leader is a shell that waits for the end of a pipe that only we hold, which the kernel
/// closes even after `kill -9`.
pub struct Group {
    leader: Child,
}

impl Group {
    pub fn new() -> io::Result<Self> {
        Self::ending_with(":", None)
    }

    /// A group that is first asked to end, and is killed after a whole number of seconds. Its
    /// temporary folder, if it has one, is removed then.
    pub fn with_grace(grace: Duration, temporary: Option<&Path>) -> io::Result<Self> {
        let seconds = grace.as_secs();
        Self::ending_with(&format!(r#"kill -s TERM 0; sleep {seconds}; rm -rf -- "$@""#), temporary)
    }

    fn ending_with(script: &str, argument: Option<&Path>) -> io::Result<Self> {
        let mut leader = Command::new("/bin/sh");
        let script = format!("trap '' HUP INT TERM; read _; {script}; kill -s KILL 0");
        leader.args(["-c", &script, "sh"]).args(argument).env_clear();
        leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { leader: leader.process_group(0).spawn()? })
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let id = self.leader.id().expect("only `kill` waits for the leader");
        command.process_group(id as i32).spawn()
    }

    /// Kills the group now, and returns once the signal has been sent.
    pub async fn kill(mut self) {
        // Waiting closes the pipe first.
        let _ = self.leader.wait().await;
    }
}
