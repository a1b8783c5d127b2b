//! `kill -9`. A model's requests are counted, so a task that ran twice would be seen.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};
use threadle_scripted_model::{Answer, Gate, ScriptedModel};
use threadle_tests::{Home, Layout, Part, Server, Signal, wait_until};

use super::{diagnosis, failing_plan, home, latest, model_config, reply, role, runs, text};

const ITEMS: usize = 30;

fn fan_out() -> (ScriptedModel, Home) {
    let model = ScriptedModel::start(|request| {
        std::thread::sleep(Duration::from_millis(fastrand::u64(0..30)));
        match role(request).as_str() {
            "reflector" => diagnosis(),
            "replanner" => reply(json!({ "tasks": [{ "name": "middle", "prompt": "<mended>" }] })),
            _ if request.last_user_text().contains("<broken>") => Answer::error(400, "no"),
            _ => Answer::text("Done."),
        }
    });
    let items: Vec<_> = (0..ITEMS).collect();
    let plan = format!(
        "name: p\nparallel: 3\nadaptive: {{ enabled: true, reflection_agent: model }}\ntasks:
  early: {{ prompt: '<early[{{{{ item }}}}]>', for_each: {items:?}, agent: model }}
  middle: {{ prompt: <broken>, needs: early, agent: model }}
  late: {{ prompt: '<late[{{{{ item }}}}]>', for_each: {items:?}, needs: middle, agent: model }}"
    );
    let home = home(&model_config(&model), &plan);
    (model, home)
}

/// How often each item had been asked for when it was first seen to be finished.
#[derive(Default)]
struct Tally(HashMap<String, usize>);

impl Tally {
    fn check(&mut self, model: &ScriptedModel, plan: &Value) {
        let requests = model.requests();
        let items = requests.iter().filter(|it| ["early", "late"].contains(&role(it).as_str()));
        let prompts: Vec<_> = items.map(|it| it.last_user_text()).collect();
        let tasks = plan["tasks"].as_array().unwrap().iter();
        for task in tasks.filter(|task| task["state"] == "TASK_STATE_FINISHED") {
            let name = text(&task["name"]);
            let count = prompts.iter().filter(|it| it.contains(&format!("<{name}>"))).count();
            assert_eq!(*self.0.entry(name.to_owned()).or_insert(count), count, "{name} ran again");
        }
    }

    fn check_end(&mut self, model: &ScriptedModel, home: &Home, plan: &Value) {
        self.check(model, plan);
        assert_eq!((self.0.len(), &plan["state"]), (2 * ITEMS + 1, &json!("PLAN_STATE_ENDED")));
        // One thread for each item, two for `middle`, a reflector and a replanner.
        let threads = home.json("thread list --all");
        assert_eq!(threads["threads"].as_array().unwrap().len(), 2 * ITEMS + 4);
    }
}

/// Waits until the model has had a few more requests, and then for a moment of random length.
fn let_it_work(model: &ScriptedModel, random: &mut fastrand::Rng) {
    let target = model.requests().len() + random.usize(3..9);
    wait_until("more requests", || model.requests().len() >= target);
    std::thread::sleep(Duration::from_micros(random.u64(0..20_000)));
}

fn is_nearly_done(model: &ScriptedModel) -> bool {
    model.requests().iter().any(|it| it.last_user_text().contains("<late[15]>"))
}

#[test]
fn killing_the_command_at_random_moments_never_reruns_a_finished_task() {
    let ((model, home), mut tally, mut random) =
        (fan_out(), Tally::default(), fastrand::Rng::with_seed(7));
    let mut line = "plan run plan.yaml".to_owned();
    while !is_nearly_done(&model) {
        let run = home.spawn(&line);
        let_it_work(&model, &mut random);
        run.signal(Signal::KILL);
        run.finish();
        tally.check(&model, &home.json(&format!("plan show {}", latest(&home))));
        line = format!("plan resume {}", latest(&home));
    }
    home.run(&line);
    tally.check_end(&model, &home, &home.json(&format!("plan show {}", latest(&home))));
}

#[test]
fn a_server_that_is_killed_at_random_moments_picks_its_plan_up() {
    let ((model, home), mut tally, mut random) =
        (fan_out(), Tally::default(), fastrand::Rng::with_seed(8));
    let mut server = Server::start(&home, Layout::Together);
    let (run, part) = (server.remote().spawn("plan run plan.yaml --json"), server.front());
    while !is_nearly_done(&model) {
        let_it_work(&model, &mut random);
        server.kill(part);
        tally.check(&model, &home.json(&format!("plan show {}", latest(&home))));
        server.launch(part);
    }
    tally.check_end(&model, &home, &run.finish().exits(0).json());
}

#[test]
fn a_kill_in_the_middle_of_a_reflection_loses_nothing() {
    let gates = [Gate::new(), Gate::new()];
    let held = gates.clone();
    let model =
        ScriptedModel::start(move |request| match (request.number, role(request).as_str()) {
            (0, _) => Answer::held("", &held[0], ""),
            (2, _) => Answer::held("", &held[1], ""),
            (_, "reflector") => diagnosis(),
            _ => reply(json!({ "tasks": [{ "name": "build", "agent": "echo" }] })),
        });
    let home = home(&model_config(&model), &failing_plan("enabled: true"));
    let mut line = "plan run plan.yaml".to_owned();
    for gate in &gates {
        let run = home.spawn(&line);
        gate.wait_until_reached();
        run.signal(Signal::KILL);
        run.finish();
        line = format!("plan resume {}", latest(&home));
    }
    let plan = home.json(&line);
    assert_eq!(plan["reflections"].as_array().unwrap().len(), 1);
    assert_eq!([runs(&home, "fetch"), runs(&home, "build"), runs(&home, "ship")], [1, 2, 1]);
    let roles: Vec<_> = model.requests().iter().map(role).collect();
    assert_eq!(roles, ["reflector", "reflector", "replanner", "replanner"]);
}

#[test]
fn a_plan_that_a_server_has_let_go_of_wakes_when_its_task_ends() {
    let plan =
        "name: p\ntasks:\n  a: { prompt: A, agent: gated }\n  b: { prompt: '{{ tasks.a }}' }";
    let home = home("", plan);
    let mut server = Server::start(&home, Layout::Apart);
    let run = server.remote().spawn("plan run plan.yaml --json");
    home.wait_for_file("work/began-a");
    server.stop(Part::Thread);
    server.launch(Part::Thread);
    // Long enough for the new process to let go too, though nothing depends on that.
    std::thread::sleep(Duration::from_millis(1500));
    home.write("work/go", "");
    assert_eq!(run.finish().exits(0).json()["result"], "Through.");
    assert_eq!(runs(&home, "a"), 1);
}
