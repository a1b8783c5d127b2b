use serde_json::{Value, json};
use threadle_record::status::Facts;
use threadle_record::{Message, Part, Speaker, ToolCall};
use threadle_status::{facts, note_calls};

fn noted(calls: impl IntoIterator<Item = (&'static str, Value)>) -> Facts {
    let part = |(name, arguments): (&str, Value)| {
        Part::ToolCall(ToolCall {
            id: "1".into(),
            name: name.into(),
            arguments: arguments.to_string(),
        })
    };
    let mut facts = Facts::default();
    let message = Message::of(Speaker::Assistant, calls.into_iter().map(part).collect());
    note_calls(&mut facts, "/w", &[message]);
    facts
}

#[test]
fn every_agents_way_of_naming_a_file_or_a_command_is_read() {
    let facts = noted([
        ("read", json!({ "path": "./a.rs" })),
        ("Edit", json!({ "file_path": "/w/b.rs", "new_string": "x" })),
        ("search", json!({ "path": "src", "pattern": "x" })),
        ("apply_patch", json!({ "input": "*** Begin Patch\n*** Update File: /w/c.rs\n+x" })),
        ("write", json!({ "path": "a.rs" })),
        ("Bash", json!({ "command": "cat > d <<END\nprivate\nEND" })),
        ("shell", json!({ "command": ["bash", "-lc", "TOKEN=abc make -C /w/lib"] })),
        ("exec_command", json!({ "cmd": "ls" })),
        ("edit", json!({ "title": "write: /w/d.rs" })),
        ("execute", json!({ "title": "terminal: pwd" })),
        ("odd", json!([1])),
    ]);
    assert_eq!(facts.files, ["b.rs", "c.rs", "a.rs", "d.rs"]);
    assert_eq!(facts.commands, ["cat > d <<END", "TOKEN=[hidden] make -C lib", "ls", "pwd"]);
}

#[test]
fn only_the_latest_files_are_kept() {
    let files = noted((0..100).map(|n| ("read", json!({ "path": format!("{n}.rs") })))).files;
    assert_eq!((files.len(), files[9].as_str()), (10, "99.rs"));
}

#[test]
fn a_project_is_the_git_roots_name_unless_one_is_chosen() {
    let folder = tempfile::tempdir().unwrap();
    for made in ["shop/.git", "shop/web"] {
        std::fs::create_dir_all(folder.path().join(made)).unwrap();
    }
    let web = folder.path().join("shop/web").display().to_string();
    assert_eq!(facts("", &web).unwrap().project, "shop");
    assert_eq!(facts(" Till\r\n", &web).unwrap().project, "Till");
    assert!(facts("two\nlines", &web).is_err() && facts(&"x".repeat(101), &web).is_err());
}
