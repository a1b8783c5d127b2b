//! The bytes that a step stores and sends do not depend on its position.

use threadle_client::{Reply, Worker, pb};
use threadle_scripted_model::Answer;
use threadle_tests::{Layout, Part, Server};

use crate::common::{ENDLESS, WORKER, new_thread, outcome, serve};
use crate::scripts::scripted;

#[tokio::test(flavor = "multi_thread")]
async fn late_steps_store_and_send_as_few_bytes_as_early_ones() {
    let body = "A line of the reply.\n".repeat(100);
    let reply = format!("---\n$status: done\n---\n{body}");
    let said = reply.clone();
    let (home, _model) = scripted(WORKER, move |_| Answer::text(said.clone()));
    let mut server = Server::start(&home, Layout::Apart);
    let relays = [server.intercept(Part::Step).await, server.intercept(Part::Gateway).await];
    server.restart(Part::Gateway);
    server.restart(Part::Thread);
    let client = server.client();
    let worker = Worker::new("remote", move |_| std::future::ready(Ok(Reply::text(reply.clone()))));
    let _serving = serve(worker, &client);

    for (agent, between) in [("remote", 160), ("model", 60)] {
        let thread = new_thread(ENDLESS, &"The task. ".repeat(300), agent);
        let id =
            client.start(pb::StartThreadRequest { thread, ..Default::default() }).await.unwrap().id;
        let cost_of = async |count| {
            let sent = || relays.iter().map(|relay| relay.bytes()).sum::<usize>();
            let request =
                pb::ExecuteThreadRequest { thread_id: id.clone(), count, ..Default::default() };
            let before = sent();
            let object_id = outcome(client.execute(request)).await.head;
            let sent = sent() - before;
            let head = client.step_service().get_object(pb::GetObjectRequest { object_id }).await;
            (sent, head.unwrap().into_inner().record.len())
        };
        cost_of(4).await;
        let (sent_early, stored_early) = cost_of(20).await;
        cost_of(between).await;
        let (sent_late, stored_late) = cost_of(20).await;
        // Sending the history again would make it six times as much, or more.
        assert!(
            sent_early > 20 * body.len() && sent_late < 2 * sent_early,
            "{sent_early} then {sent_late}"
        );
        // A few counters take another byte. The reply is stored once, and the last one not again.
        assert!(stored_late <= stored_early + 16, "{stored_early} then {stored_late}");
        assert!(stored_late < body.len() + 1000, "{stored_late}");
    }
}
