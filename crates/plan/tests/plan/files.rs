use serde_json::json;
use threadle_plan::ForEach;

use crate::world::parse;

fn faults(text: &str) -> String {
    parse(text).unwrap_err().to_string()
}

#[test]
fn every_fault_is_reported_with_its_line() {
    let text = "\
name: broken
adaptive: { enabled: maybe, skip_stages: [deplo] }
tasks:
  fetch: { prompt: Fetch., needs: [deploy] }
  build: { prompt: '{{ tasks.fetch.files }} {{ item }}' }
  deploy:
    prompt: '{{ tasks.build }}'
    needs: [tets]
    retry: 2
    timeout: soon
  test: { prompt: Test., agent: a, workflow: w }
  two words: { prompt: '{% if %}' }
";
    let expected = [
        "2: unknown task `deplo`; did you mean `deploy`?",
        "2: `enabled` must be `true` or `false`",
        "4: these tasks need each other in a cycle: `fetch`, `deploy`, `build`, `fetch`",
        "5: the prompt uses `item`, but has only `input`, `tasks`",
        "5: `fetch` has no field `files`",
        "8: unknown task `tets`; did you mean `test`?",
        "9: unknown key `retry` in task `deploy`",
        "10: `timeout` must be a duration",
        "11: a task has only one of",
        "12: the task name `two words`",
        "12: the prompt does not parse",
    ];
    let found = faults(text);
    assert_eq!(found.lines().count(), expected.len(), "{found}");
    for (line, expected) in found.lines().zip(expected) {
        assert!(line.starts_with(&format!("plan.yaml:{expected}")), "{line}");
    }
}

#[test]
fn a_task_that_needs_itself_is_a_cycle() {
    let found = faults("name: p\ntasks:\n  a: { prompt: '{{ tasks.a }}' }");
    assert_eq!(found, "plan.yaml:3: these tasks need each other in a cycle: `a`, `a`");
}

#[test]
fn using_an_output_is_needing_it() {
    let text = "\
name: p
tasks:
  a: { prompt: A, output: { properties: { list: { type: array } } } }
  b: { prompt: B }
  c: { prompt: '{% if tasks[\"b\"] %}{{ item }}{% endif %}', for_each: tasks.a.list, needs: a }
";
    assert_eq!(parse(text).unwrap().tasks[2].needs, ["a", "b"]);
}

#[test]
fn a_file_saved_on_windows_is_the_same_plan() {
    let clean = "name: p\ntasks:\n  a:\n    prompt: |\n      One.\n      Two.\n    retries: 2\n";
    let saved = format!("\u{feff}\r\n{}\r\n\r\n", clean.replace('\n', "\r\n"));
    let tasks = |text| format!("{:?}", parse(text).unwrap().tasks);
    assert_eq!(tasks(&saved), tasks(clean));
}

#[test]
fn what_is_no_plan_is_refused() {
    assert!(faults("name: w\nroles: { a: {} }").contains("this is a workflow"));
    assert!(faults("name: p\ntasks: {}").contains("no tasks"));
    assert!(faults("").contains("empty"));
    let output =
        "name: p\ntasks:\n  a: { prompt: A, output: { type: array, properties: { b: {} } } }";
    assert!(faults(output).contains("must be `object`"));
}

#[test]
fn a_chain_of_ten_thousand_tasks_needs_no_deep_stack() {
    let task = |n: usize| format!("  t{n}: {{ prompt: P, needs: t{} }}\n", (n + 1) % 10_000);
    let found = faults(&format!("name: p\ntasks:\n{}", (0..10_000).map(task).collect::<String>()));
    assert!(found.lines().count() == 1 && found.contains("cycle"), "{found}");
}

#[test]
fn the_items_of_a_list_print_as_they_were_written() {
    let text = "name: p\ntasks:\n  a: { prompt: A, for_each: [3.9, 3.10, 007, 12, { sha: 12e3 }] }";
    let items = json!([3.9, "3.10", "007", 12, { "sha": "12e3" }]).as_array().unwrap().clone();
    assert_eq!(parse(text).unwrap().tasks[0].for_each, Some(ForEach::Items(items)));
}
