//! The directories that threads and chats may work in. Symbolic links are followed before any check.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use anyhow::Context;
use threadle_proto::Problem;
use tonic::Code;

use crate::{Host, Mode};

pub struct Workspace {
    /// `None` for a command, whose caller is the operator and may work anywhere.
    home: Option<PathBuf>,
    roots: Vec<PathBuf>,
}

impl Workspace {
    pub fn new(host: &Host) -> anyhow::Result<Self> {
        let server = &host.config.server;
        let home = (host.mode == Mode::Server).then(|| {
            let home = server.workspace.as_deref().unwrap_or(Path::new("."));
            home.canonicalize()
                .with_context(|| format!("cannot use {} as the workspace", home.display()))
        });
        let roots = server.roots.iter().filter_map(|root| resolve(root)).collect();
        Ok(Self { home: home.transpose()?, roots })
    }

    /// The directory of a new thread or chat. Empty asks for the default.
    pub fn thread_directory(&self, asked: &str) -> Result<String, Problem> {
        let refused = |why: &str| {
            Problem::new(
                Code::InvalidArgument,
                "DIRECTORY_INVALID",
                format_args!("the directory {asked:.500} {why}"),
            )
        };
        let path = match &self.home {
            Some(home) if asked.is_empty() => Some(home.clone()),
            Some(home) => Some(self.confine(home, asked).ok_or_else(|| {
                refused("is outside the server's workspace")
                    .hint("the operator can allow more with `[server] roots`")
            })?),
            None => Path::new(".").join(asked).canonicalize().ok(),
        };
        let path = path.filter(|path| path.is_dir()).ok_or_else(|| refused("does not exist"))?;
        path.into_os_string().into_string().map_err(|_| refused("has a name that is not UTF-8"))
    }

    /// Where an edge's `location` leads from a thread's directory, or why a role may not go there.
    pub fn location(&self, cwd: &str, location: &str) -> Result<String, String> {
        let path = self
            .confine(Path::new(cwd), location)
            .and_then(|path| path.into_os_string().into_string().ok());
        path.ok_or_else(|| {
            format!("the location {location:.500} is outside the thread's directory, {cwd}, and any `[server] roots`")
        })
    }

    fn confine(&self, base: &Path, path: &str) -> Option<PathBuf> {
        let path = resolve(&base.join(path))?;
        (path.starts_with(base) || self.roots.iter().any(|root| path.starts_with(root)))
            .then_some(path)
    }
}

/// The real path. Its end need not exist yet, but may not then climb or be a broken link.
fn resolve(path: &Path) -> Option<PathBuf> {
    for existing in path.ancestors() {
        match existing.canonicalize() {
            Ok(mut real) => {
                for component in path.strip_prefix(existing).ok()?.components() {
                    let Component::Normal(name) = component else { return None };
                    real.push(name);
                }
                return Some(real);
            }
            Err(error) if error.kind() == ErrorKind::NotFound && !existing.is_symlink() => {}
            Err(_) => return None,
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_location_cannot_leave_the_thread_by_dots_links_or_an_absolute_path() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["thread/sub", "outside", "allowed"] {
            std::fs::create_dir_all(root.join(name)).unwrap();
        }
        symlink(root.join("outside"), root.join("thread/link")).unwrap();
        symlink(root.join("later"), root.join("thread/broken")).unwrap();
        let workspace = Workspace { home: None, roots: vec![root.join("allowed")] };
        let cwd = root.join("thread").display().to_string();

        for escape in [
            "..",
            "../outside",
            "link",
            "link/new",
            "broken",
            "new/../../outside",
            "/",
            "../thread2",
        ] {
            assert!(workspace.location(&cwd, escape).is_err(), "{escape}");
        }
        assert_eq!(workspace.location(&cwd, "sub/../sub").unwrap(), format!("{cwd}/sub"));
        assert_eq!(workspace.location(&cwd, "not/yet").unwrap(), format!("{cwd}/not/yet"));
        assert!(workspace.location(&cwd, "../allowed").unwrap().ends_with("/allowed"));
    }
}
