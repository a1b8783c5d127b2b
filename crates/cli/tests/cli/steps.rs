use crate::home::{BINARY, Home};

#[test]
fn a_step_is_read_questioned_and_forked() {
    let mut home = Home::new();
    let id = home.field("run review -p Leases --agent rehearsal", "/id");
    let step = home.field(&format!("step list {id}"), "/steps/2/id");
    home.run(&format!("step list {id}"));
    for command in ["show", "read", "ask -p Why?", "ask -p Sure?", "ask -p Why? --reset", "fork"] {
        home.run(&format!("step {command} {step}"));
    }
    home.run("step show ZZZZZZZZZZ --json");
    let turns = |flags| home.json(&format!("step turns {step}{flags}"))["turns"].clone();
    assert_eq!(turns("").as_array().unwrap().len(), 1);
    assert_eq!(turns(" --all")[1], turns("")[0]);
    assert!(!home.field(&format!("step ask {step} -p More?"), "/answer").is_empty());
    assert_eq!(home.json("store verify")["ok"], true);
    home.run("agent list");
    home.check("steps");
}

#[test]
fn control_sequences_stay_text_and_json_stays_exact() {
    let mut home = Home::new();
    let mut shown = home.run("run chore -p \x1b]0;title\x07 --agent noisy --label k=\x1b[1m");
    assert!(shown.contains(r"apple: \x1b[31mred") && shown.contains(r"\x1b[2Jcleared"), "{shown}");
    let id = home.field("thread list", "/threads/0/id");
    let step = home.field("thread list", "/threads/0/head");
    shown += &home.run("thread list");
    for command in ["thread show", "thread read", "thread watch", "step list"] {
        shown += &home.run(&format!("{command} {id}"));
    }
    for command in ["show", "read", "turns", "ask --agent rehearsal -p \x1b[2J"] {
        shown += &home.run(&format!("step {command} {step}"));
    }
    assert!(!shown.contains(['\x1b', '\x07']), "{shown:?}");
    let exact = r#""output":{"$status":"done","zebra":9007199254740993,"apple":"\u001b[31mred"}"#;
    let printed = home.run(&format!("step show {step} --json"));
    assert!(printed.contains(exact), "{printed}");
}

#[test]
fn an_agent_can_read_its_thread_through_a_link_named_uwf() {
    let home = Home::new();
    std::os::unix::fs::symlink(BINARY, home.path("work/uwf")).unwrap();
    let head = home.field("run chore -p Sweep-the-yard --agent curious", "/head");
    assert!(home.field(&format!("step show {head}"), "/body").contains("Sweep-the-yard"));
}
