//! Any program: the prompt goes to its standard input, and its standard output is the reply.

mod input;
mod output;

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use threadle_config::Command;
use threadle_proto::pb;
use threadle_service::process::{self, Group};
use threadle_service::telemetry;
use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

use super::{Attempt, Said};
use crate::Gateway;
use crate::live::Live;
use crate::outcome::Fault;

/// `EX_TEMPFAIL` in `sysexits.h`.
const TRY_AGAIN: i32 = 75;
/// How long the pipes may stay open after the program's end, held by a daemon that it started.
const LINGER: Duration = Duration::from_secs(1);

pub async fn say(
    gateway: &Gateway,
    config: &Command,
    attempt: &Attempt<'_>,
    live: &Live,
) -> Result<Said, Fault> {
    let (program, cwd) = (&config.command[0], &attempt.turn.request.cwd);
    if !Path::new(cwd).is_dir() {
        return Err(Fault::Permanent(format!("its working directory {cwd} does not exist")));
    }
    let prompt = input::compose(gateway, attempt).await?;
    let failed = |error| Fault::Permanent(format!("cannot run {program}: {error}"));
    let group = Group::new().map_err(failed)?;
    let mut child = group.spawn(&mut command(gateway, config, attempt)).map_err(failed)?;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((mut stdin, stdout), stderr) = pipes.expect("all three were piped");

    let over = CancellationToken::new();
    let write = over.run_until_cancelled(async move {
        // A program need not read its prompt.
        let _ = stdin.write_all(prompt.as_bytes()).await;
    });
    let read = async {
        let reply = output::reply(stdout, &over, gateway.host.config.limits.text_bytes, live);
        let (reply, errors, _) = tokio::try_join!(
            reply,
            async { Ok(output::errors(stderr, &over, live).await) },
            async { Ok(write.await) }
        )?;
        over.cancel();
        Ok::<_, Fault>((reply, errors))
    };
    let wait = async {
        let status = child.wait().await.map_err(failed)?;
        group.kill().await;
        let _ = tokio::time::timeout(LINGER, over.cancelled()).await;
        over.cancel();
        Ok(status)
    };
    let ((reply, errors), status) = tokio::try_join!(read, wait)?;
    if status.success() { Ok(Said::text(reply)) } else { Err(fault(program, status, &errors)) }
}

fn command(gateway: &Gateway, config: &Command, attempt: &Attempt<'_>) -> tokio::process::Command {
    let request = &attempt.turn.request;
    let context = request.context.clone().unwrap_or_default();
    let kind = match request.kind() {
        _ if attempt.repair.is_some() => "repair",
        pb::TurnKind::Poke => "poke",
        pb::TurnKind::Question => "question",
        pb::TurnKind::Chat => "chat",
        pb::TurnKind::Step | pb::TurnKind::Unspecified => "step",
    };
    let mut command = process::command(&config.command, &config.pass_env);
    command
        .current_dir(&request.cwd)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command.env("THREADLE_DATA", &gateway.host.config.data).envs([
        ("THREADLE_THREAD", context.thread_id),
        ("THREADLE_ROLE", context.role),
        ("THREADLE_STEP_NUMBER", context.step_number.to_string()),
        ("THREADLE_ROLE_TURNS", context.role_turns.to_string()),
        ("THREADLE_SESSION", request.session_id.clone()),
        ("THREADLE_TURN", request.turn_id.clone()),
        ("THREADLE_TURN_KIND", kind.to_owned()),
    ]);
    command.envs(
        Some(("TRACEPARENT", telemetry::traceparent())).filter(|(_, value)| !value.is_empty()),
    );
    command
}

fn fault(program: &str, status: ExitStatus, errors: &str) -> Fault {
    let ending = match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with status {code}"),
        (None, signal) => format!("was killed by signal {}", signal.unwrap_or_default()),
    };
    let separator = if errors.is_empty() { "" } else { ": " };
    let message = format!("{program} {ending}{separator}{errors}");
    if status.code() == Some(TRY_AGAIN) {
        Fault::Transient { message, retry_after: None }
    } else {
        Fault::Permanent(message)
    }
}
