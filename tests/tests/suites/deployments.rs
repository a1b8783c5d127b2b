//! The same thread in every deployment.

use threadle_client::pb;
use threadle_tests::{Layout, Process, Server, binary};

use crate::common::{REVIEW, home, run_request};

#[tokio::test(flavor = "multi_thread")]
async fn one_address_serves_every_service_and_its_records_outlive_a_kill() {
    for layout in Layout::BOTH {
        let home = home("");
        let mut server = Server::start(&home, layout);
        let client = server.client();
        let result = client.run(run_request(REVIEW, "Go.", "rehearsal")).result().await.unwrap();
        let thread = result.thread.unwrap();
        assert_eq!(thread.state(), pb::ThreadState::Ended);

        layout.parts().iter().for_each(|&part| server.restart(part));
        assert_eq!(client.steps(&thread.id).await.unwrap().len(), 4);
        assert!(client.agents().await.unwrap().iter().any(|agent| agent.name == "rehearsal"));
        let show = format!("thread show {}", thread.id);
        assert_eq!(server.remote().json(&show), home.json(&show));
        for &part in layout.parts().iter().rev() {
            server.stop(part).exits(0);
        }
    }
}

#[test]
fn through_a_link_with_a_services_name_the_command_is_that_service() {
    let home = home("");
    for service in ["bus", "console", "gateway", "step", "thread"] {
        let name = format!("threadle-{service}");
        std::os::unix::fs::symlink(binary("threadle"), home.path(&name)).unwrap();
        let help =
            |program| Process::spawn(home.program(program).arg("--help")).finish().exits(0).stdout;
        assert_eq!(help(home.path(&name)), help(binary(&name)));
    }
}
