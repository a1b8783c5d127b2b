//! The bus in every deployment.

use threadle_tests::{Layout, Part, Port, Process, Server, redis, wait_until};

use crate::common::home;

#[test]
fn the_front_address_serves_the_bus_and_a_message_outlives_a_kill() {
    for (layout, bus) in [(Layout::Together, Part::Serve), (Layout::Apart, Part::Bus)] {
        let home = home("");
        let mut server = Server::start(&home, layout);
        if bus == Part::Bus {
            server.launch(bus);
        }
        let sent = server.remote().json("bus send --from alice --to bob 7");
        server.restart(bus);
        let got = server.remote().json("bus receive --as bob -n 1");
        assert_eq!((&got["messageId"], got["payload"].as_u64()), (&sent["messageId"], Some(7)));
        assert_eq!(home.json("bus mailboxes")["mailboxes"].as_array().map(Vec::len), Some(0));
    }
}

#[test]
fn with_json_a_command_logs_no_warning_while_it_waits_for_redis() {
    let (Some(program), port) = (redis(), Port::reserve()) else { return };
    let home = home(&format!("[bus]\nurl = 'redis://{}'", port.address));
    let send = "bus send --from a --to b 1";
    let (script, mut person) = (home.spawn(&format!("--json {send}")), home.spawn(send));
    person.wait_for_output("trying again");
    wait_until("more tries", || person.stderr().lines().count() > 4);
    // It comes up, with settings that the bus refuses.
    let port = port.address.port().to_string();
    let _redis =
        Process::spawn(home.program(program).args(["--bind", "127.0.0.1", "--port", &port]));
    let failed = script.finish();
    assert_eq!(failed.error()["reason"], "REDIS_NOT_DURABLE");
    assert_eq!(failed.stderr.lines().count(), 1);
}
