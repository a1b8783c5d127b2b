//! What can be wrong with a config file or an agent's name. Each message is complete on its own.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read the config file {}: {cause}", file.display())]
    Unreadable { file: PathBuf, cause: io::Error },
    #[error("cannot use the path {path:?}: {cause}")]
    BadPath { path: PathBuf, cause: io::Error },
    #[error("cannot find the user's home folder; pass {flag}")]
    NoHome { flag: &'static str },
    #[error("{}:{line}: {message}", file.display())]
    Invalid { file: PathBuf, line: usize, message: String },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AgentError {
    #[error("there is no agent named {name:?}{}; the choices are {choices}", suggestion(nearest.as_deref()))]
    Unknown { name: String, nearest: Option<String>, choices: String },
    #[error(
        "no agent is chosen for the role {role:?}: pass --agent, or set default_agent in {}; \
         the choices are {choices}",
        file.display()
    )]
    NotChosen { role: String, file: PathBuf, choices: String },
}

fn suggestion(nearest: Option<&str>) -> String {
    nearest.map(|name| format!(" (did you mean `{name}`?)")).unwrap_or_default()
}

/// The known name that is most like `name`, and how alike they are, from 0 to 1.
pub(crate) fn nearest<'a>(
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<(&'a str, f64)> {
    // Callers choose agent names, so the work must not grow with a name's length.
    let name = name.chars().take(100).collect::<String>().to_lowercase();
    let scored = known.into_iter().map(|known| (known, strsim::jaro_winkler(&name, known)));
    scored.max_by(|a, b| a.1.total_cmp(&b.1))
}
