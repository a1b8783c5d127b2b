//! What each kind of token may do on the bus.

use std::time::Duration;

use futures::TryStreamExt;
use threadle_client::{Client, pb};

use crate::harness::*;
use crate::servers::Server;

const CONFIG: &str = r#"
bus.retry.attempts = 0
tokens.reviewers = { token_env = "A", scopes = ["worker"], agents = ["review-*", "*/reviewer"] }
tokens.viewer = { token_env = "B", scopes = ["read"] }
tokens.keeper = { token_env = "C", scopes = ["read", "operate"], agents = ["review-*"] }
"#;

fn start() -> (Server, [Client; 3]) {
    let tokens = [("A", "secret a"), ("B", "secret b"), ("C", "secret c")];
    let server = Server::start(CONFIG, &tokens).unwrap();
    let clients = tokens.map(|(_, token)| Client::new(server.transport(token)));
    (server, clients)
}

#[tokio::test]
async fn a_bound_token_sends_as_and_reads_for_only_its_own_addresses() {
    let (_server, [worker, ..]) = start();
    for address in ["review-rust", "T1/reviewer"] {
        worker.mailbox(address).send(to(address, 1)).await.unwrap();
        worker.mailbox(address).send(to("writer", 1)).await.unwrap();
        assert_eq!(take(&mut subscribe(&worker, address, 1).await, 1).await, ["1"]);
    }
    for address in ["writer", "T1/writer"] {
        let other = worker.mailbox(address);
        let message = Some(pb::BusMessage { sender: address.into(), ..to("review-rust", 1) });
        let refusals = [
            problem(worker.message_bus().publish(pb::PublishRequest { message }).await),
            problem(other.send(to("review-rust", 1)).await),
            problem(other.broadcast(about("news", 1)).await),
            problem(other.request(to("review-rust", 1), Duration::from_secs(1)).await),
            problem(other.subscribe(&[], 1).await),
            problem(other.unsubscribe(&[]).await),
        ];
        for refusal in refusals {
            assert_eq!(refusal.reason, "AGENT_NOT_ALLOWED");
            assert_eq!(refusal.hint.contains("\"*/writer\""), address.contains('/'));
        }
    }
}

#[tokio::test]
async fn dead_letters_need_their_scope_and_respect_a_binding() {
    let (server, [worker, viewer, keeper]) = start();
    let owner = server.client();
    for agent in ["review-rust", "writer"] {
        send(&owner, agent, [1]).await;
        next(&mut subscribe(&owner, agent, 1).await).await;
    }
    let ids: Vec<_> = dead_letters(&viewer, 2).await.into_iter().map(|letter| letter.id).collect();

    assert_eq!(problem(viewer.mailbox("alice").send(to("bob", 1)).await).reason, "SCOPE_MISSING");
    assert_eq!(problem(viewer.mailbox("writer").subscribe(&[], 1).await).reason, "SCOPE_MISSING");
    assert_eq!(problem(viewer.mailbox("writer").purge(&ids).await).reason, "SCOPE_MISSING");
    assert_eq!(problem(worker.dead_letters("").try_next().await).reason, "SCOPE_MISSING");
    assert_eq!(problem(keeper.dead_letters("writer").try_next().await).reason, "AGENT_NOT_ALLOWED");
    assert_eq!(problem(keeper.mailbox("writer").replay(&ids).await).reason, "AGENT_NOT_ALLOWED");
    assert_eq!(dead_letters(&keeper, 1).await[0].agent, "review-rust");
    assert_eq!(mailboxes(&keeper).await.len(), 1);
    assert_eq!(keeper.mailbox("review-rust").purge(&ids).await, Ok(1));
    assert_eq!(dead_letters(&viewer, 1).await[0].agent, "writer");
}
