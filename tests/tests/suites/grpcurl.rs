//! Runs the shell commands of `docs/grpc.md` as they are written.

use threadle_tests::{Layout, Process, Server, program, repository};

use crate::common::{assert_holds, home, state, step_ids, text};

#[test]
fn the_documented_commands_start_execute_poke_and_ask() {
    let Some(_) = program("grpcurl") else { return };
    let page = std::fs::read_to_string(repository().join("docs/grpc.md")).unwrap();
    let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let script: String = blocks.collect();
    for layout in Layout::BOTH {
        let home = home("");
        let server = Server::start(&home, layout);
        let address = server.address_of(server.front()).to_string();
        let mut shell = home.with("THREADLE_SERVER", &address).program("sh");
        let printed = Process::spawn(shell.args(["-euc", &script])).finish().exits(0).stdout;
        let wanted = ["threadle.v1.ThreadService", "ANSWER_METHOD_FORK", "\"questions\": 2"];
        assert_holds(&printed, &wanted, &[]);

        let threads = home.json("thread list")["threads"].take();
        let [thread] = &threads.as_array().unwrap()[..] else { panic!("{threads}") };
        assert_eq!(state(thread), "ended");
        let steps = step_ids(&home, text(&thread["id"]));
        let poked = home.json(&format!("step show {}", steps[0]));
        assert_holds(text(&poked["body"]), &["Make it shorter."], &[]);
        assert_holds(&printed, &[text(&poked["revises"]), &steps[1]], &[]);
    }
}
