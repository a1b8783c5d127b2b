use std::fs;

use tempfile::TempDir;
use threadle_workflow::{Limits, Source, Workflow, find};

use crate::{VALID, edited, parse, parse_files};

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

#[test]
fn includes_nest_and_are_relative_to_the_including_file() {
    let main =
        edited("goal: Write.", "<<: !include ./parts/role.yaml\n    output: !include goal.md");
    let role = "goal: !include ../goal.md\ncapabilities: !include skills.json\noutput: overridden";
    let folder = folder(&[
        ("w.yaml", &main),
        ("parts/role.yaml", role),
        ("parts/skills.json", "[\"a\", \"b\"]"),
        ("goal.md", "\u{feff}not: [yaml\r\ntwo"),
        ("unused.md", ""),
    ]);
    let source = Source::read(&folder.path().join("w.yaml"), &Limits::default()).unwrap();
    let paths: Vec<_> = source.files.iter().map(|file| file.path.as_str()).collect();
    assert_eq!(paths, ["w.yaml", "parts/role.yaml", "goal.md", "parts/skills.json"]);

    let workflow = Workflow::parse(&source, &Limits::default()).unwrap();
    let instructions = &workflow.role("writer").unwrap().instructions;
    assert!(instructions.starts_with("## Reply format"));
    let role = "## Your role: writer\n\n### Goal\nnot: [yaml\ntwo\n\n### Capabilities\na, b\n\n### Output\nnot: [yaml\ntwo\n";
    assert!(instructions.ends_with(role), "{instructions}");
}

#[test]
fn a_fault_in_an_include_names_that_file() {
    let main = edited("Over.", "!include end.md");
    let faults = parse_files(&[("w.yaml", &main), ("end.md", "One\n{{ two }}")]).unwrap_err();
    assert!(faults.to_string().starts_with("end.md:2: the template uses `two`"), "{faults}");
}

#[test]
fn includes_cannot_leave_the_folder_or_go_round() {
    for (target, fault) in [
        ("../a.md", "w.yaml:4: cannot include `../a.md`: it is outside"),
        ("a/../../a.md", "w.yaml:4: cannot include `a/../../a.md`: it is outside"),
        ("/a.md", "w.yaml:4: cannot include `/a.md`: it is outside"),
        ("absent.md", "w.yaml:4: cannot include `absent.md`: there is no such file"),
        ("loop.yaml", "loop.yaml:1: cannot include `w.yaml`: it includes this file in turn"),
    ] {
        let main = edited("Write.", &format!("!include {target}"));
        let faults =
            parse_files(&[("w.yaml", &main), ("loop.yaml", "!include w.yaml"), ("../a.md", "")])
                .unwrap_err();
        assert!(faults.0.len() == 1 && faults.to_string().starts_with(fault), "{faults}");
    }
}

#[test]
fn an_include_bomb_is_refused() {
    let mut files = vec![
        ("w.yaml".to_owned(), format!("{VALID}x-a: !include 0.yaml")),
        ("40.yaml".into(), "x".into()),
    ];
    files.extend(
        (0..40).map(|n| (format!("{n}.yaml"), format!("- !include {}.yaml\n", n + 1).repeat(9))),
    );
    let files: Vec<_> = files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect();
    assert!(parse_files(&files).unwrap_err().to_string().contains("too large"));
}

#[cfg(unix)]
#[test]
fn a_link_out_of_the_folder_is_refused_along_with_the_other_faults() {
    let main = edited("Write.", "!include link.md").replace("$END", "nobody");
    let folder = folder(&[("inner/w.yaml", &main), ("outer.md", "private")]);
    std::os::unix::fs::symlink("../outer.md", folder.path().join("inner/link.md")).unwrap();
    let faults = Source::read(&folder.path().join("inner/w.yaml"), &Limits::default()).unwrap_err();
    assert_eq!(faults.0.iter().map(|fault| fault.line).collect::<Vec<_>>(), [4, 21]);
    assert!(faults.0[0].message.contains("outside the workflow's folder"));
}

#[test]
fn reading_counts_all_files_towards_the_limit_and_wants_utf8() {
    let main = edited("Write.", "!include goal.md");
    let folder = folder(&[("w.yaml", &main), ("goal.md", "12345")]);
    let read = |max_bytes| {
        Source::read(&folder.path().join("w.yaml"), &Limits { max_bytes, max_depth: 64 })
    };
    assert!(read(main.len() + 5).is_ok());
    assert!(read(main.len() + 4).unwrap_err().to_string().contains("larger than the limit"));
    fs::write(folder.path().join("w.yaml"), b"\xff\xfen\0").unwrap();
    assert!(read(100).unwrap_err().to_string().ends_with("save it as UTF-8"));
}

#[test]
fn a_file_saved_on_windows_is_the_same_workflow() {
    let clean = edited("Write.", "|\n      one\n      two");
    let windows = format!("\u{feff}\n{}\n", clean.replace('\n', "\r\n"));
    let instructions = |text| parse(text).unwrap().roles()[0].instructions.clone();
    assert_eq!(instructions(&windows), instructions(&clean));
}

#[test]
fn names_are_found_in_the_nearest_workflows_folder() {
    let files = [
        ".workflows/a.yaml",
        ".workflows/b/index.yml",
        "sub/.workflows/a.yml",
        "sub/deep/c.yaml",
        "sub/deep/d/index.yaml",
    ];
    let folder = folder(&files.map(|path| (path, "")));
    let found = |name| find(name, &folder.path().join("sub/deep"));
    for (name, file) in [("b", 1), ("a", 2), ("c.yaml", 3), ("d", 4)] {
        assert_eq!(found(name), Some(folder.path().join(files[file])));
    }
    assert_eq!((found("c"), found("../.workflows/a")), (None, None));
}

#[test]
fn a_no_break_space_that_breaks_the_file_is_named() {
    let fault = parse(&edited("name: ", "name:\u{a0}")).unwrap_err().to_string();
    assert!(fault.contains("line 1 has a no-break space"), "{fault}");
    assert!(parse(&edited("Write.", "Write\u{a0}it.")).is_ok());
}

#[test]
fn a_plan_is_told_apart() {
    let faults = parse("name: p\ntasks: { a: { prompt: A } }").unwrap_err().to_string();
    assert!(faults.starts_with("w.yaml:2: this is a plan") && faults.lines().count() == 1);
}
