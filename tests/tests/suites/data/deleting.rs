use threadle_client::pb;
use threadle_tests::{Layout, Server, wait_until};

use super::{PLAN, counts, fill, home, noise};
use crate::common::{REVIEW, new_thread, outcome, run_request, state, step_ids};

#[test]
fn what_is_deleted_is_collected_and_forks_keep_their_history() {
    let home = home("");
    let [thread, session, plan] = fill(&home);
    home.json(&format!("chat --session {session} -p Again."));
    home.json(&format!("bus send --from me --to {thread}/writer 1"));
    let steps = step_ids(&home, &thread);
    let fork = home.field(&format!("step fork {}", steps[1]), "/id");
    let branch = home.field(&format!("session fork {session} --turn 1"), "/id");
    let task = home.field(&format!("plan show {plan}"), "/tasks/0/threadId");
    let offshoot = home.field(&format!("step fork {}", step_ids(&home, &task)[0]), "/id");
    assert_eq!(home.json("store gc")["freedObjects"], "0");

    for (kind, id) in [("thread", &thread), ("session", &session), ("plan", &plan)] {
        assert_eq!(home.field(&format!("{kind} delete {id:.8}"), "/id"), *id);
        let reason = format!("{kind}_NOT_FOUND").to_uppercase();
        assert_eq!(home.error(&format!("{kind} delete {id}"))["reason"], reason);
    }
    assert_eq!(counts(&home), [2, 1, 0]);
    assert_eq!(home.json("bus mailboxes")["mailboxes"], serde_json::json!([]));
    assert_ne!(home.json("store gc")["freedObjects"], "0");
    assert_eq!(home.error(&format!("step show {}", steps[2]))["reason"], "STEP_NOT_FOUND");
    assert_eq!(state(&home.json(&format!("thread resume {fork}"))), "ended");
    home.json(&format!("chat --session {branch} -p More."));
    assert_eq!(home.field(&format!("session messages {branch}"), "/messages/0/content"), "Hello.");

    for line in [fork, offshoot].map(|id| format!("thread delete {id}")) {
        home.json(&line);
    }
    home.json(&format!("session delete {branch}"));
    assert_eq!(home.json("store gc")["keptObjects"], "0");
    assert_eq!(home.json("store verify")["ok"], true);
}

#[test]
fn a_collection_makes_the_file_smaller_while_a_server_uses_it() {
    let home = home("");
    let server = Server::start(&home, Layout::Together);
    let (remote, kept) = (server.remote(), fill(&home));
    let large = remote.feed("--json run chore -p -", noise(4 << 20)).exits(0).json();
    let size = || {
        let files = ["data/ledger.db", "data/ledger.db-wal"].map(|name| home.path(name).metadata());
        files.into_iter().flatten().map(|file| file.len()).sum::<u64>()
    };
    assert!(size() > 2 << 20);
    remote.json(&format!("thread delete {}", large["id"].as_str().unwrap()));
    // A collection leaves the log alone if the server happens to be reading it.
    wait_until("a smaller store", || home.json("store gc").is_object() && size() < 1 << 20);
    assert_eq!(step_ids(&remote, &kept[0]).len(), 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_of_what_made_a_deleted_thing_fails_and_a_retry_of_its_deletion_succeeds() {
    let home = home("");
    let server = Server::start(&home, Layout::Together);
    let client = server.client();

    let thread = new_thread(REVIEW, "Go.", "");
    let start = pb::StartThreadRequest { request_id: "start".into(), thread };
    client.delete(&client.start(start.clone()).await.unwrap().id).await.unwrap();
    assert_eq!(client.start(start).await.unwrap_err().reason, "THREAD_NOT_FOUND");
    let run = pb::RunThreadRequest { request_id: "run".into(), ..run_request(REVIEW, "Go.", "") };
    client.delete(&outcome(client.run(run.clone())).await.id).await.unwrap();
    assert_eq!(client.run(run).result().await.unwrap_err().reason, "THREAD_NOT_FOUND");

    let create = pb::CreateSessionRequest { request_id: "chat".into(), ..Default::default() };
    let session_id = client.create_session(create.clone()).await.unwrap().id;
    let delete = pb::DeleteSessionRequest { request_id: "delete".into(), session_id };
    for _ in 0..2 {
        let deleted = client.session_service().delete_session(delete.clone()).await.unwrap();
        assert_eq!(deleted.into_inner().id, delete.session_id);
    }
    assert_eq!(client.create_session(create).await.unwrap_err().reason, "SESSION_NOT_FOUND");

    let files = vec![pb::SourceFile { path: "plan.yaml".into(), text: PLAN.into() }];
    let plan = Some(pb::start_plan_request::Plan::Source(pb::WorkflowSource { files }));
    let start = pb::StartPlanRequest { request_id: "plan".into(), plan, ..Default::default() };
    let plan_id = client.start_plan(start.clone()).await.unwrap().id;
    home.run(&format!("plan watch {plan_id}")).exits(0);
    let delete = pb::DeletePlanRequest { request_id: "delete plan".into(), plan_id };
    for _ in 0..2 {
        let deleted = client.plan_service().delete_plan(delete.clone()).await.unwrap();
        assert_eq!(deleted.into_inner().id, delete.plan_id);
    }
    assert_eq!(client.start_plan(start).await.unwrap_err().reason, "PLAN_NOT_FOUND");
    assert_eq!(counts(&home), [0, 0, 0]);
}

#[test]
fn a_busy_session_or_a_running_plan_is_not_deleted() {
    let home = home(
        "[agents.slow]\nkind = 'command'\n\
         command = ['sh', '-c', 'touch began; while test -e began; do sleep 0.05; done']",
    );
    for (line, kind, reason) in
        [("chat -p Hi.", "session", "SESSION_BUSY"), ("plan run plan.yaml", "plan", "PLAN_RUNNING")]
    {
        let running = home.spawn(&format!("{line} --agent slow"));
        home.wait_for_file("work/began");
        let id = home.field(&format!("{kind} list"), &format!("/{kind}s/0/id"));
        assert_eq!(home.error(&format!("{kind} delete {id}"))["reason"], reason);
        drop(running);
        std::fs::remove_file(home.path("work/began")).unwrap();
        home.json(&format!("{kind} delete {id}"));
    }
    assert_eq!(counts(&home), [0, 0, 0]);
}

#[test]
fn retention_deletes_and_collects_only_what_has_finished() {
    let home = home("[store]\nretention = '1s'");
    let [thread, closed, _] = fill(&home);
    let step = step_ids(&home, &thread).remove(0);
    home.json(&format!("session close {closed}"));
    let idle = home.field("thread start review -p Later.", "/id");
    let open = home.field("chat -p Still.", "/sessionId");

    let _server = Server::start(&home, Layout::Apart);
    wait_until("the deletions", || counts(&home) == [1, 1, 0]);
    wait_until("a collection", || home.run(&format!("step show {step}")).code == Some(1));
    home.json(&format!("session show {open}"));
    assert_eq!(state(&home.json(&format!("thread show {idle}"))), "idle");
}
