//! The commit that a directory has checked out, read from git's own files. This is done at every
//! step, where starting `git` would cost more than all the rest.

use std::fs;
use std::path::{Path, PathBuf};

/// Empty outside a repository, before its first commit, and in one that uses reftables.
pub fn git_commit(directory: &str) -> String {
    let commit = Path::new(directory).ancestors().find_map(git_folder).and_then(|git| head(&git));
    let is_hash = |text: &String| {
        [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    commit.filter(is_hash).unwrap_or_default()
}

/// An agent can put anything here, such as a pipe that would block whoever opens it.
fn read(path: &Path) -> Option<String> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let mut text = fs::read_to_string(path).ok()?;
    text.truncate(text.trim_end().len());
    Some(text)
}

fn git_folder(directory: &Path) -> Option<PathBuf> {
    let git = directory.join(".git");
    if fs::metadata(&git).ok()?.is_dir() {
        return Some(git);
    }
    // A worktree or a submodule has a file that points to its folder.
    Some(directory.join(read(&git)?.strip_prefix("gitdir: ")?))
}

fn head(git: &Path) -> Option<String> {
    let head = read(&git.join("HEAD"))?;
    let Some(branch) = head.strip_prefix("ref: ") else { return Some(head) };
    let common = git.join(read(&git.join("commondir")).unwrap_or_default());
    read(&common.join(branch)).or_else(|| {
        let packed = read(&common.join("packed-refs"))?;
        packed
            .lines()
            .find_map(|line| line.strip_suffix(branch)?.strip_suffix(' '))
            .map(str::to_owned)
    })
}
