//! Finds and checks workflow files on the client, where every fault can be shown with its line.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::json;
use threadle_client::{Problem, pb};
use threadle_config::Config;
use threadle_workflow::{Fault, Faults, Limits, Source, Workflow};
use tonic::Code;

use crate::exit::Exit;
use crate::output::{Output, text};

/// A valid workflow, read from disk.
pub struct WorkflowFile {
    pub workflow: Workflow,
    pub source: pb::WorkflowSource,
}

/// A workflow's faults, with paths that can be opened from the current directory.
#[derive(Debug)]
pub struct Invalid {
    /// The error reason, which says what kind of file it is.
    pub reason: &'static str,
    path: PathBuf,
    faults: Vec<Fault>,
}

impl WorkflowFile {
    /// The file that a path or a name in `.workflows` stands for, or `None` for any other name.
    pub fn find(name: &str) -> Result<Option<PathBuf>, Problem> {
        match threadle_workflow::find(name, Path::new(".")) {
            Some(path) => Ok(Some(from_here(path))),
            None if name.contains('/') || name.ends_with(".yaml") || name.ends_with(".yml") => {
                Err(not_found(name))
            }
            None => Ok(None),
        }
    }

    /// Like [`WorkflowFile::find`], where an added name will not do.
    pub fn require(name: &str) -> Result<PathBuf, Problem> {
        Self::find(name)?.ok_or_else(|| not_found(name))
    }

    /// The workflows in `.workflows` folders here and above, by name.
    pub fn nearby() -> BTreeMap<String, PathBuf> {
        let here = std::env::current_dir().unwrap_or_default();
        let folders = here.ancestors().flat_map(|folder| folder.join(".workflows").read_dir());
        let names = folders.flatten().flatten().filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let stem = name.strip_suffix(".yaml").or_else(|| name.strip_suffix(".yml"));
            Some(stem.unwrap_or(&name).to_owned())
        });
        names.filter_map(|name| Self::find(&name).ok()?.map(|path| (name, path))).collect()
    }

    pub fn read(path: &Path, config: &Config) -> Result<Self, Invalid> {
        let limits = limits(config);
        let invalid = |faults| Invalid::new(path, faults);
        let source = Source::read(path, &limits).map_err(invalid)?;
        let workflow = Workflow::parse(&source, &limits).map_err(invalid)?;
        Ok(Self { workflow, source: to_send(source) })
    }
}

pub fn limits(config: &Config) -> Limits {
    Limits { max_bytes: config.limits.workflow_bytes, max_depth: config.limits.workflow_depth }
}

pub fn to_send(source: Source) -> pb::WorkflowSource {
    let files = source.files.into_iter();
    let files = files.map(|file| pb::SourceFile { path: file.path, text: file.text }).collect();
    pb::WorkflowSource { files }
}

fn from_here(path: PathBuf) -> PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(".").or_else(|_| path.strip_prefix(here)).unwrap_or(&path).to_owned()
}

fn not_found(name: &str) -> Problem {
    Problem::new(
        Code::NotFound,
        "WORKFLOW_NOT_FOUND",
        format!("there is no workflow file {name:?}"),
    )
    .hint("give a file's path, or the name of one in a .workflows folder here or above")
}

impl Invalid {
    fn new(path: &Path, Faults(mut faults): Faults) -> Self {
        for fault in &mut faults {
            if Path::new(&fault.file) != path {
                fault.file = path.with_file_name(&fault.file).display().to_string();
            }
        }
        Self { reason: "WORKFLOW_INVALID", path: path.to_owned(), faults }
    }

    pub fn plan(path: &Path, faults: Faults) -> Self {
        Self { reason: "PLAN_INVALID", ..Self::new(path, faults) }
    }

    /// What `validate` prints. The verdict stands even if nobody reads the faults.
    pub fn print_as_result(&self, out: Output) -> Exit {
        let document = json!({ "valid": false, "name": "", "faults": self.faults() });
        out.result(&document, || self.listing()).ok();
        out.status(&format!("{self}."));
        Exit::Failed
    }

    pub fn faults(&self) -> Vec<pb::WorkflowFault> {
        let faults = self.faults.iter().cloned();
        faults
            .map(|Fault { file, line, message }| pb::WorkflowFault { file, line, message })
            .collect()
    }

    /// One `file:line: message` a line, safe for a terminal.
    pub fn listing(&self) -> String {
        let lines: Vec<_> =
            self.faults.iter().map(|fault| text::line(&fault.to_string())).collect();
        lines.join("\n")
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults = text::counted(self.faults.len() as u64, "fault");
        write!(formatter, "{} has {faults}", self.path.display())
    }
}

impl std::error::Error for Invalid {}
