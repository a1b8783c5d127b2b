//! `threadle store`.

mod backup;

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Subcommand;

use crate::context::Context;
use crate::exit::Exit;
use crate::output::{Spinner, text};

#[derive(Subcommand)]
pub enum Command {
    /// Check every object against its hash, and every link
    Verify,
    /// Free what only deleted threads, sessions and plans used
    Gc {
        /// Keep the free space for new records, so that writers never wait for a rewrite
        #[arg(long)]
        no_shrink: bool,
    },
    /// Write the whole store to a file, even while it is in use
    Backup {
        /// The file to write; an earlier backup there is replaced once this one is whole
        file: PathBuf,
    },
    /// Check a backup, and add to the store what it lacks
    Restore {
        /// A file that `store backup` wrote
        file: PathBuf,
        /// Only check it
        #[arg(long)]
        check: bool,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        match self {
            Self::Verify => return verify(context).await,
            Self::Gc { no_shrink } => collect(context, !no_shrink).await?,
            Self::Backup { file } => return backup::save(context, &file).await,
            Self::Restore { file, check } => backup::restore(context, &file, check).await?,
        }
        Ok(Exit::Done)
    }
}

async fn collect(context: &Context, shrink: bool) -> anyhow::Result<()> {
    let client = context.client().await?;
    let spinner = Spinner::new(context.out);
    spinner.status("collecting");
    let report = client.collect_store(shrink).await?;
    drop(spinner);
    context.out.result(&report, || {
        let freed = text::counted(report.freed_objects, "object");
        format!(
            "Freed {freed} ({}), and kept {}.",
            ByteSize(report.freed_bytes),
            report.kept_objects
        )
    })
}

async fn verify(context: &Context) -> anyhow::Result<Exit> {
    let client = context.client().await?;
    let spinner = Spinner::new(context.out);
    spinner.status("checking the store");
    let report = client.verify_store().await?;
    drop(spinner);
    let printed = context.out.result(&report, || {
        let faults: String = report.faults.iter().map(|fault| text::line(fault) + "\n").collect();
        format!(
            "{faults}The store is {}: checked {}, {} and {}.",
            if report.ok { "sound" } else { "damaged" },
            text::counted(report.objects, "object"),
            text::counted(report.refs, "ref"),
            text::counted(report.log_entries, "log record"),
        )
    });
    // Damage fails the command even if nobody reads the report.
    if report.ok { printed.map(|()| Exit::Done) } else { Ok(Exit::Failed) }
}
