//! The `shell` tool. It is not confined: a command can do whatever this process's user can.
//!
//! A command sees no key in its environment, and its whole process group ends with the call.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use threadle_config::Tools;
use threadle_service::process::{self, Group};
use tokio::time::timeout;

use crate::clip::Clip;
use crate::{Context, Output, Spec, Tool, parse_arguments, spec};

const OUTPUT_BYTES: usize = 1 << 20;
/// How long the pipe may stay open after the group's end, held by a daemon that left the group.
const LINGER: Duration = Duration::from_secs(1);
/// One pipe for both streams keeps their lines in order.
const MERGED: &str = r#"exec /bin/sh -c "$0" 2>&1"#;

pub struct Shell {
    spec: Spec,
    timeout: Duration,
    pass_env: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    command: String,
}

impl Shell {
    pub fn new(tools: &Tools) -> Self {
        let description = format!(
            "Run a command with /bin/sh in the working directory, and return its output. It has no \
             input, and is killed after {}. Nothing that it starts outlives it.",
            humantime::format_duration(tools.shell_timeout)
        );
        let properties = json!({ "command": { "type": "string" } });
        Self {
            spec: spec("shell", &description, properties, &["command"]),
            timeout: tools.shell_timeout,
            pass_env: tools.pass_env.clone(),
        }
    }

    async fn run(&self, arguments: &str, cwd: &Path) -> Result<String, String> {
        let Arguments { command } = parse_arguments(arguments)?;
        let failed = |error| format!("cannot run the command in {}: {error}", cwd.display());
        let words = ["/bin/sh".into(), "-c".into(), MERGED.into(), command];
        let mut command = process::command(&words, &self.pass_env);
        command.current_dir(cwd).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let group = Group::new().map_err(failed)?;
        let mut child = group.spawn(command.kill_on_drop(true)).map_err(failed)?;

        let clip = Clip::new(OUTPUT_BYTES);
        let mut drain = pin!(clip.drain(child.stdout.take().expect("it was piped")));
        let mut wait = pin!(timeout(self.timeout, child.wait()));
        let (status, drained) = tokio::select! {
            status = &mut wait => (status, false),
            () = &mut drain => (wait.await, true),
        };
        group.kill().await;
        if !drained {
            let _ = timeout(LINGER, drain).await;
        }

        let text = clip.text();
        let ending = match status {
            Err(_) => format!("killed after {}", humantime::format_duration(self.timeout)),
            Ok(status) => match status.map_err(failed).map(|it| (it.code(), it.signal()))? {
                (Some(0), _) if text.is_empty() => return Ok("[no output]".to_owned()),
                (Some(0), _) => return Ok(text),
                (Some(code), _) => format!("exit status {code}"),
                (None, signal) => format!("killed by signal {}", signal.unwrap_or_default()),
            },
        };
        let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        Err(format!("{text}{gap}[{ending}]"))
    }
}

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    async fn call(&self, arguments: &str, context: Context<'_>) -> Output {
        self.run(arguments, context.cwd).await.into()
    }
}
