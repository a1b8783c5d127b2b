//! Signals, pipes and the background.

use rustix::process::{Pid, Signal, getsid, kill_process};

use crate::home::Home;

#[test]
fn a_signal_leaves_the_thread_idle_and_exits_130() {
    for signal in [Signal::INT, Signal::TERM] {
        let mut home = Home::new();
        let line = "run chore -p x --agent gated";
        let child = home.spawn(line);
        home.wait_for("work/began");
        kill_process(Pid::from_child(&child), signal).unwrap();
        home.record(line, child.wait_with_output().unwrap());
        home.write("work/go", "");
        let id = home.field("thread list --state idle", "/threads/0/id");
        home.run(&format!("thread resume {id}"));
        home.check("interrupted");
    }
}

#[test]
fn a_background_run_outlives_its_command_in_a_session_of_its_own() {
    let mut home = Home::new();
    // Reading to the end of both pipes shows that the child holds neither.
    let thread = home.json("run chore -p Confidential --agent gated --background");
    let (id, pid) = (thread["id"].as_str().unwrap(), thread["pid"].as_i64().unwrap() as i32);
    let pid = Pid::from_raw(pid).unwrap();
    assert_eq!(getsid(Some(pid)), Ok(pid));
    if cfg!(target_os = "linux") {
        let arguments = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
        assert!(!arguments.contains("Confidential"));
    }
    home.run(&format!("thread join {id} --timeout 0.05"));
    home.run(&format!("thread exec {id} --background"));
    home.run(&format!("thread pause {id}"));
    home.run(&format!("thread stop {id}"));
    assert_eq!(home.run(&format!("thread resume {id} --background")), id);
    home.write("work/go", "");
    home.run(&format!("thread join {id}"));
    home.check("background");
}

#[test]
fn a_closed_pipe_is_quiet_and_does_not_cut_a_run_short() {
    let home = Home::new();
    let into_closed_pipe = |line: &str| {
        let (_, closed) = std::io::pipe().unwrap();
        let output = home.command(line).stdout(closed).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(!into_closed_pipe("run review -p x --agent rehearsal").contains("error"));
    let id = home.field("thread list --state ended", "/threads/0/id");
    for command in ["thread read", "thread watch", "step list --json"] {
        assert_eq!(into_closed_pipe(&format!("{command} {id}")), "");
    }
}
