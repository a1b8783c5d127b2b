//! `threadle workflow`.

use clap::Subcommand;
use futures::TryStreamExt;
use serde_json::json;
use threadle_client::pb;

use crate::context::Context;
use crate::exit::Exit;
use crate::output::{Table, details, text, time};
use crate::workflow_file::WorkflowFile;

#[derive(Subcommand)]
pub enum Command {
    /// Check a workflow file and report every fault; it needs no store or server
    Validate {
        /// A file, or a name in a .workflows folder here or above
        file: String,
    },
    /// Store a workflow under its name, so that it can be run from anywhere
    Add {
        /// A file, or a name in a .workflows folder here or above
        file: String,
    },
    /// List the added workflows, and those in .workflows folders here and above
    List,
    /// Show a workflow's roles and graph
    Show {
        /// A file, a name in a .workflows folder here or above, or an added name
        workflow: String,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        match self {
            Self::Validate { file } => return validate(context, &file),
            Self::Add { file } => add(context, &file).await?,
            Self::List => list(context).await?,
            Self::Show { workflow } => show(context, &workflow).await?,
        }
        Ok(Exit::Done)
    }
}

fn validate(context: &Context, file: &str) -> anyhow::Result<Exit> {
    let (path, out) = (WorkflowFile::require(file)?, context.out);
    match WorkflowFile::read(&path, &context.config) {
        Ok(WorkflowFile { workflow, .. }) => {
            let roles = text::counted(workflow.roles().len() as u64, "role");
            let verdict = format!("{} is valid: {}, with {roles}.", path.display(), workflow.name);
            let document = json!({ "valid": true, "name": workflow.name, "faults": [] });
            out.result(&document, || text::line(&verdict))?;
            Ok(Exit::Done)
        }
        Err(invalid) => Ok(invalid.print_as_result(out)),
    }
}

async fn add(context: &Context, file: &str) -> anyhow::Result<()> {
    let file = WorkflowFile::read(&WorkflowFile::require(file)?, &context.config)?;
    let workflow = context.client().await?.add_workflow(file.source).await?;
    let name = text::line(&workflow.name);
    context.out.result(&workflow, || format!("Added {name} ({}).", text::short(&workflow.id)))?;
    context.out.hint(&format!("run it with `threadle run {name} -p TEXT`"));
    Ok(())
}

async fn list(context: &Context) -> anyhow::Result<()> {
    let added: Vec<_> = context.client().await?.workflows().try_collect().await?;
    let nearby = WorkflowFile::nearby();
    let files: Vec<_> = nearby.iter().map(|(name, path)| (name, path.to_string_lossy())).collect();
    let listed: Vec<_> =
        files.iter().map(|(name, path)| json!({ "name": name, "path": path })).collect();
    context.out.result(&json!({ "workflows": added, "files": listed }), || {
        let mut stored = Table::new(["NAME", "VERSION", "ADDED", "DESCRIPTION"]);
        for it in &added {
            stored.row([&it.name, text::short(&it.id), &time::ago(it.added_at), &it.description]);
        }
        let mut on_disk = Table::new(["NAME", "FILE"]);
        for (name, path) in &files {
            on_disk.row([name, path]);
        }
        text::joined(&[&stored.render(), &on_disk.render()], "\n")
    })?;
    if added.is_empty() && files.is_empty() {
        context.out.status("No workflow has been added, and none is in a .workflows folder.");
        context.out.hint("add one with `threadle workflow add FILE`, or run a file as it is");
    }
    Ok(())
}

async fn show(context: &Context, name: &str) -> anyhow::Result<()> {
    let workflow = match WorkflowFile::find(name)? {
        None => context.client().await?.workflow(name).await?,
        Some(path) => {
            let source = WorkflowFile::read(&path, &context.config)?.source;
            let checked = context.client().await?.validate_workflow(source).await?;
            // A server's limits may be stricter than ours.
            let fault = checked.faults.first().map_or("", |fault| &fault.message);
            checked.workflow.ok_or_else(|| anyhow::anyhow!("the server refuses it: {fault}"))?
        }
    };
    context.out.result(&workflow, || describe(&workflow))
}

fn describe(workflow: &pb::Workflow) -> String {
    let mut roles = Table::new(["ROLE", "DESCRIPTION"]);
    for role in &workflow.roles {
        roles.row([&role.name, &role.description]);
    }
    let mut edges = Table::new(["FROM", "STATUS", "TO"]);
    for edge in &workflow.edges {
        edges.row([&edge.from, &edge.status, &edge.to]);
    }
    let facts = details(&[
        ("Workflow", &workflow.name),
        ("Description", &workflow.description),
        ("Version", &workflow.id),
        ("Added", &time::dated(workflow.added_at)),
    ]);
    [facts, roles.render(), edges.render()].join("\n")
}
