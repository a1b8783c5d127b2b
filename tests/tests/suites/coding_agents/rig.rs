//! Runs a real agent with no network, an empty environment, a fresh home and a dummy key.

use std::env;
use std::fs;
use std::process::Command;
use std::sync::Mutex;

use serde_json::json;
use threadle_scripted_model::{Gate, ScriptedModel};
use threadle_tests::{Home, coding_agents, is_alive};

use super::script::{self, WORKFLOW};

const ISOLATED: &str = "THREADLE_TEST_ISOLATED";

pub struct Rig {
    pub agent: &'static str,
    pub home: Home,
    pub model: ScriptedModel,
    /// Holds the model's answer to `CUE_hold`.
    pub gate: Gate,
}

/// Runs the calling test again in a network namespace that has only loopback, and `test` there.
pub fn isolated(agent: &'static str, config: &str, test: impl FnOnce(Rig)) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let Some(path) = coding_agents(agent) else { return };
    if env::var_os(ISOLATED).is_some() {
        return test(Rig::new(agent, &path, config));
    }
    let _turn = ONE_AT_A_TIME.lock();
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$0" "$@""#]);
    again
        .arg(env::current_exe().unwrap())
        .arg("--exact")
        .arg(std::thread::current().name().unwrap());
    let output = again.env(ISOLATED, "1").output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

impl Rig {
    fn new(agent: &'static str, path: &str, config: &str) -> Self {
        let home = Home::new(config).with("PATH", &format!("{path}:/usr/bin:/bin"));
        home.write("work/.workflows/review.yaml", WORKFLOW);
        let (gate, work) = (Gate::new(), home.path("work"));
        let held = gate.clone();
        let model = ScriptedModel::start(move |seen| script::answer(agent, &work, &held, seen));
        let url = model.url();
        let root = url.trim_end_matches("/v1");
        let home = match agent {
            "claude-code" => home
                .with("ANTHROPIC_BASE_URL", root)
                .with("ANTHROPIC_API_KEY", "dummy")
                .with("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            "hermes" => {
                let model = json!({
                    "provider": "custom",
                    "default": "scripted",
                    "base_url": url,
                    "api_key": "dummy",
                    "context_length": 200_000,
                });
                home.write(".hermes/config.yaml", json!({ "model": model }).to_string());
                home
            }
            "codex" => {
                let provider =
                    format!("name = 'scripted', base_url = '{url}', wire_api = 'responses'");
                let config = format!(
                    "model = 'scripted'\nmodel_provider = 'own'\nmodel_providers.own = {{ {provider} }}\n"
                );
                home.write(".codex/config.toml", config);
                home
            }
            "opencode" => {
                let provider = json!({
                    "npm": "@ai-sdk/openai-compatible",
                    "options": { "baseURL": url, "apiKey": "dummy" },
                    "models": { "scripted": {} },
                });
                let config = json!({ "model": "own/scripted", "provider": { "own": provider } });
                home.with("OPENCODE_CONFIG_CONTENT", &config.to_string())
            }
            _ => home
                .with("GOOGLE_GEMINI_BASE_URL", root)
                .with("GEMINI_API_KEY", "dummy")
                .with("GEMINI_MODEL", "gemini-2.5-flash"),
        };
        Self { agent, home, model, gate }
    }

    /// The conversation in the agent's latest request that ends in this cue.
    #[track_caller]
    pub fn saw(&self, cue: &str) -> String {
        let requests = self.model.requests();
        let request = requests.iter().rfind(|seen| script::cue(seen).as_deref() == Some(cue));
        request.unwrap_or_else(|| panic!("the model never got {cue}")).conversation().to_string()
    }

    /// The name and the content of each file in the workspace.
    pub fn files(&self) -> Vec<(String, String)> {
        let entries = fs::read_dir(self.home.path("work")).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut files: Vec<_> =
            names.map(|name| (name.clone(), self.home.read(&format!("work/{name}")))).collect();
        files.sort();
        files
    }

    /// The processes that work in the workspace, other than Threadle's own.
    pub fn processes(&self) -> Vec<u32> {
        let ids = fs::read_dir("/proc").unwrap().flatten();
        let ids = ids.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
        let is_agent = |id: &u32| {
            let name = fs::read_to_string(format!("/proc/{id}/comm")).unwrap_or_default();
            let cwd = fs::read_link(format!("/proc/{id}/cwd"));
            cwd.is_ok_and(|cwd| cwd == self.home.path("work")) && !name.starts_with("threadle")
        };
        ids.filter(is_agent).filter(|&id| is_alive(id)).collect()
    }
}
