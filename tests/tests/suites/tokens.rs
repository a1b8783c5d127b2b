//! Stored tokens: every service and replica honours them, and none can make a stronger one.

use futures::{StreamExt, stream};
use threadle_client::{Client, Endpoint, Problem, Reply, Worker, pb};
use threadle_tests::{Layout, Part, Server, eventually, in_time};

use crate::common::{
    CHORE, WORKER, assert_holds, home, message_to, outcome, reason, run_request, text,
};

fn client(server: &Server, part: Part, bearer: &str) -> Client {
    Client::connect(Endpoint { url: server.url_of(part), token: Some(bearer.into()), ca: None })
        .unwrap()
}

async fn is_refused(client: &Client) {
    let refusal = async || (reason(client.agents().await) == "TOKEN_INVALID").then_some(());
    eventually("the token to be refused", refusal).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_works_on_every_service_and_replica_until_it_is_revoked_mid_stream() {
    let home = home(WORKER);
    let (mut apart, replica) =
        (Server::start(&home, Layout::Apart), Server::start(&home, Layout::Together));
    apart.launch(Part::Bus);
    let created =
        replica.remote().run("token create CI --scope read,operate --scope Worker").exits(0);
    let bearer = created.stdout.trim();
    let at = |part| client(&apart, part, bearer);

    let worker = Worker::new("remote", |_| async { Ok(Reply::status("done")) });
    let gateway = at(Part::Gateway);
    let working = tokio::spawn(async move { worker.run(&gateway).await });
    let thread = outcome(at(Part::Thread).run(run_request(CHORE, "x", "remote"))).await;
    at(Part::Step).step(&thread.head).await.unwrap();
    assert_eq!(reason(at(Part::Thread).revoke_token("ci").await), "SCOPE_MISSING");
    let guessed = format!("{}{}", &bearer[..bearer.len() - 1], "x");
    assert_eq!(
        reason(client(&apart, Part::Step, &guessed).step(&thread.head).await),
        "TOKEN_INVALID"
    );

    let watch = pb::WatchThreadRequest { thread_id: thread.id, follow: true, ..Default::default() };
    let mut watching = client(&replica, Part::Serve, bearer).watch(watch);
    watching.next().await.unwrap().unwrap();
    let mut subscription = at(Part::Bus).mailbox("a").subscribe(&[], 1).await.unwrap();
    at(Part::Thread).mailbox("b").send(message_to("a")).await.unwrap();
    assert_eq!(subscription.next().await.unwrap().message.unwrap().sent_by, "ci");

    // A local command needs no token, so the operator can always revoke one.
    assert_eq!(home.json("token revoke ci")["state"], "TOKEN_STATE_REVOKED");
    let ends = async {
        let watched = watching.filter_map(async |event| event.err()).boxed().next().await;
        [watched, subscription.next().await.err(), working.await.unwrap().err()]
    };
    for end in in_time("the streams to end", ends).await {
        assert_eq!(end.unwrap().reason, "TOKEN_INVALID");
    }
    is_refused(&at(Part::Thread)).await;
    assert_eq!(home.error("token create ci --scope read")["reason"], "TOKEN_EXISTS");
    assert_eq!(home.error("token rotate ci")["reason"], "TOKEN_ENDED");
    assert_holds(
        &home.run("token list").stdout,
        &["ci", "revoked", "read,operate,worker", "user"],
        &[],
    );

    let secret = bearer.rsplit('_').next().unwrap();
    for file in ["data/ledger.db", "data/ledger.db-wal"] {
        let stored = std::fs::read(home.path(file)).unwrap();
        assert!(!String::from_utf8_lossy(&stored).contains(secret), "{file}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_secret_lasts_only_for_the_overlap_and_a_token_only_for_its_lifetime() {
    let server = Server::start(&home(""), Layout::Together);
    let issue = |line: &str| client(&server, Part::Serve, &server.remote().field(line, "/bearer"));
    let first = issue("token create ci --scope read");
    let second = issue("token rotate ci --overlap 1h");
    for works in [&first, &second] {
        works.agents().await.unwrap();
    }
    let (third, brief) =
        (issue("token rotate ci"), issue("token create brief --scope read --lifetime 1s"));
    for ended in [&first, &second, &brief] {
        is_refused(ended).await;
    }
    third.agents().await.unwrap();
}

#[test]
fn no_token_can_make_or_take_over_a_stronger_one() {
    let home = home("[tokens.Legacy]\ntoken_env = 'LEGACY'\nscopes = ['read']").with("LEGACY", "x");
    let server = Server::start(&home, Layout::Together);
    home.json("token create strong --scope operate");
    let line = "token create lead --scope admin,worker --agent review-* --lifetime 1d";
    let lead = home.json(line);
    let remote = server.remote().with("THREADLE_TOKEN", text(&lead["bearer"]));

    for stronger in [
        "create a --scope worker,operate",
        "create a --scope worker --agent *",
        "create a --scope worker --agent review-a --agent deploy",
        "create a --scope worker --lifetime 2d",
        "rotate strong",
        "revoke strong",
    ] {
        assert_eq!(
            remote.error(&format!("token {stronger}"))["reason"],
            "TOKEN_TOO_STRONG",
            "{stronger}"
        );
    }
    for (wrong, why) in [
        ("a --scope internal", "INVALID_REQUEST"),
        ("a_b --scope read", "INVALID_REQUEST"),
        ("user --scope read", "TOKEN_EXISTS"),
        ("legacy --scope read", "TOKEN_EXISTS"),
    ] {
        assert_eq!(home.error(&format!("token create {wrong}"))["reason"], why, "{wrong}");
    }
    let child = remote.json("token create child --scope worker");
    for inherited in ["agents", "expiresAt"] {
        assert_eq!(child["token"][inherited], lead["token"][inherited]);
    }
    remote.json("token revoke child");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeated_request_gives_the_same_token_or_says_that_its_secret_is_gone() {
    let server = Server::start(&home(""), Layout::Together);
    let client = server.client();
    let create = |name: &str, secret: &str| pb::CreateTokenRequest {
        request_id: "once".into(),
        name: name.into(),
        scopes: vec!["read".into()],
        secret: secret.into(),
        ..Default::default()
    };
    let send = async |request| -> Result<_, Problem> {
        Ok(client.token_service().create_token(request).await?.into_inner())
    };
    let secret = "a".repeat(32);
    let twice: Vec<_> = stream::repeat(create("a", &secret)).take(2).then(&send).collect().await;
    assert_eq!(twice[0].as_ref().unwrap(), twice[1].as_ref().unwrap());
    assert_eq!(reason(send(create("a", &"b".repeat(32))).await), "REQUEST_ID_REUSED");
    assert_eq!(reason(send(create("b", "short")).await), "INVALID_REQUEST");
    assert_eq!(send(create("b", "")).await.unwrap().bearer.len(), "thr_b_".len() + 64);
    assert_eq!(reason(send(create("b", "")).await), "SECRET_NOT_KEPT");
}

#[test]
fn a_stored_token_in_a_servers_environment_gains_no_rights_and_can_be_revoked() {
    let home = home("");
    let bearer = home.field("token create viewer --scope read", "/bearer");
    let server = Server::start(&home.with("THREADLE_TOKEN", &bearer), Layout::Together);
    server.remote().json("thread list");
    assert_eq!(server.remote().error("token list")["reason"], "SCOPE_MISSING");
    home.json("token revoke viewer");
    threadle_tests::wait_until("its refusal", || {
        server.remote().run("thread list").code == Some(1)
    });
}
