//! `step ask`, checked on the requests that a model receives.

use threadle_scripted_model::{Answer, Gate, ScriptedModel};
use threadle_tests::{Home, Layout, Server, wait_until};

use crate::common::{assert_holds, home, step_ids, text};
use crate::scripts::{APIS, last_request, model_config, reviewing, scripted};

fn ask(home: &Home, step: &str, rest: &str) -> String {
    home.field(&format!("step ask {step} -p {rest}"), "/answer")
}

#[test]
fn an_ask_sees_its_step_and_its_own_follow_ups_and_nothing_later() {
    for api in APIS {
        let model = ScriptedModel::start(reviewing);
        let home = home(&model_config(&model.url(), api, ""));
        let id = home.field("run review -p 'The task.'", "/id");
        let (steps, before) = (step_ids(&home, &id), home.json(&format!("thread show {id}")));
        let sent = |wanted: &[&str], unwanted: &[&str]| {
            assert_holds(&last_request(&model).all_text(), wanted, unwanted);
        };

        assert_eq!(ask(&home, &steps[0], "First?"), "answer-4.");
        sent(&["The task.", "draft-0.", "First?"], &["review-1.", "comments-1", "draft-2."]);
        assert_eq!(last_request(&model).system(), model.requests()[0].system());
        assert_eq!(ask(&home, &steps[0], "Second?"), "answer-5.");
        sent(&["draft-0.", "First?", "answer-4.", "Second?"], &["draft-2."]);

        ask(&home, &steps[2], "Third?");
        sent(&["draft-0.", "comments-1", "draft-2."], &["First?", "answer-4.", "review-3."]);
        ask(&home, &steps[0], "Fourth?");
        sent(&["answer-4.", "answer-5."], &["Third?", "answer-6."]);

        ask(&home, &steps[0], "Fifth? --reset");
        sent(&["draft-0."], &["First?", "answer-"]);
        ask(&home, &steps[0], "Sixth?");
        sent(&["Fifth?", "answer-8."], &["First?"]);

        assert_eq!(home.json(&format!("thread show {id}")), before);
        home.json(&format!("thread resume {id} --until reviewer"));
        sent(&["draft-0.", "draft-2.", "Go on."], &["answer-", "question", "First?", "Third?"]);
    }
}

#[test]
fn another_agent_is_seeded_with_the_step_and_keeps_a_fork_of_its_own() {
    let (home, model) = scripted("", reviewing);
    let id = home.field("run review -p 'The task.'", "/id");
    let first = &step_ids(&home, &id)[0];
    let own = home.json(&format!("step ask {first} -p Own?"));
    let other = home.json(&format!("step ask {first} -p Other? --agent other"));
    assert_eq!(own["method"], "ANSWER_METHOD_FORK");
    assert_eq!(other["method"], "ANSWER_METHOD_TRANSCRIPT");
    assert_ne!(own["sessionId"], other["sessionId"]);
    assert_eq!(last_request(&model).body["model"], "other");
    assert_holds(&last_request(&model).all_text(), &["The task.", "draft-0."], &["Own?"]);
    ask(&home, first, "Again?");
    assert_holds(&last_request(&model).all_text(), &["Own?"], &["Other?"]);
}

#[test]
fn a_step_can_be_asked_whatever_has_become_of_its_thread() {
    let gate = Gate::new();
    let held = gate.clone();
    let (home, model) = scripted("", move |request| match request.number {
        2 => Answer::held("", &held, "unused"),
        _ => reviewing(request),
    });
    let id = home.field("thread start review -p x", "/id");
    let revised = home.field(&format!("thread exec {id}"), "/head");
    home.json(&format!("thread poke {id} -p Shorter."));
    let running = home.spawn(&format!("thread exec {id}"));
    gate.wait_until_reached();
    assert_eq!(ask(&home, &revised, "Running?"), "answer-3.");
    assert_holds(&last_request(&model).all_text(), &["draft-0."], &["Shorter."]);
    home.json(&format!("thread cancel {id}"));
    running.finish().exits(1);
    assert_eq!(ask(&home, &revised, "Cancelled?"), "answer-4.");
    home.json(&format!("thread delete {id}"));
    assert_eq!(ask(&home, &revised, "Deleted?"), "answer-5.");
    assert_holds(&last_request(&model).all_text(), &["draft-0."], &["Running?"]);
}

#[test]
fn an_answer_streams_and_a_second_question_from_another_process_waits_its_turn() {
    let gate = Gate::new();
    let held = gate.clone();
    let (home, model) = scripted("", move |request| match request.number {
        1 => Answer::held("The start, ", &held, "and the end."),
        _ => reviewing(request),
    });
    let server = Server::start(&home, Layout::Apart);
    let id = home.field("thread start review -p x", "/id");
    let step = home.field(&format!("thread exec {id}"), "/head");
    let first = server.remote().spawn(&format!("step ask {step} -p First?"));
    wait_until("the start of the answer", || first.stdout().contains("The start,"));

    // Its ticket in the line is the only ref that it writes before its turn.
    let refs = || home.json("store verify")["refs"].clone();
    let before = refs();
    let second = home.spawn(&format!("step ask {step} -p Second?"));
    wait_until("the second question to queue", || refs() != before);
    assert_eq!(model.requests().len(), 2);
    gate.open();
    assert_eq!(first.finish().exits(0).stdout, "The start, and the end.\n");
    assert_eq!(second.finish().exits(0).stdout, "answer-2.\n");
    assert_holds(&last_request(&model).all_text(), &["First?", "The start, and the end."], &[]);
}

#[test]
fn a_question_that_fails_or_whose_asker_dies_does_not_spoil_the_fork() {
    let gate = Gate::new();
    let held = gate.clone();
    let (home, model) = scripted("", move |request| match request.number {
        1 => Answer::error(400, "not today"),
        2 => Answer::held("", &held, "unused"),
        _ => reviewing(request),
    });
    let id = home.field("thread start review -p x", "/id");
    let step = home.field(&format!("thread exec {id}"), "/head");
    let error = home.error(&format!("step ask {step} -p Refused?"));
    assert_eq!(error["reason"], "ASK_FAILED");
    assert_holds(text(&error["message"]), &["not today"], &[]);
    let doomed = home.spawn(&format!("step ask {step} -p Killed?"));
    gate.wait_until_reached();
    drop(doomed);
    assert_eq!(ask(&home, &step, "Now?"), "answer-3.");
    assert_eq!(last_request(&model).messages().len(), 3);
}
