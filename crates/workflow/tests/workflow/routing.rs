use std::collections::HashMap;
use std::path::Path;

use serde_json::json;
use threadle_workflow::{Limits, Output, Position, RouteError, Source, Target, Workflow};

use crate::{VALID, edited, parse};

fn name<'a>(target: Target<'a>) -> &'a str {
    match target {
        Target::Role(role) => &role.name,
        Target::End => "$END",
    }
}

/// Walks to the end as the rehearsal agent does, and returns the roles that spoke.
pub fn rehearse(workflow: &Workflow) -> Vec<&str> {
    let (mut spoke, mut turns) = (Vec::new(), HashMap::<_, usize>::new());
    let (mut at, mut output) = (Position::Start, Output::new());
    while let Target::Role(role) = workflow.route(at, &output, "Body", 1 << 20).unwrap().target {
        let turn = turns.entry(&role.name).or_default();
        let status = &role.ending_statuses[*turn % role.ending_statuses.len()];
        *turn += 1;
        let sample = role.schema.sample(status, "A rehearsal.").unwrap();
        output = role.schema.parse(&threadle_reply::render(&sample, "Body")).unwrap().output;
        at = Position::After { role: &role.name, status };
        spoke.push(role.name.as_str());
        assert!(spoke.len() < 500, "{} does not end", workflow.name);
    }
    spoke
}

fn load(path: &Path) -> Workflow {
    let source = Source::read(path, &Limits::default());
    source
        .and_then(|source| Workflow::parse(&source, &Limits::default()))
        .unwrap_or_else(|faults| panic!("{faults}"))
}

#[test]
fn the_status_chooses_the_edge_and_the_output_fills_it() {
    let workflow = parse(VALID).unwrap();
    let route = |output: serde_json::Value| {
        let at = Position::After { role: "writer", status: "done" };
        let route = workflow.route(at, output.as_object().unwrap(), "", 100).unwrap();
        (name(route.target), route.prompt, route.location)
    };
    assert_eq!(
        route(json!({"title": "{{ a }}"})),
        ("judge", "Judge {{ a }}.".into(), Some("{{ a }}".into()))
    );
    assert_eq!(route(json!({})), ("judge", "Judge .".into(), None));
    assert_eq!(
        workflow.target(Position::After { role: "judge", status: "yes" }).map(name),
        Ok("$END")
    );
    assert!(matches!(
        workflow.target(Position::After { role: "judge", status: "done" }),
        Err(RouteError::NoEdge { .. })
    ));
    assert_eq!(workflow.edges().nth(2), Some(("judge", "no", "writer")));
}

#[test]
fn resume_falls_back_to_new() {
    assert_eq!(parse(VALID).unwrap().target(Position::Resume).map(name), Ok("writer"));
    let workflow =
        parse(&edited("    new:", "    resume: { role: judge, prompt: x }\n    new:")).unwrap();
    assert_eq!(workflow.target(Position::Resume).map(name), Ok("judge"));
    assert_eq!(workflow.target(Position::Start).map(name), Ok("writer"));
}

#[test]
fn ending_statuses_avoid_traps() {
    let trapped = edited("no: { role: writer", "no: { role: trap").replace(
        "roles:",
        "roles:\n  trap: { frontmatter: { properties: { $status: { const: stay } } } }",
    ) + "  trap: { stay: { role: trap, prompt: x } }";
    let workflow = parse(&trapped).unwrap();
    assert_eq!(workflow.role("judge").unwrap().ending_statuses, ["yes"]);
    assert_eq!(workflow.role("trap").unwrap().ending_statuses, ["stay"]);
    assert_eq!(rehearse(&parse(VALID).unwrap()), ["writer", "judge", "writer", "judge"]);
}

#[test]
fn the_examples_rehearse_to_their_end() {
    let example =
        |path| load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(path));
    assert_eq!(rehearse(&example("hello.yaml")), ["greeter"]);
    assert_eq!(rehearse(&example("review.yaml")), ["writer", "reviewer"]);
    let fix_bug = example("fix-bug/index.yaml");
    assert_eq!(rehearse(&fix_bug), ["locator", "fixer", "tester"]);

    let output =
        json!({"package": "api", "failures": [{"test": "a", "message": "b"}, {"test": "c"}]});
    let at = Position::After { role: "tester", status: "failed" };
    let route = fix_bug.route(at, output.as_object().unwrap(), "", 1000).unwrap();
    assert_eq!(route.prompt, "These tests still fail in api:\n- a: b\n- c: no message\n");
    assert_eq!(route.location.as_deref(), Some("api"));
}

#[test]
fn united_workforce_files_rehearse_to_their_end() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/workflows");
    if !folder.is_dir() {
        return eprintln!("skipped: {} is absent", folder.display());
    }
    for name in [
        "analyze-topic",
        "brainstorm",
        "debate",
        "eval-simple",
        "socratic-questioning",
        "solve-issue",
    ] {
        let workflow = load(&folder.join(format!("{name}.yaml")));
        let spoke = rehearse(&workflow);
        assert!(
            workflow.roles().iter().all(|role| spoke.contains(&role.name.as_str())),
            "{name}: {spoke:?}"
        );
    }
}
