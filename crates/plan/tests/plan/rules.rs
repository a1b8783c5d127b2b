use serde_json::{Value, json};
use threadle_plan::record::{Ask, Mail, State};
use threadle_plan::{Effect, Verdict};
use threadle_record::ThreadId;

use crate::world::World;

fn adaptive(settings: &str) -> World {
    let mut world = World::new(&format!(
        "name: p\nadaptive: {{ enabled: true, agents: [spare], {settings} }}\ntasks:
  a: {{ prompt: A }}
  b: {{ prompt: 'B {{{{ tasks.a }}}}', agent: main }}"
    ));
    world.say("a", "kept");
    world.fail("b", "it broke");
    world
}

fn replan(world: &mut World, edits: Value) {
    world.reply("reflector", json!({ "root_cause": "the cause" }));
    world.reply("replanner", edits);
}

#[test]
fn prompts_read_the_input_fields_text_and_items() {
    let mut world = World::new(
        "name: p\ntasks:
  list: { prompt: '{{ input }}', output: { properties: { files: { type: array } } } }
  each: { prompt: '{{ index }} {{ item.name }}', for_each: tasks.list.files }
  lines: { prompt: '<{{ item }}>', for_each: tasks.sum }
  sum: { prompt: '{{ tasks.each }}; {{ tasks.each[1]._body }}; {{ tasks.list.files.size }}' }",
    );
    let list = world.reply("list", json!({ "files": [{ "name": "x" }, { "name": "y" }] }));
    assert_eq!(list.prompt, "the input");
    assert_eq!([world.say("each", "X").prompt, world.say("each", "Y\n").prompt], ["0 x", "1 y"]);
    assert_eq!(world.say("sum", " one\r\n\r\ntwo\n").prompt, "X, Y; Y; 2");
    assert_eq!([world.say("lines", "").prompt, world.say("lines", "").prompt], ["<one>", "<two>"]);
    assert_eq!((world.state(), world.board.progress()), (State::Ended, (6, 6)));
}

#[test]
fn an_empty_list_finishes_its_task_and_what_is_no_list_fails_it() {
    let text = "name: p\ntasks:
  a: { prompt: A, output: { properties: { list: {} } } }
  b: { prompt: B, for_each: a.list, retries: 3 }
  c: { prompt: C, needs: b }";
    let (mut empty, mut wrong) = (World::new(text), World::new(text));
    empty.reply("a", json!({ "list": [] }));
    assert_eq!(empty.roles(), ["c"]);
    wrong.reply("a", json!({ "list": 7 }));
    assert_eq!(wrong.board.state(), (State::Failed, "task b failed: `tasks.a.list` is not a list"));
}

#[test]
fn a_poke_changes_what_later_tasks_read() {
    let mut world = World::new(
        "name: p\ntasks:\n  a: { prompt: A }\n  b: { prompt: B }\n  c: { prompt: '{{ tasks.a }}', needs: b }",
    );
    let first = world.say("a", "draft");
    world.end(first.thread, Value::Null, "revised");
    world.say("b", "");
    assert_eq!(world.say("c", "").prompt, "revised");
}

#[test]
fn a_revision_cannot_touch_finished_tasks_and_may_add_and_reorder_others() {
    let mut world = adaptive("");
    let edits = json!([
        { "name": "a", "prompt": "Again." },
        { "name": "prepare", "prompt": "Prepare." },
        { "name": "b", "needs": ["prepare"], "agent": "spare" },
    ]);
    replan(&mut world, json!({ "tasks": edits, "remove": ["a"] }));
    world.say("prepare", "");
    let again = world.say("b", "");
    assert_eq!((again.prompt.as_str(), again.agent.as_str()), ("B kept", "spare"));
    assert_eq!((world.state(), world.runs("a")), (State::Ended, 1));
}

