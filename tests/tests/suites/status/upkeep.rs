//! The upkeep that costs tokens: when it happens, and what it leaves alone.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::common::{home, step_ids};
use crate::real_model::TERSE;
use crate::scripts::model_config;

const EAGER: &str = "\n[status]\ndebounce = 0";

fn refresh(id: &str, request_id: &str) -> pb::RefreshStatusRequest {
    pb::RefreshStatusRequest { id: id.into(), request_id: request_id.into(), ..Default::default() }
}

#[tokio::test]
async fn a_hundred_results_cause_no_refresh_unless_the_phase_changes() {
    let rig = Rig::start(EAGER, obliging);
    let id = stepped(&rig.home, "-p Go --agent rehearsal --project shop", 1);
    stepped(&rig.home, "-p Go --agent rehearsal --project other", 1);
    rig.home.json(&format!("status {id}"));
    assert_eq!(rig.model.requests().len(), 0, "no supervisor is open");

    let mut open = Open::on(&rig.server.client(), "shop").await;
    assert_eq!(rig.model.requests().len(), 1, "first contact, in its own project only");
    rig.home.json(&format!("thread exec {id}"));
    until("the new phase's refresh", || rig.model.requests().len() == 2).await;
    rig.home.json(&format!("thread exec {id} -c 100"));
    open.reminder("Step 102:").await;
    assert_eq!(rig.model.requests().len(), 2);

    let status = rig.server.client().status(&id).await.unwrap();
    assert_eq!((&*status.goal, status.updated_from()), ("Ship the till", pb::StatusSource::Record));
    assert_eq!(status.upkeep_usage.unwrap().input_tokens, 20);
}

#[tokio::test]
async fn an_imported_session_gets_a_refresh_and_then_light_requests_on_new_text_alone() {
    let rig = Rig::start(EAGER, |seen| match asked(seen) {
        Asked::Light if seen.all_text().contains("Now testing") => {
            report_with(json!({ "phase": "testing", "new_phase": true }))
        }
        Asked::Light => report_with(
            json!({ "blockers": ["No paper"], "next_step": "Buy paper", "handoff_ready": true }),
        ),
        _ => obliging(seen),
    });
    let client = rig.server.client();
    let id = import(&client, 0, "Opened /home/ann/till/drawer.rs").await;
    let status = client.status(&id).await.unwrap();
    assert_eq!(
        [status.display_name, status.progress],
        ["codex in till on laptop", "Opened drawer.rs"]
    );

    let mut open = Open::on(&client, "SHOP").await;
    import(&client, 1, "The printer is empty").await;
    assert_eq!(open.reminder("Buy paper").await.kind(), pb::ReminderKind::NextStep);
    assert_eq!(open.reminder("ready to take over").await.status_id, id);
    let [light] = &requests(&rig, Asked::Light)[..] else { panic!("there is one light request") };
    assert_holds(&light.all_text(), &["The printer is empty"], &["drawer.rs"]);
    assert_eq!(client.status_page(Default::default()).await.unwrap().blocked_count, 1);
    assert_eq!(requests(&rig, Asked::Refresh).len(), 1);

    import(&client, 2, "Now testing").await;
    until("the new phase's refresh", || requests(&rig, Asked::Refresh).len() == 2).await;
    let pulled = rig.home.json(&format!("status {id} --deep -p Why?"));
    assert_eq!([&pulled["answer"], &pulled["updatedFrom"]], ["Because.", "STATUS_SOURCE_DEEP"]);
}

