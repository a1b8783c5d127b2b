//! The `read` and `list` tools.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use cap_std::fs::FileType;
use serde::Deserialize;
use serde_json::json;

use super::{RESULT_BYTES, Workspace};
use crate::{Spec, parse_arguments, spec};

const LINES: usize = 2000;
const ENTRIES: usize = 2000;
/// Entries of one folder that are held in memory to be sorted.
const FOLDER_ENTRIES: usize = 200_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReadArguments {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListArguments {
    path: Option<String>,
}

pub fn read_spec() -> Spec {
    let properties = json!({
        "path": { "type": "string", "description": "Relative to the working directory." },
        "offset": { "type": "integer", "description": "The first line to read, counted from 1." },
        "limit": { "type": "integer", "description": "How many lines to read. 2000 by default." },
    });
    spec("read", "Read a text file in the working directory.", properties, &["path"])
}

pub fn list_spec() -> Spec {
    let properties = json!({
        "path": { "type": "string", "description": "The working directory by default." },
    });
    spec("list", "List a folder. Folders end in / and symbolic links in @.", properties, &[])
}

pub fn read(workspace: &Workspace, arguments: &str) -> Result<String, String> {
    let ReadArguments { path, offset, limit } = parse_arguments(arguments)?;
    let failed = |error| format!("cannot read {path}: {error}");
    let mut file =
        BufReader::new(workspace.open_file(&workspace.readable(&path)?).map_err(failed)?);
    if file.fill_buf().map_err(failed)?.contains(&0) {
        return Err(format!("{path} is binary, or text that is not UTF-8"));
    }
    let first = offset.unwrap_or(1).max(1);
    for line in 1..first {
        workspace.check_cancelled()?;
        if file.skip_until(b'\n').map_err(failed)? == 0 {
            return Err(format!("{path} has only {} lines", line - 1));
        }
    }

    let (mut bytes, mut lines) = (Vec::new(), 0);
    let mut note = String::new();
    while !file.fill_buf().map_err(failed)?.is_empty() {
        let (start, room) = (bytes.len(), RESULT_BYTES - bytes.len());
        file.by_ref().take(room as u64 + 1).read_until(b'\n', &mut bytes).map_err(failed)?;
        let next = first + lines;
        if lines == 0 && bytes.len() > RESULT_BYTES {
            note = format!("\n[line {next} is cut here; the next line is at offset {}]", next + 1);
            break;
        }
        if lines == limit.unwrap_or(LINES).max(1) || bytes.len() > RESULT_BYTES {
            bytes.truncate(start);
            note = format!("[the file goes on at offset {next}]");
            break;
        }
        lines += 1;
    }
    let text = String::from_utf8_lossy(&bytes);
    Ok(match text.trim_start_matches('\u{feff}') {
        "" => "[no text]".to_owned(),
        text => format!("{text}{note}"),
    })
}

pub fn list(workspace: &Workspace, arguments: &str) -> Result<String, String> {
    let path = parse_arguments::<ListArguments>(arguments)?.path.unwrap_or_else(|| ".".into());
    let entries = entries(workspace, &workspace.readable(&path)?)
        .map_err(|error| format!("cannot list {path}: {error}"))?;
    let shown = entries.iter().take(ENTRIES).map(|(name, kind)| match kind {
        _ if kind.is_dir() => format!("{name}/"),
        _ if kind.is_symlink() => format!("{name}@"),
        _ => name.clone(),
    });
    let note = match entries.len() {
        0 => Some("[empty]".to_owned()),
        count => (count > ENTRIES).then(|| format!("[{} more entries]", count - ENTRIES)),
    };
    Ok(shown.chain(note).collect::<Vec<_>>().join("\n"))
}

/// A folder's entries in order of name, without those that are private.
pub fn entries(workspace: &Workspace, folder: &Path) -> io::Result<Vec<(String, FileType)>> {
    let mut entries = Vec::new();
    for entry in workspace.dir.read_dir(folder)? {
        let entry = entry?;
        if entries.len() == FOLDER_ENTRIES {
            return Err(io::Error::other(format!("it has more than {FOLDER_ENTRIES} entries")));
        }
        if !workspace.is_private(&folder.join(entry.file_name())) {
            entries.push((entry.file_name().to_string_lossy().into_owned(), entry.file_type()?));
        }
    }
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}
