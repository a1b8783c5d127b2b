use serde_json::json;
use threadle_scripted_model::{Answer, ScriptedModel};
use threadle_tests::local_model;

use super::{failing_plan, home, mender, model_config, reply, role, runs, states, text};

#[test]
fn nothing_reflects_unless_the_plan_is_adaptive() {
    let model = mender("build", "echo");
    let home = home(&model_config(&model), &failing_plan(""));
    let plan = home.run("plan run plan.yaml --json").exits(1).json();
    assert_eq!((&plan["state"], &plan["reflections"]), (&json!("PLAN_STATE_FAILED"), &json!([])));
    assert!(model.requests().is_empty());
}

#[test]
fn a_resource_error_is_mended_by_one_replan() {
    let model = mender("build", "echo");
    let home = home(&model_config(&model), &failing_plan("enabled: true"));
    let plan = home.json("plan run plan.yaml");
    assert_eq!(plan["result"], "shipped built from sources");
    assert_eq!([runs(&home, "fetch"), runs(&home, "build"), runs(&home, "ship")], [1, 2, 1]);
    let [reflection] = &plan["reflections"].as_array().unwrap()[..] else { panic!("{plan}") };
    assert_eq!(reflection["failureType"], "resource_error");
    assert_eq!(reflection["changes"], json!(["changed build: agent = \"echo\""]));

    let seen = model.requests()[0].last_user_text();
    for part in ["the mirror is down", "The output of fetch\nsources", "shipped {{ tasks.build }}"]
    {
        assert!(seen.contains(part), "{seen}");
    }
    let shown = home.run(&format!("plan show {}", text(&plan["id"]))).stdout;
    assert!(shown.contains("The mirror is down.") && shown.contains("changed build"), "{shown}");
    let steps = home.json(&format!("step list {}", text(&reflection["reflectorThreadId"])));
    assert_eq!(steps["steps"][0]["output"]["suggested_fix"], "Use another agent.");
}

#[test]
fn at_the_reflection_limit_the_plan_fails_with_the_last_cause() {
    let model = mender("build", "fragile");
    let home = home(&model_config(&model), &failing_plan("enabled: true, max_reflections: 2"));
    let plan = home.run("plan run plan.yaml --json").exits(1).json();
    assert_eq!((plan["reflections"].as_array().unwrap().len(), runs(&home, "build")), (2, 3));
    assert!(text(&plan["reason"]).ends_with("the last cause found: The mirror is down."), "{plan}");
}

#[test]
fn an_invalid_replan_is_recorded_and_nothing_of_it_runs() {
    let model = mender("build", "gated");
    let home = home(&model_config(&model), &failing_plan("enabled: true, max_reflections: 1"));
    let plan = home.run("plan run plan.yaml --json").exits(1).json();
    assert_eq!(plan["reflections"][0]["state"], "REFLECTION_STATE_REJECTED");
    assert!(text(&plan["reflections"][0]["reason"]).contains("may not use the agent `gated`"));
    assert_eq!(runs(&home, "build"), 1);
}

#[test]
fn a_goal_passes_in_the_second_round_and_keeps_its_good_results() {
    let model = ScriptedModel::start(|request| {
        let (role, prompt) = (role(request), request.last_user_text());
        let task =
            |name: &str, stage: u32| json!({ "name": name, "prompt": "Do it.", "stage": stage });
        match role.as_str() {
            "planner" if prompt.contains("Add sources.") => {
                reply(json!({ "tasks": [task("Cite", 1)] }))
            }
            "planner" => reply(json!({ "tasks": [task("Draft it", 2), task("outline", 1)] })),
            "evaluator" if prompt.contains("by draft_it") => {
                reply(json!({ "score": 0.3, "feedback": "Add sources." }))
            }
            "evaluator" => reply(json!({ "score": 0.9, "feedback": "Good." })),
            "combiner" => Answer::text(
                prompt.lines().filter(|it| it.starts_with("by ")).collect::<Vec<_>>().join("; "),
            ),
            _ => Answer::text(format!("by {role}")),
        }
    });
    let plan = home(&model_config(&model), "").json("plan solve -p Essay --adaptive --agent model");
    assert_eq!(states(&plan), ["outline finished", "draft_it finished", "cite finished"]);
    let outcome =
        json!([plan["result"], plan["iterations"], plan["score"], plan["belowThreshold"]]);
    assert_eq!(outcome, json!(["by outline; by cite", 2, 0.9, false]));
    let requests = model.requests();
    assert_eq!(requests.iter().filter(|it| role(it) == "outline").count(), 1);
    let cite = requests.iter().find(|it| role(it) == "cite").unwrap().last_user_text();
    assert!(cite.contains("Add sources.") && cite.contains("by outline"), "{cite}");
}

#[test]
fn the_reflector_and_the_planner_give_valid_output_on_a_real_model() {
    let Some(url) = local_model() else { return };
    // Only the two roles under test use the model, which is slow. It is too small to follow a format
    // until a repair asks for JSON, so the stops, which JSON cannot hold, end its prose early.
    let config = format!(
        "[providers.real]\napi = 'openai'\nbase_url = '{url}'
[agents.real]\nkind = 'llm'\nmodel = 'real/local'\nmax_tokens = 400\ntemperature = 0.3
params = {{ repeat_penalty = 1.2, stop = [\".\\n\", \"\\n#\", \"\\n-\"] }}
[workflows.'plan:split'.agents]\nplanner = 'real'
[workflows.'plan:reflect'.agents]\nreflector = 'real'
[workflows.'plan:replan'.agents]\nreplanner = 'rehearsal'"
    );
    let plan = "name: p\nadaptive: { enabled: true, max_reflections: 1 }\ntasks:\n  fetch: { prompt: Fetch., agent: fragile }";
    let home = home(&config, plan);
    // It may ramble past its token limit, so each role gets a few tries.
    let home = &home;
    let tries = |line: &'static str| (0..4).map(move |_| home.run(line).json());
    let mut reflections = tries("plan run plan.yaml --json").map(|it| it["reflections"][0].clone());
    let reflection = reflections.find(|it| it["failureType"] != "").expect("a diagnosis");
    let types = ["input_error", "resource_error", "logic_error", "timeout"];
    assert!(types.contains(&text(&reflection["failureType"])), "{reflection}");
    assert!(reflection["rootCause"] != "" && reflection["suggestedFix"] != "");

    let mut plans = tries("plan solve -p 'Make a cup of tea.' --json");
    let plan = plans.find(|plan| plan["state"] == "PLAN_STATE_ENDED").expect("a solved goal");
    assert!(plan["finishedCount"].as_u64() > Some(0), "{plan}");
}
