//! The bus in every deployment.

use threadle_tests::{Layout, Part, Server};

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
