//! What a thread's or a chat's own ref keeps for its status document.

use std::fmt::Display;

use crate::canonical;

canonical! {
    /// Written in the same commit as the work. All else that costs no tokens is derived when read.
    pub struct Facts {
        /// If empty, it is that of the working directory.
        pub project: String,
        /// If empty, it is the machine that is asked.
        pub device: String,
        /// From the latest tool calls, oldest first.
        pub files: Vec<String>,
        pub commands: Vec<String>,
    }
}

/// How the names of all the refs that status upkeep keeps for a thread or a chat begin.
pub fn ref_prefix(id: impl Display) -> String {
    format!("status/{id}")
}

/// The label of a project's supervisors.
pub fn supervisor_label(project: &str) -> String {
    format!("supervises={}", project.to_lowercase())
}
