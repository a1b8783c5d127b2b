//! `thread poke`, checked on the requests that a model receives.

use threadle_scripted_model::{Answer, Gate, ScriptedModel};
use threadle_tests::{Layout, Server};

use crate::common::{assert_holds, home, state, step_ids, text, wait_until_parked};
use crate::scripts::{APIS, last_request, model_config, reviewing, scripted};

#[test]
fn a_poke_carries_the_earlier_turn_and_replaces_only_the_head() {
    for api in APIS {
        let model = ScriptedModel::start(reviewing);
        let home = home(&model_config(&model.url(), api, ""));
        let id = home.field("thread start review -p 'The task.'", "/id");
        let old = home.field(&format!("thread exec {id}"), "/head");
        let poked = home.json(&format!("thread poke {id} -p Shorter."));

        let [first, poke] = &model.requests()[..] else { panic!("another role ran") };
        let messages = poke.messages();
        assert_eq!((poke.system(), &messages[0]), (first.system(), &first.messages()[0]));
        assert_eq!(messages.len(), 3);
        assert!(messages[1].1.ends_with("draft-0.") && messages[2].1.ends_with("Shorter."));
        assert_eq!((state(&poked).as_str(), &poked["stepCount"]), ("idle", &1.into()));
        assert_eq!(poked["output"]["title"], "title-1");

        let new = home.json(&format!("step show {}", text(&poked["head"])));
        let old = home.json(&format!("step show {old}"));
        assert_eq!((&new["revises"], &new["sessionId"]), (&old["id"], &old["sessionId"]));
        assert_ne!(new["completedAt"], old["completedAt"]);
        assert_eq!((text(&old["body"]), text(&new["body"])), ("draft-0.", "draft-1."));
        assert_eq!(step_ids(&home, &id), [text(&new["id"])]);

        home.json(&format!("thread exec {id}"));
        let review = last_request(&model).all_text();
        assert_holds(&review, &["draft-1.", "Review title-1."], &["draft-0.", "Shorter."]);
        let usage = &home.json(&format!("thread show {id}"))["usage"];
        assert_eq!((text(&usage["inputTokens"]), text(&usage["outputTokens"])), ("30", "15"));
    }
}

#[test]
fn a_poke_that_changes_the_route_says_so_and_runs_nobody() {
    let (home, model) = scripted("", reviewing);
    let id = home.field("run review -p x", "/id");
    let said = home.run(&format!("thread poke {id} -p REJECT")).exits(0).stderr;
    assert_holds(&said, &["reopens the thread: writer is next"], &[]);
    let said = home.run(&format!("thread poke {id} -p APPROVE")).exits(0).stderr;
    assert_holds(&said, &["the thread will end, and writer will not run"], &[]);

    let waiting = home.json(&format!("thread show {id}"));
    assert_eq!((state(&waiting).as_str(), text(&waiting["nextRole"])), ("idle", "$END"));
    let ended = home.json(&format!("thread exec {id}"));
    assert_eq!((state(&ended).as_str(), &ended["stepCount"]), ("ended", &4.into()));
    assert_eq!(model.requests().len(), 6);
}

#[test]
fn text_given_to_a_thread_that_a_poke_left_about_to_end_reaches_a_role() {
    let (home, model) = scripted("", reviewing);
    let id = home.field("run review -p x", "/id");
    home.json(&format!("thread poke {id} -p REJECT"));
    home.json(&format!("thread poke {id} -p APPROVE"));
    home.json(&format!("thread resume {id} -p 'One more thing.' --until reviewer"));
    assert_holds(&last_request(&model).last_user_text(), &["One more thing."], &[]);
}

#[test]
fn a_poke_goes_to_the_steps_own_agent_unless_another_is_named() {
    let (home, model) = scripted("", reviewing);
    let id = home.field("thread start review -p 'The task.'", "/id");
    home.json(&format!("thread exec {id} --agent other"));
    home.json(&format!("thread poke {id} -p One."));
    assert_eq!(last_request(&model).body["model"], "other");
    home.json(&format!("thread poke {id} -p Two. --agent model"));
    let request = last_request(&model);
    assert_eq!(request.body["model"], "first");
    assert_holds(&request.all_text(), &["The task.", "draft-0.", "One.", "draft-1."], &[]);
}

#[test]
fn a_failed_poke_leaves_the_head_and_the_session_as_they_were() {
    let (home, model) = scripted("", |request| match request.all_text() {
        all if all.contains("Refuse.") => Answer::error(400, "not today"),
        all if all.contains("Ramble.") => Answer::text("No frontmatter here."),
        _ => reviewing(request),
    });
    let before = home.json("run review -p x");
    let id = text(&before["id"]);
    for (prompt, cause) in [("Refuse.", "not today"), ("Ramble.", "after 2 repairs")] {
        let error = home.error(&format!("thread poke {id} -p {prompt}"));
        assert_eq!(error["reason"], "POKE_FAILED");
        assert_holds(text(&error["message"]), &[cause], &[]);
        let after = home.json(&format!("thread show {id}"));
        for field in ["state", "head", "stepCount", "output", "nextRole"] {
            assert_eq!(after[field], before[field], "{field}");
        }
    }
    home.json(&format!("thread poke {id} -p APPROVE"));
    assert_holds(&last_request(&model).all_text(), &["review-3."], &["Refuse.", "Ramble."]);
}

#[test]
fn a_poke_is_refused_with_a_hint_unless_there_is_a_settled_head() {
    let gate = Gate::new();
    let held = gate.clone();
    let (home, _model) = scripted("", move |request| match request.number {
        1 => Answer::held("", &held, "---\n$status: approved\n---\n"),
        _ => reviewing(request),
    });
    let id = home.field("thread start review -p x", "/id");
    let refusal = |options: &str| {
        let error = home.error(&format!("thread poke {id} -p More. {options}"));
        assert_ne!(error["hint"], "");
        text(&error["reason"]).to_owned()
    };
    assert_eq!(refusal(""), "THREAD_EMPTY");
    let first = home.field(&format!("thread exec {id}"), "/head");
    let running = home.spawn(&format!("thread exec {id}"));
    gate.wait_until_reached();
    assert_eq!(refusal(""), "THREAD_RUNNING");
    gate.open();
    running.finish().exits(0);
    assert_eq!(refusal(&format!("--if-head {first}")), "HEAD_MOVED");
    home.json(&format!("thread cancel {id}"));
    assert_eq!(refusal(""), "THREAD_CANCELLED");
}

#[test]
fn a_poke_that_is_stopped_while_it_waits_to_retry_does_not_report_success() {
    let (home, _model) = scripted("", |request| match request.number {
        0 => reviewing(request),
        _ => Answer::error(429, "slow down").header("retry-after", "600"),
    });
    let server = Server::start(&home, Layout::Together);
    let id = home.field("thread start review -p x", "/id");
    let head = home.field(&format!("thread exec {id}"), "/head");
    for poker in [home.clone(), server.remote()] {
        let poke = poker.spawn(&format!("--json thread poke {id} -p More."));
        wait_until_parked(&home, &id, "retry");
        assert_eq!(home.field(&format!("thread stop {id}"), "/head"), head);
        assert_eq!(poke.finish().error()["reason"], "POKE_FAILED");
    }
}
