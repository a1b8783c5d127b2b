use std::process::Command;

#[test]
fn the_binary_gives_its_name_and_version() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_threadle-step"));
    let printed = String::from_utf8(command.arg("--version").output().unwrap().stdout).unwrap();
    assert_eq!(printed.trim(), concat!("threadle-step ", env!("CARGO_PKG_VERSION")));
}
