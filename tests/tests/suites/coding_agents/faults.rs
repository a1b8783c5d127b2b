//! An agent that fails suspends its thread with the cause, and one at its limit only waits.

use threadle_tests::{Home, is_alive, wait_until};

use super::stand_in::{heard, home};

#[track_caller]
fn assert_suspends(home: &Home, arguments: &str, cause: &str) {
    let thread = home.run(&format!("--json run chore {arguments}")).exits(3).json();
    assert!(thread["reason"].as_str().unwrap().contains(cause), "{thread}");
    wait_until("the agent's end", || {
        !heard(home, "initialize").iter().any(|(id, _)| is_alive(*id))
    });
}

#[test]
fn a_crash_is_reported_with_its_status_and_last_words() {
    assert_suspends(&home(""), "-p DO_crash", "crashed: it exited with status 9: out of memory");
}

#[test]
fn noise_on_standard_output_is_quoted() {
    assert_suspends(&home(""), "-p DO_noise", "standard output: An update is available!");
}

#[test]
fn endless_reasoning_is_held_to_the_limit_on_a_reply() {
    assert_suspends(&home("[limits]\ntext_bytes = '8KiB'"), "-p DO_brood", "its reasoning");
}

#[test]
fn an_agent_that_falls_silent_is_taken_to_hang() {
    assert_suspends(
        &home("silence_timeout = '1s'"),
        "-p DO_hang",
        "it hung: it sent nothing for 1s",
    );
}

#[test]
fn a_program_that_never_speaks_is_taken_to_hang() {
    let home = home("start_timeout = '1s'");
    home.write("agent", "sleep 600");
    assert_suspends(&home, "-p task", "it hung: it did not answer initialize for 1s");
}

#[test]
fn a_known_agent_that_is_not_installed_says_how_to_install_it() {
    let home = home("").with("PATH", "/nonexistent");
    let install = "npm install -g @agentclientprotocol/claude-agent-acp";
    assert_suspends(&home, "-p task --agent claude-code", install);
    assert!(home.run("agent list").exits(0).stdout.contains("not installed"));
    assert!(home.error("agent check claude-code")["message"].as_str().unwrap().contains(install));
}

#[test]
fn check_starts_the_agent_and_says_what_it_can_do() {
    let home = home("");
    let checked = home.json("agent check coder");
    assert!(checked["forks"] == true && checked["steers"] != true, "{checked}");
    assert!(heard(&home, "session/prompt").is_empty());
}

#[test]
fn a_usage_limit_parks_the_turn_until_it_resets() {
    let home = home("retry = { initial = '0s', max = '0s' }");
    let thread = home.field("thread start chore -p DO_limit", "/id");
    let _exec = home.spawn(&format!("thread exec {thread}"));
    let show = || home.json(&format!("thread show {thread}"));
    wait_until("the wait", || show()["waitingFor"] == "retry");
    assert!(show()["reason"].as_str().unwrap().contains("Limit reached"));
    wait_until("the agent's end", || !is_alive(heard(&home, "initialize")[0].0));
    assert_eq!(heard(&home, "session/prompt").len(), 1, "it is not tried before the reset");
    home.json(&format!("thread stop {thread}"));
    assert_eq!(home.json(&format!("thread resume {thread}"))["state"], "THREAD_STATE_ENDED");
}
