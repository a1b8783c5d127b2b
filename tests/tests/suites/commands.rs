//! Command agents: what they are given, and that their work is neither repeated nor left running.

use threadle_scripted_model::{Answer, ScriptedModel};
use threadle_tests::{Layout, Part, Server, is_alive, wait_until};

use crate::common::{assert_holds, home, state, suspends, text};
use crate::scripts::{
    DONE, GATED, gated_run, gated_runs, last_request, reviewing, scripted, shell_agent,
};

const RECORDS: &str = r#"
echo "$THREADLE_TURN_KIND" >> kinds; cat > prompt; env > environment
printf -- '---\n$status: done\n---\nDeployed.\n'
"#;

#[test]
fn a_command_reads_its_prompt_and_is_given_no_key_that_was_not_passed() {
    let config = format!(
        "api_key_env = 'MODEL_KEY'\n{}",
        shell_agent("deploy", "pass_env = ['GH_TOKEN']", RECORDS)
    );
    let model = ScriptedModel::start(|_| Answer::text(DONE));
    let provider = format!("[providers.test]\napi = 'openai'\nbase_url = '{}'\n", model.url());
    let home = home(&(provider + &config))
        .with("MODEL_KEY", "hidden-1")
        .with("THREADLE_SERVICE_TOKEN", "hidden-2")
        .with("THREADLE_LOG", "threadle=trace")
        .with("GH_TOKEN", "passed");
    let mut server = Server::start(&home, Layout::Together);
    let id = server.remote().field("run chore -p 'The $(task).' --agent deploy", "/id");
    assert_holds(&home.read("work/prompt"), &["$status", "The $(task).", "Do it."], &[]);
    let wanted = ["GH_TOKEN=passed", "THREADLE_ROLE=doer", &format!("THREADLE_THREAD={id}")];
    assert_holds(&home.read("work/environment"), &wanted, &["hidden-"]);

    server.remote().json("run chore -p x --agent test/any");
    assert_eq!(last_request(&model).header("authorization"), Some("Bearer hidden-1"));
    assert_holds(&server.stop(Part::Serve).stderr, &[], &["hidden-"]);
    let stored = std::fs::read(home.path("data/ledger.db")).unwrap();
    assert_holds(&String::from_utf8_lossy(&stored), &[&id], &["hidden-"]);
}

#[test]
fn a_command_is_run_for_a_poke_but_for_a_question_only_if_it_answers_them() {
    let agents = shell_agent("deploy", "", RECORDS)
        + &shell_agent("oracle", "answers_questions = true", RECORDS);
    let (home, model) = scripted(&agents, reviewing);
    let id = home.field("run chore -p 'The task.' --agent deploy", "/id");
    let step = home.field(&format!("thread poke {id} -p Again."), "/head");
    assert_holds(&home.read("work/prompt"), &["The task.", "Deployed.", "Again."], &[]);

    let answer = home.json(&format!("step ask {step} -p Why?"));
    assert_eq!(answer["agent"], "model");
    assert_eq!(answer["method"], "ANSWER_METHOD_TRANSCRIPT");
    assert_holds(&last_request(&model).all_text(), &["The task.", "Deployed.", "Why?"], &[]);
    let refused = home.error(&format!("step ask {step} -p Why? --agent deploy"));
    assert_eq!(refused["reason"], "NO_ANSWERER");
    assert_eq!(home.read("work/kinds"), "step\npoke\n");
    home.json(&format!("step ask {step} -p Why? --agent oracle"));
    assert_eq!(home.read("work/kinds"), "step\npoke\nquestion\n");
}

#[test]
fn status_75_is_retried_and_any_other_failure_suspends_with_its_cause() {
    let script = "echo x >> tries; test $(wc -l < tries) -lt 3 && exit 75; echo broke >&2; exit 4";
    let config = shell_agent("shaky", "retry = { initial = '1ms' }", script)
        + "[agents.absent]\nkind = 'command'\ncommand = ['./absent']";
    let home = home(&config);
    assert_holds(&suspends(&home, "run chore -p x --agent shaky").1, &["status 4: broke"], &[]);
    assert_eq!(home.read("work/tries").lines().count(), 3);
    assert_holds(&suspends(&home, "run chore -p x --agent absent").1, &["cannot run"], &[]);
}

#[test]
fn a_killed_gateway_takes_its_commands_with_it_and_they_are_not_silently_run_again() {
    for (layout, gateway) in [(Layout::Together, Part::Serve), (Layout::Apart, Part::Gateway)] {
        let home = home(&shell_agent("deploy", "", GATED));
        let mut server = Server::start(&home, layout);
        let remote = server.remote();
        let id = remote.field("run chore -p x --agent deploy --background", "/id");
        let grandchild = gated_run(&home, 1);
        assert!(is_alive(grandchild));
        server.kill(gateway);
        wait_until("the process group to end", || !is_alive(grandchild));

        home.write("work/go", "");
        server.launch(gateway);
        let (_, reason) = suspends(&remote, &format!("thread join {id}"));
        assert_holds(&reason, &["a crash interrupted the command"], &[]);
        assert_eq!(gated_runs(&home), 1);
        assert_eq!(state(&remote.json(&format!("thread resume {id}"))), "ended");
        let grandchild = gated_run(&home, 2);
        wait_until("what the command left behind to end", || !is_alive(grandchild));
    }
}

#[test]
fn an_idempotent_command_is_run_again_after_a_crash() {
    let home = home(&shell_agent("lint", "idempotent = true", GATED));
    let mut server = Server::start(&home, Layout::Together);
    let id = server.remote().field("run chore -p x --agent lint --background", "/id");
    gated_run(&home, 1);
    server.restart(Part::Serve);
    gated_run(&home, 2);
    home.write("work/go", "");
    assert_eq!(state(&home.json(&format!("thread join {id}"))), "ended");
}

#[test]
fn a_slow_command_runs_once_while_the_other_services_crash_around_it() {
    let home = home(&shell_agent("deploy", "", GATED));
    let mut server = Server::start(&home, Layout::Apart);
    let id = server.remote().field("run chore -p x --agent deploy --background", "/id");
    gated_run(&home, 1);
    server.restart(Part::Thread);
    server.restart(Part::Step);
    server.kill(Part::Thread);
    home.write("work/go", "");
    server.launch(Part::Thread);
    let ended = home.json(&format!("thread join {id}"));
    assert_eq!((state(&ended).as_str(), gated_runs(&home)), ("ended", 1));
}

#[test]
fn a_killed_run_leaves_its_thread_idle_for_no_server_to_take() {
    let home = home(&shell_agent("deploy", "", GATED));
    let server = Server::start(&home, Layout::Together);
    let run = home.spawn("run chore -p x --agent deploy");
    let grandchild = gated_run(&home, 1);
    drop(run);
    wait_until("the process group to end", || !is_alive(grandchild));
    let thread = server.remote().json("thread list --state idle")["threads"][0].take();
    home.write("work/go", "");
    assert_eq!(state(&home.json(&format!("thread resume {}", text(&thread["id"])))), "ended");
    assert_eq!(gated_runs(&home), 2);
}
