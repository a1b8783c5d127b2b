use std::process::Command;

#[test]
fn listening_beyond_loopback_without_tls_is_refused() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_threadle-console"));
    command.env_clear().args(["--config", "/dev/null", "--data", "unused", "--http", "0.0.0.0:0"]);
    let output = command.output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        error.contains("would send tokens in the clear") && error.contains("hint: "),
        "{error}"
    );
}