#[tokio::test]
async fn a_bad_reply_leaves_the_last_good_document_and_a_retry_calls_no_model() {
    let rig = Rig::start("", |seen| match seen.number {
        0 => report("Good"),
        1..=3 => Answer::text("I would rather chat."),
        _ => Answer::text(r#"{"$status": "$SUSPEND", "reason": "No."}"#),
    });
    let (id, client) = (stepped(&rig.home, "-p Go --agent rehearsal", 1), rig.server.client());
    let first = client.refresh_status(refresh(&id, "one")).await.unwrap();
    assert_eq!(client.refresh_status(refresh(&id, "one")).await.unwrap(), first);
    for _ in 0..2 {
        assert_eq!(rig.home.error(&format!("status {id} --refresh"))["reason"], "UPKEEP_FAILED");
    }
    let status = client.status(&id).await.unwrap();
    assert_eq!((&*status.progress, status.upkeep_usage.unwrap().input_tokens), ("Good", 50));
}

#[tokio::test]
async fn a_slow_refresh_never_overwrites_a_newer_one() {
    let gate = Gate::default();
    let held = gate.clone();
    let rig = Rig::start("", move |seen| match seen.number {
        0 => Answer::held(r#"{"$status": "ok", "goal": "Old", "#, &held, r#""progress": "Old"}"#),
        _ => report("New"),
    });
    let (id, client) = (stepped(&rig.home, "-p Go --agent rehearsal", 1), rig.server.client());
    let newer = async {
        until("the slow request", || rig.model.requests().len() == 1).await;
        rig.home.json(&format!("thread exec {id}"));
        let shown = rig.home.run(&format!("status {id} --refresh")).exits(0);
        assert_holds(&shown.stderr, &["Upkeep used 10 tokens in, 5 out"], &[]);
        gate.open();
    };
    let (slow, ()) = tokio::join!(client.refresh_status(refresh(&id, "")), newer);
    let status = slow.unwrap().status.unwrap();
    assert_eq!([status.goal, status.progress], ["Ship the till", "New"]);
}

#[tokio::test]
async fn a_supervisors_upkeep_stops_at_its_budget_and_two_streams_do_it_once() {
    let rig =
        Rig::start("\n[status]\nhourly_tokens = 10000", |seen| obliging(seen).usage(3900, 100, 0));
    for _ in 0..4 {
        stepped(&rig.home, "-p Go --agent rehearsal", 1);
    }
    let client = rig.server.client();
    let (mut one, other) = tokio::join!(Open::on(&client, ""), Open::on(&client, ""));
    assert_eq!(one.id, other.id);
    one.reminder("this hour's budget").await;
    assert_eq!(rig.model.requests().len(), 2);
    let response = client.supervise(&one.id).try_next().await.unwrap().unwrap();
    assert_eq!((response.usage.unwrap().input_tokens, response.tokens_left), (7800, 2000));
}

/// Every file and folder, with its content and the time of its last change.
fn snapshot(path: &Path) -> BTreeMap<PathBuf, (Vec<u8>, std::time::SystemTime)> {
    let entries = std::fs::read_dir(path).into_iter().flatten();
    let mut all: BTreeMap<_, _> = entries.flat_map(|it| snapshot(&it.unwrap().path())).collect();
    let modified = path.metadata().unwrap().modified().unwrap();
    all.insert(path.to_owned(), (std::fs::read(path).unwrap_or_default(), modified));
    all
}

#[tokio::test]
async fn no_kind_of_upkeep_changes_the_workspace_the_thread_or_the_agents_session() {
    static ATTEMPTS: AtomicUsize = AtomicUsize::new(0);
    let rig =
        Rig::start(&format!("tools = ['read', 'write', 'shell']{EAGER}"), |seen| {
            match asked(seen) {
                Asked::Light | Asked::Refresh | Asked::Deep if results(seen).is_empty() => {
                    ATTEMPTS.fetch_add(1, Ordering::Relaxed);
                    shell("touch made")
                        .and_tool_call("write", json!({ "path": "kept.txt", "content": "no" }))
                }
                _ => obliging(seen),
            }
        });
    rig.home.write("work/kept.txt", "as it was");
    let (client, sessions) = (rig.server.client(), rig.sessions());
    let (thread, chat) = (stepped(&rig.home, "-p Go", 2), sessions.create("gpt").await);
    sessions.say(&chat, "First").await;
    let (files, before) = (snapshot(&rig.home.path("work")), client.thread(&thread).await.unwrap());

    let mut open = Open::on(&client, "").await;
    sessions.say(&chat, "Second").await;
    open.reminder("Light report").await;
    client.close_session(&open.id).await.unwrap();
    let session = sessions.get(&chat).await;
    for id in [&thread, &chat] {
        assert_eq!(
            rig.home.field(&format!("status {id} --refresh"), "/progress"),
            "Refresh report"
        );
        assert_eq!(rig.home.field(&format!("status {id} --deep"), "/progress"), "Deep report");
        rig.home.json(&format!("takeover {id}"));
    }
    // Two first contacts and a light request, and for each a refresh, a pull and a takeover's two.
    assert_eq!(ATTEMPTS.load(Ordering::Relaxed), 11);
    assert_eq!(snapshot(&rig.home.path("work")), files);
    assert_eq!(
        (client.thread(&thread).await.unwrap(), sessions.get(&chat).await),
        (before, session)
    );

    assert_holds(&requests(&rig, Asked::Deep).pop().unwrap().all_text(), &["First", "Second"], &[]);
    sessions.say(&chat, "Third").await;
    rig.home.json(&format!("step ask {} -p Why?", step_ids(&rig.home, &thread)[1]));
    assert_eq!(requests(&rig, Asked::Agent).len(), 6, "neither saw a deep pull");
}

#[test]
fn a_real_model_writes_a_status() {
    let Some(url) = threadle_tests::local_model() else { return };
    let home = home(&model_config(&url, "openai", TERSE));
    let id = stepped(&home, "-p 'Mend the till' --agent rehearsal", 1);
    // So small a model may ramble past its limit. Any other failure is a fault.
    let mut attempts = (0..15).map(|_| home.run(&format!("--json status {id} --refresh")));
    let status =
        attempts.find(|it| !it.stderr.contains("after 2 repairs")).unwrap().exits(0).json();
    assert_eq!(status["updatedFrom"], "STATUS_SOURCE_REFRESH");
    assert_ne!(status["cost"]["outputTokens"], "0");
}
