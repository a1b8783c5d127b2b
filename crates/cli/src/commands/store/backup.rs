//! The client's end of `store backup` and `store restore`. The file is here, wherever the store is.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context as _, bail};
use bytesize::ByteSize;
use futures::{StreamExt, TryStreamExt};
use tempfile::NamedTempFile;
use threadle_client::{Client, pb};
use tokio::sync::oneshot;
use tokio_util::io::ReaderStream;

use crate::context::Context;
use crate::exit::Exit;
use crate::interrupt;
use crate::output::{Spinner, text};

const PIECE_BYTES: usize = 256 << 10;

/// An interrupt takes the unfinished file away.
pub async fn save(context: &Context, path: &Path) -> anyhow::Result<Exit> {
    let saved = interrupt::listen()?.run_until_cancelled_owned(write(context, path)).await;
    saved.map_or(Ok(Exit::Interrupted), |saved| saved.map(|()| Exit::Done))
}

async fn write(context: &Context, path: &Path) -> anyhow::Result<()> {
    let unwritable = || format!("cannot write {}", path.display());
    check_replaceable(path)?;
    let absolute = std::path::absolute(path).with_context(unwritable)?;
    let folder = absolute.parent().unwrap_or(&absolute);
    // Only its owner can read it, and it has its name only once it is whole and on disk.
    let mut draft = NamedTempFile::with_prefix_in(".threadle-backup-", folder)
        .map_err(|error| std::io::Error::from(error.kind()))
        .with_context(unwritable)?;
    let mut responses = context.client().await?.backup_store().await?;
    let (spinner, mut size, mut totals) = (Spinner::new(context.out), 0, None);
    while let Some(response) = responses.try_next().await? {
        draft.as_file_mut().write_all(&response.data).with_context(unwritable)?;
        (size, totals) = (size + response.data.len() as u64, response.totals);
        spinner.status(&format!("backing up: {}", ByteSize(size)));
    }
    let totals = totals.context("the server stopped before the backup was whole")?;
    draft.as_file().sync_all().with_context(unwritable)?;
    draft.persist(path).with_context(unwritable)?;
    File::open(folder).and_then(|folder| folder.sync_all()).with_context(unwritable)?;
    drop(spinner);
    context.out.result(&totals, || {
        format!("Backed up {} to {} ({}).", contents(totals), path.display(), ByteSize(size))
    })
}

/// A slip of the hand must not replace a workflow, or the store itself.
fn check_replaceable(path: &Path) -> anyhow::Result<()> {
    let Ok(found) = path.metadata() else { return Ok(()) };
    let (name, mut start) = (threadle_step::BACKUP_NAME.as_bytes(), Vec::new());
    if found.is_file() {
        let read =
            File::open(path).and_then(|it| it.take(name.len() as u64).read_to_end(&mut start));
        read.with_context(|| format!("cannot read {}", path.display()))?;
    }
    if !(found.is_file() && name.starts_with(&start)) {
        bail!("{} exists and is not a backup; choose another name", path.display());
    }
    Ok(())
}

pub async fn restore(context: &Context, path: &Path, check_only: bool) -> anyhow::Result<()> {
    let (client, spinner) = (context.client().await?, Spinner::new(context.out));
    spinner.status("checking the backup");
    let mut report = send(client, path, true).await?;
    if !check_only {
        spinner.status("restoring");
        report = send(client, path, false).await?;
    }
    drop(spinner);
    let totals = report.totals.unwrap_or_default();
    context.out.result(&report, || match (check_only, report.present_refs) {
        (true, _) => format!("The backup is sound, and holds {}.", contents(totals)),
        (false, 0) => format!("Restored {}.", contents(totals)),
        (false, present) => format!(
            "Restored {}. The store had {present} of the {} already.",
            contents(totals),
            text::counted(totals.refs, "ref")
        ),
    })
}

async fn send(
    client: &Client,
    path: &Path,
    check_only: bool,
) -> anyhow::Result<pb::RestoreStoreResponse> {
    let unreadable = || format!("cannot read {}", path.display());
    let file = tokio::fs::File::open(path).await.with_context(unreadable)?;
    // A request stream can only end, so the cause of an early end comes back this way.
    let (failed, mut failure) = oneshot::channel();
    let pieces =
        ReaderStream::with_capacity(file, PIECE_BYTES).scan(Some(failed), |failed, piece| {
            let piece = piece.map_err(|error| failed.take().map(|failed| failed.send(error)));
            std::future::ready(piece.ok().map(Vec::from))
        });
    let report = client.restore_store(pieces, check_only).await;
    match failure.try_recv() {
        Ok(error) => Err(error).with_context(unreadable),
        Err(_) => Ok(report?),
    }
}

fn contents(totals: pb::BackupTotals) -> String {
    format!(
        "{}, {} and {}",
        text::counted(totals.threads, "thread"),
        text::counted(totals.sessions, "session"),
        text::counted(totals.plans, "plan"),
    )
}
