//! `threadle store`.

use clap::Subcommand;

use crate::context::Context;
use crate::exit::Exit;
use crate::output::{Spinner, text};

#[derive(Subcommand)]
pub enum Command {
    /// Check every object against its hash, and every link
    Verify,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let Self::Verify = self;
        let client = context.client().await?;
        let spinner = Spinner::new(context.out);
        spinner.status("checking the store");
        let report = client.verify_store().await?;
        drop(spinner);
        let printed = context.out.result(&report, || {
            let faults: String =
                report.faults.iter().map(|fault| text::line(fault) + "\n").collect();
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
}
