//! Forks of steps, and the directories that roles work in.

use threadle_tests::{Home, Layout, Server, program};

use crate::common::{assert_holds, home, state, step_ids, suspends, text};
use crate::scripts::{last_request, reviewing, scripted, shell_agent};

const MOVING: &str = "
name: moving
description: One role chooses where the next one works.
roles:
  chooser:
    frontmatter:
      type: object
      properties: { $status: { const: done }, place: { type: string } }
      required: [$status, place]
  doer:
    frontmatter: { type: object, properties: { $status: { const: done } }, required: [$status] }
graph:
  $START: { new: { role: chooser, prompt: Choose. } }
  chooser: { done: { role: doer, prompt: Work., location: '{{ place }}' } }
  doer: { done: { role: $END, prompt: Done. } }
";

const CHOOSES: &str = r#"
printf -- '---\n$status: done\nplace: %s\n---\n%s' "$(cat "$HOME/place")" "$(pwd -P)"
"#;

fn commit(home: &Home) -> String {
    let git = |line: &str| {
        let output = home.program("git").args(line.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    git("init -q");
    git("-c user.name=test -c user.email=test@example.com commit -q --allow-empty -m change");
    git("pack-refs --all");
    git("rev-parse HEAD")
}

#[test]
fn a_fork_branches_every_session_at_its_step_and_leaves_the_thread_alone() {
    let (home, model) = scripted("", reviewing);
    let original = home.json("run review -p 'The task.'");
    let id = text(&original["id"]);
    let steps = step_ids(&home, id);
    let objects = home.json("store verify")["objects"].clone();
    let fork = home.json(&format!("step fork {}", steps[1]));
    assert_eq!(home.json("store verify")["objects"], objects, "a fork copies nothing");
    assert_eq!((text(&fork["head"]), text(&fork["nextRole"])), (steps[1].as_str(), "writer"));

    let fork = text(&fork["id"]);
    home.json(&format!("thread exec {fork}"));
    assert_holds(&last_request(&model).all_text(), &["draft-0.", "comments-1"], &["draft-2."]);
    home.json(&format!("thread exec {fork}"));
    assert_holds(&last_request(&model).all_text(), &["review-1.", "draft-4."], &["review-3."]);
    let session = |step: &str| home.field(&format!("step show {step}"), "/sessionId");
    assert_ne!(session(&step_ids(&home, fork)[2]), session(&steps[2]));
    assert_eq!(home.json(&format!("thread show {id}")), original);
}

#[test]
fn a_fork_says_when_the_repository_has_moved_on_since_its_step() {
    let Some(_) = program("git") else { return };
    let home = home("default_agent = 'rehearsal'");
    let then = commit(&home);
    let step = home.field("run chore -p x", "/head");
    assert_eq!(home.field(&format!("step show {step}"), "/gitCommit"), then);
    assert_holds(&home.run(&format!("step fork {step}")).exits(0).stderr, &[], &["moved on"]);
    let now = commit(&home);
    let said = home.run(&format!("step fork {step}")).exits(0).stderr;
    assert_holds(&said, &["has moved on", &then[..12], &now[..12]], &[]);
}

#[test]
fn a_step_whose_directory_is_gone_can_still_be_asked_and_forked_elsewhere() {
    let (home, _model) = scripted(&shell_agent("sh", "", CHOOSES), reviewing);
    home.write("place", ".");
    home.write("old/file", "");
    home.write("new/file", "");
    let id = home.field("run chore -p x --agent sh --cwd ../old", "/id");
    let step = &step_ids(&home, &id)[0];
    std::fs::remove_dir_all(home.path("old")).unwrap();

    assert_eq!(home.field(&format!("step ask {step} -p Why?"), "/answer"), "answer-0.");
    let said = home.run(&format!("step fork {step}")).exits(0).stderr;
    assert_holds(&said, &["no longer exists"], &[]);
    let fork = home.field(&format!("step fork {step} --cwd ../new"), "/id");
    let poked = home.field(&format!("thread poke {fork} -p Again."), "/head");
    assert_eq!(
        home.field(&format!("step show {poked}"), "/body"),
        home.path("new").to_str().unwrap()
    );
}

#[test]
fn a_location_moves_the_next_role_but_only_inside_the_thread_or_the_roots() {
    let agent = shell_agent("sh", "", CHOOSES);
    let home = home(&format!("default_agent = 'sh'\n{agent}[server]\nroots = ['allowed']"));
    home.write("work/moving.yaml", MOVING);
    for folder in ["work/sub", "allowed", "outside"] {
        home.write(&format!("{folder}/file"), "");
    }
    for (place, folder) in [("sub", "work/sub"), ("../allowed", "allowed")] {
        home.write("place", place);
        let head = home.field("run moving.yaml -p x", "/head");
        let worked_in = home.field(&format!("step show {head}"), "/body");
        assert_eq!(worked_in, home.path(folder).to_str().unwrap());
    }
    home.write("place", "../outside");
    let (id, reason) = suspends(&home, "run moving.yaml -p x");
    assert_holds(&reason, &["../outside is outside the thread's directory"], &[]);
    home.write("place", "sub");
    home.json(&format!("thread poke {id} -p 'Choose again.'"));
    assert_eq!(state(&home.json(&format!("thread resume {id}"))), "ended");
}

#[test]
fn a_remote_callers_directory_must_lie_in_the_servers_workspace() {
    let home = home("default_agent = 'rehearsal'\n[server]\nworkspace = 'work'");
    home.write("work/sub/file", "");
    let server = Server::start(&home, Layout::Together);
    let start =
        |folder: &str| format!("thread start chore -p x --cwd {}", home.path(folder).display());
    let inside = server.remote().field(&start("work/sub"), "/cwd");
    assert_eq!(inside, home.path("work/sub").to_str().unwrap());
    assert_eq!(server.remote().error(&start("data"))["reason"], "DIRECTORY_INVALID");
}

#[test]
fn a_thread_goes_on_after_the_limit_on_workflows_is_lowered() {
    let home = home("");
    let id = home.field("thread start chore -p go --agent rehearsal", "/id");
    home.write("config.toml", "[limits]\nworkflow_depth = 2");
    assert_eq!(home.run("workflow validate .workflows/chore.yaml").code, Some(1));
    assert_eq!(state(&home.json(&format!("thread resume {id}"))), "ended");
}
