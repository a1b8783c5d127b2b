use std::fs;

use threadle_scripted_model::{Answer, ScriptedModel};

use crate::home::Home;

#[test]
fn init_writes_files_that_run_and_never_replaces_one() {
    let mut home = Home::empty();
    home.run("init --agent olama/qwen3");
    home.run("init");
    assert_eq!(home.field("run review -p x", "/state"), "THREAD_STATE_ENDED");
    home.write("config.toml", "this is not TOML");
    home.run("init --agent ollama/qwen3");
    assert_eq!(fs::read_to_string(home.path("config.toml")).unwrap(), "this is not TOML");
    home.run("thread list --json");
    home.check("init");
}

#[test]
fn the_examples_in_the_starter_config_are_sound() {
    let home = Home::empty();
    home.json("init --agent ollama/qwen3");
    let starter = fs::read_to_string(home.path("config.toml")).unwrap();
    assert!(starter.contains("\ndefault_agent = \"ollama/qwen3\"\n"));
    let is_example = |line: &&str| line.starts_with('[') || line.contains(" = ");
    let examples: Vec<_> =
        starter.lines().filter_map(|line| line.strip_prefix("# ")).filter(is_example).collect();
    home.write("config.toml", &examples.join("\n"));
    let agents = home.json("agent list")["agents"].to_string();
    assert!(agents.contains("\"local\"") && agents.contains("\"checker\""), "{agents}");
}

#[test]
fn doctor_reports_every_fault_at_once_and_prompts_no_model() {
    let (mut home, model) = (Home::empty(), ScriptedModel::start(|_| Answer::text("hello")));
    let url = model.url();
    home.write(
        "config.toml",
        &format!(
            "default_agent = 'keyless/model'
             providers.open = {{ api = 'openai', base_url = '{url}' }}
             providers.keyless = {{ api = 'openai', base_url = '{url}', api_key_env = 'NO_KEY' }}
             mcp.gone.command = ['./no-server']
             agents.fine = {{ kind = 'llm', model = 'open/model' }}
             agents.toolless = {{ kind = 'llm', model = 'open/model', tools = ['gone'] }}
             agents.present = {{ kind = 'command', command = ['sh'] }}
             agents.absent = {{ kind = 'command', command = ['./no-program'] }}
             agents.remote.kind = 'worker'"
        ),
    );
    // Only `sh` is to be found, whatever coding agents this machine has.
    fs::create_dir(home.path("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", home.path("bin/sh")).unwrap();
    let output = home.command("doctor").env("PATH", home.path("bin")).output().unwrap();
    home.record("doctor", output);
    home.check("doctor");
    assert!(model.requests().is_empty());
}

#[test]
fn bash_completes_commands() {
    let home = Home::new();
    let script = home.command("completions bash").output().unwrap().stdout;
    let complete = "COMP_WORDS=(threadle thread po); COMP_CWORD=2; _threadle threadle po thread";
    let line = format!("{}\n{complete}; echo $COMPREPLY", String::from_utf8(script).unwrap());
    home.write("complete.bash", &line);
    let output = std::process::Command::new("bash").arg(home.path("complete.bash")).output();
    assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap(), "poke\n");
}
