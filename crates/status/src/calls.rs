//! The files and commands that a turn's tool calls name, whichever agent made them.

use serde_json::Value;
use threadle_record::Message;
use threadle_record::status::Facts;

use crate::scrub::{clipped, line};

const FILES: usize = 10;
const COMMANDS: usize = 5;
const ENTRY_CHARS: usize = 120;

const FILE_KEYS: [&str; 5] = ["path", "file_path", "filePath", "notebook_path", "absolute_path"];
const COMMAND_KEYS: [&str; 2] = ["command", "cmd"];
/// Tools whose `path` is where to look, and no file that is being worked on.
const FINDERS: [&str; 5] = ["list", "ls", "search", "grep", "glob"];
const PATCH_HEADINGS: [&str; 3] = ["*** Update File: ", "*** Add File: ", "*** Delete File: "];

/// Adds what the messages' calls name, keeping the latest. `root` is the working directory.
pub fn note_calls(facts: &mut Facts, root: &str, messages: &[Message]) {
    for call in messages.iter().flat_map(Message::tool_calls) {
        let Ok(Value::Object(arguments)) = serde_json::from_str(&call.arguments) else { continue };
        let is_finder = FINDERS.iter().any(|name| call.name.eq_ignore_ascii_case(name));
        for (key, value) in &arguments {
            let text = value.as_str().unwrap_or_default();
            if COMMAND_KEYS.contains(&key.as_str()) {
                keep(&mut facts.commands, &first_line(&command(value), root), COMMANDS);
            } else if FILE_KEYS.contains(&key.as_str()) && !is_finder {
                keep(&mut facts.files, &line(text.trim_start_matches("./"), root), FILES);
            } else if key == "title" && arguments.len() == 1 {
                // Of an agent that reports no arguments, such as Hermes, there is only the kind of
                // call and a title like `write: PATH`.
                match (call.name.as_str(), text.split_once(": ")) {
                    ("read" | "edit", Some((_, file))) => {
                        keep(&mut facts.files, &line(file, root), FILES)
                    }
                    ("execute", Some(("terminal", command))) => {
                        keep(&mut facts.commands, &first_line(command, root), COMMANDS);
                    }
                    _ => {}
                }
            } else if text.starts_with("*** Begin Patch") {
                let named = |row| PATCH_HEADINGS.iter().find_map(|it| str::strip_prefix(row, it));
                for file in text.lines().filter_map(named) {
                    keep(&mut facts.files, &line(file, root), FILES);
                }
            }
        }
    }
}

/// A command line, from text or from a program and its arguments.
fn command(value: &Value) -> String {
    let Some(words) = value.as_array() else { return value.as_str().unwrap_or_default().into() };
    match words.iter().filter_map(Value::as_str).collect::<Vec<_>>().as_slice() {
        [_shell, "-c" | "-lc", script] => (*script).to_owned(),
        words => words.join(" "),
    }
}

/// What follows a command's first line is a script's body, or a file's.
fn first_line(command: &str, root: &str) -> String {
    line(command.trim_start().lines().next().unwrap_or_default(), root)
}

fn keep(list: &mut Vec<String>, entry: &str, most: usize) {
    if entry.is_empty() || entry == "." {
        return;
    }
    let entry = clipped(entry, ENTRY_CHARS);
    list.retain(|earlier| *earlier != entry);
    list.push(entry);
    list.drain(..list.len().saturating_sub(most));
}
