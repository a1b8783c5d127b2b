//! Builds the programs that are measured, before any clock starts.

use std::cell::RefCell;
use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

pub struct Programs {
    folder: PathBuf,
    interpreters: RefCell<HashMap<&'static str, PathBuf>>,
}

/// A file in this crate's folder.
pub fn asset(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

impl Programs {
    pub fn new(folder: Option<PathBuf>) -> anyhow::Result<Self> {
        let folder = match folder {
            Some(folder) => folder.canonicalize()?,
            None => {
                ensure!(
                    !cfg!(debug_assertions),
                    "a debug build says nothing about speed; use --release"
                );
                let mut build = Command::new(env!("CARGO"));
                build.args(["build", "--release", "--package", "threadle"]);
                ensure!(build.current_dir(asset("")).status()?.success(), "the build failed");
                env::current_exe()?.parent().context("the benchmark is in no folder")?.to_owned()
            }
        };
        Ok(Self { folder, interpreters: RefCell::default() })
    }

    pub fn threadle(&self) -> PathBuf {
        self.folder.join("threadle")
    }

    /// The program that runs a worker with the SDK of this language.
    pub fn interpreter(&self, language: &'static str) -> anyhow::Result<PathBuf> {
        if let Some(known) = self.interpreters.borrow().get(language) {
            return Ok(known.clone());
        }
        let output = Command::new(asset("workers/install"))
            .arg(language)
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(output.status.success(), "cannot install the {language} SDK");
        let program = PathBuf::from(String::from_utf8(output.stdout)?.trim());
        self.interpreters.borrow_mut().insert(language, program.clone());
        Ok(program)
    }
}
