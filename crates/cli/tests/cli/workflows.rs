use crate::home::Home;

const BROKEN: &str = "\
name: broken
roles:
  doer:
    frontmatter:
      properties:
        $status: { const: done }
graph:
  $START:
    new: { role: dooer, prompt: Go. }
  doer:
    finished: { role: $END, prompt: Done. }
";

#[test]
fn every_fault_is_shown_with_its_line_and_no_store_is_made() {
    let mut home = Home::new();
    home.write("work/flows/broken.yaml", BROKEN);
    home.run("workflow validate review");
    home.run("workflow validate flows/broken.yaml");
    home.run("workflow validate flows/broken.yaml --json");
    home.run("workflow validate missing.yaml");
    home.run("run flows/broken.yaml -p x --agent rehearsal");
    home.run("--json run flows/broken.yaml -p x --agent rehearsal");
    assert!(!home.path("data").exists());
    home.check("faults");
}

#[test]
fn an_added_workflow_runs_without_its_file() {
    let mut home = Home::new();
    home.run("workflow list");
    home.run("workflow add review");
    std::fs::remove_dir_all(home.path("work/.workflows")).unwrap();
    home.run("workflow list");
    home.run("workflow show review");
    home.run("workflow show nothing");
    assert_eq!(home.field("run review -p x --agent rehearsal", "/state"), "THREAD_STATE_ENDED");
    home.check("added");
}

#[test]
fn wrong_usage_exits_2_and_is_json_when_asked() {
    let mut home = Home::new();
    home.run("run review");
    home.run("run review --json");
    home.run("thread exec X -c 0");
    home.run("thread resume X --workflow review");
    home.run("thread join X --timeout soon");
    home.check("usage");
}

#[test]
fn a_plans_faults_are_the_result_of_validating_it_whoever_finds_them() {
    let mut home = Home::new();
    home.write("work/plans/a.yaml", "name: p\ntasks:\n  a: { prompt: A, needs: b }");
    home.write("work/plans/b.yaml", "name: p\ntasks:\n  a: { prompt: A, agent: openai/any }");
    for plan in ["a", "b"] {
        home.run(&format!("plan validate plans/{plan}.yaml"));
        home.run(&format!("plan validate plans/{plan}.yaml --json"));
    }
    home.check("plan_faults");
}