#[test]
fn a_revision_gains_no_power_and_is_validated_like_a_file() {
    for (edit, fault) in [
        (json!({ "name": "b", "agent": "root" }), "may not use the agent `root`"),
        (json!({ "name": "b", "agent": "judge" }), "may not use the agent `judge`"),
        (json!({ "name": "b", "workflow": "deploy" }), "may not use the workflow `deploy`"),
        (json!({ "name": "b", "needs": ["b"] }), "cycle"),
        (json!({ "name": "c" }), "has no `prompt`"),
    ] {
        let mut world = adaptive("reflection_agent: judge");
        replan(&mut world, json!({ "tasks": [edit] }));
        let Some(Verdict::Rejected(reason)) = &world.board.reflections()[0].verdict else {
            panic!()
        };
        assert!(reason.contains(fault), "{reason}");
        assert!(world.take("reflector").prompt.contains(fault));
    }
}

#[test]
fn a_skipped_stage_is_never_reflected_on() {
    assert_eq!(
        adaptive("skip_stages: b").board.state(),
        (State::Failed, "task b failed: it broke")
    );
}

#[test]
fn a_revision_waits_for_a_human_who_may_reject_it() {
    let mut world = adaptive("approve: true");
    for is_approved in [false, true] {
        replan(&mut world, json!({ "tasks": [{ "name": "b", "agent": "spare" }] }));
        assert!(world.running.is_empty() && world.board.awaits_approval().is_some());
        world.approve(is_approved);
    }
    assert_eq!((world.take("b").agent.as_str(), world.runs("b")), ("spare", 2));
}

#[test]
fn the_best_result_so_far_is_returned_when_no_round_is_good_enough() {
    let mut world = World::solving(3);
    for (name, score) in [("first", 0.2), ("second", 0.6), ("third", 0.4)] {
        world.reply("planner", json!({ "tasks": [{ "name": name, "prompt": "{{", "stage": 1 }] }));
        world.say(name, &format!("{name} try"));
        world.reply("evaluator", json!({ "score": score, "feedback": "weak" }));
    }
    let prompt = world.say("combiner", "").prompt;
    assert!(prompt.contains("second try") && !prompt.contains("third try"), "{prompt}");
    assert_eq!((world.state(), world.board.iterations()), (State::Ended, 3));
    assert_eq!(world.board.quality(), Some((0.6, true)));
}

#[test]
fn a_tie_goes_to_the_candidate_listed_first_whoever_answers_first() {
    for order in [[0, 1, 2], [2, 1, 0]] {
        let mut world = World::new("name: p\ntasks:\n  t: { prompt: T, candidates: [z, a, low] }");
        let bidders = [0; 3].map(|_| world.take("bidder").thread);
        for index in order {
            let confidence = [0.8, 0.8, 0.1][index];
            world.end(bidders[index], json!({ "$status": "bid", "confidence": confidence }), "");
        }
        assert_eq!([0; 3].map(|_| world.fail("t", "no").agent), ["z", "a", "low"]);
        assert_eq!(world.state(), State::Failed);
    }
}

fn ask(world: &mut World, thread: ThreadId, task: &str) {
    let (task, correlation_id) = (task.to_owned(), format!("for {task}"));
    world.send(Mail::Asked(Ask { thread, task, address: String::new(), correlation_id }));
}

fn answers(world: &mut World) -> Vec<Value> {
    let answer = |effect| match effect {
        Effect::Answer { payload, .. } => Some(json!([payload["task"], payload["result"]])),
        _ => None,
    };
    world.effects.drain(..).filter_map(answer).collect()
}

#[test]
fn tasks_that_ask_each_other_in_a_circle_are_answered() {
    let mut world = World::new(
        "name: p\ntasks: { a: { prompt: A }, b: { prompt: B }, c: { prompt: C }, d: { prompt: D, needs: a } }",
    );
    let [a, b, c] = ["a", "b", "c"].map(|role| world.take(role).thread);
    ask(&mut world, a, "b");
    ask(&mut world, b, "c");
    world.crash();
    assert!(answers(&mut world).is_empty());
    ask(&mut world, c, "a");
    ask(&mut world, c, "d");
    assert_eq!(answers(&mut world), [json!(["a", null]), json!(["d", null])]);
    world.send(Mail::Shared((c, "[1]".into())));
    world.end(b, Value::Null, "done");
    assert_eq!(answers(&mut world), [json!(["c", [1]]), json!(["b", "done"])]);
}
