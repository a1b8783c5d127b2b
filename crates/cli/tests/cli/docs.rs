//! The commands in the manual.

use std::fs;
use std::path::Path;

use crate::home::{BINARY, Home};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The arguments of each line of a page's shell blocks that begins with `threadle`.
fn commands(page: &Path) -> Vec<Vec<String>> {
    let text = fs::read_to_string(page).unwrap().replace("\\\n", "");
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let lines = blocks.flat_map(str::lines).filter_map(|line| line.strip_prefix("threadle "));
    let arguments = |line: &str| {
        let words = shlex::split(line).unwrap_or_else(|| panic!("{page:?}: {line}")).into_iter();
        words.take_while(|word| !["|", "&", "&&", ">", "<"].contains(&word.as_str())).collect()
    };
    lines.map(arguments).collect()
}

#[test]
fn the_tutorial_works_to_the_letter() {
    let home = Home::new();
    fs::remove_file(home.path("config.toml")).unwrap();
    fs::remove_dir_all(home.path("work/.workflows")).unwrap();
    for command in commands(&Path::new(ROOT).join("docs/tutorial.md")) {
        let arguments = command.iter().map(|word| match word.as_str() {
            "THREAD" => home.field("thread list", "/threads/0/id"),
            "STEP" => home.field("thread list", "/threads/0/head"),
            word => word.to_owned(),
        });
        let output = home.command(&command[0]).args(arguments.skip(1)).output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
    }
    assert_eq!(home.json("thread list --state ended")["threads"].as_array().unwrap().len(), 3);
}

#[test]
fn every_command_and_flag_in_the_manual_exists() {
    let pages = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|it| it.unwrap().path());
    let pages = pages.filter(|page| page.is_file()).chain([Path::new(ROOT).join("README.md")]);
    let mut checked = 0;
    for page in pages.filter(|page| page.extension().is_some_and(|it| it == "md")) {
        for command in commands(&page) {
            // The arguments before `--help` are checked, and nothing is run.
            let output = std::process::Command::new(BINARY).args(&command).arg("--help").output();
            let output = output.unwrap();
            assert!(output.status.success(), "{page:?}: {command:?}: {output:?}");
            checked += 1;
        }
    }
    assert!(checked > 50, "only {checked} commands were found");
}
