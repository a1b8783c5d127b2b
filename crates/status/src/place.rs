//! Where work is done, by names that give away no path.

use std::path::Path;

use threadle_record::status::Facts;

use crate::scrub::clipped;

const PROJECT_CHARS: usize = 100;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a project's name is one line of at most {PROJECT_CHARS} characters")]
pub struct BadProject;

/// A project's name as a person typed it, without the space around it.
pub fn check_project(name: &str) -> Result<&str, BadProject> {
    let name = name.trim_start_matches('\u{feff}').trim();
    let fits = name.chars().count() <= PROJECT_CHARS && !name.contains(char::is_control);
    fits.then_some(name).ok_or(BadProject)
}

/// A folder's, a device's or a project's name as one short line, whatever a log or a disk holds.
pub fn name(text: &str) -> String {
    clipped(text.replace(char::is_control, " ").trim(), PROJECT_CHARS)
}

pub fn folder_of(directory: impl AsRef<Path>) -> String {
    directory.as_ref().file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn git_root_name(directory: impl AsRef<Path>) -> Option<String> {
    directory.as_ref().ancestors().find(|folder| folder.join(".git").exists()).map(folder_of)
}

/// The name of the directory's git root, or outside a repository its own.
pub fn project_of(directory: impl AsRef<Path>) -> String {
    git_root_name(&directory).unwrap_or_else(|| folder_of(directory))
}

/// This machine's name.
pub fn device() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The facts of new work in `directory`. An empty `project` asks for the default.
pub fn facts(project: &str, directory: &str) -> Result<Facts, BadProject> {
    let project = match check_project(project)? {
        "" => project_of(directory),
        chosen => chosen.to_owned(),
    };
    Ok(Facts { project, device: device(), ..Facts::default() })
}
