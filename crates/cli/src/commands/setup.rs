//! `threadle init`, `schema` and `completions`: files for a new user, an editor and a shell.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::Context as _;
use clap::{Args, CommandFactory, ValueEnum};
use serde_json::json;
use threadle_config::REHEARSAL;
use threadle_service::problems;

use crate::args::Cli;
use crate::context::Context;
use crate::exit::Exit;
use crate::output::{self, text};

#[derive(Args)]
pub struct Init {
    /// The default agent, such as `ollama/qwen3` or `claude-code`
    #[arg(long, value_name = "AGENT", default_value = REHEARSAL)]
    agent: String,
}

#[derive(Args)]
pub struct Schema {
    kind: Kind,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Workflow,
    Plan,
    Config,
}

#[derive(Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Kind {
    fn schema(self) -> &'static str {
        match self {
            Self::Workflow => include_str!("../../schemas/workflow.json"),
            Self::Plan => include_str!("../../schemas/plan.json"),
            Self::Config => include_str!("../../schemas/config.json"),
        }
    }
}

impl Init {
    pub fn run(self, context: &Context) -> anyhow::Result<Exit> {
        let (config, out) = (&context.config, context.out);
        config.agent(&self.agent).map_err(|error| problems::unknown_agent(&error))?;
        // A JSON string is a TOML string too.
        let starter = include_str!("../../starter/config.toml").replacen(
            "\"rehearsal\"",
            &json!(self.agent).to_string(),
            1,
        );
        let files = [
            (Path::new(".workflows/review.yaml"), include_str!("../../starter/review.yaml")),
            (Path::new(".workflows/workflow.schema.json"), Kind::Workflow.schema()),
            (&config.file, &starter),
            (&config.file.with_file_name("config.schema.json"), Kind::Config.schema()),
        ];
        let (mut written, mut kept) = (Vec::new(), Vec::new());
        for (path, content) in files {
            let is_new = create(path, content).with_context(|| format!("cannot write {path:?}"))?;
            if is_new { &mut written } else { &mut kept }.push(path.display().to_string());
        }
        out.result(&json!({ "written": written, "kept": kept }), || {
            let written = written.iter().map(|path| format!("Wrote {}\n", text::line(path)));
            let kept = kept.iter().map(|path| format!("Kept {} as it is\n", text::line(path)));
            written.chain(kept).collect()
        })?;
        if self.agent != REHEARSAL && kept.contains(&config.file.display().to_string()) {
            let line = format!("default_agent = {}", json!(self.agent));
            out.notice(&format!("--agent changed nothing; put `{line}` in the config file"));
        }
        out.hint("try `threadle run review -p \"Explain fsync in a paragraph\"`");
        Ok(Exit::Done)
    }
}

/// False if the file is there already.
fn create(path: &Path, content: &str) -> std::io::Result<bool> {
    path.parent().map(fs::create_dir_all).transpose()?;
    match File::create_new(path) {
        Ok(mut file) => file.write_all(content.as_bytes()).map(|()| true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error),
    }
}

impl Schema {
    pub fn run(self) -> anyhow::Result<Exit> {
        output::print(self.kind.schema()).map(|()| Exit::Done)
    }
}

impl Completions {
    pub fn run(self) -> anyhow::Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "threadle", &mut script);
        output::print(&String::from_utf8(script)?).map(|()| Exit::Done)
    }
}
