mod files;
mod mcp;
mod shell;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use threadle_config::{AgentKind, Config, Tools};
use threadle_tools::{Context, Granted, Toolbox};

/// A scratch folder, in which `work` is the working directory.
struct Desk {
    folder: tempfile::TempDir,
    cwd: PathBuf,
    toolbox: Toolbox,
    grants: Tools,
}

impl Desk {
    /// `keys` go on from an agent's table.
    fn new(keys: &str) -> Self {
        Self::laid_out("config/config.toml", "data", keys)
    }

    fn laid_out(file: &str, data: &str, keys: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (file, cwd) = (folder.path().join(file), folder.path().join("work"));
        let text = format!("[agents.a]\nkind = 'llm'\nmodel = 'ollama/m'\n{keys}");
        put(&file, &text);
        std::fs::create_dir_all(&cwd).unwrap();
        let config = Config::load(Some(&file), Some(&folder.path().join(data))).unwrap();
        let AgentKind::Llm(llm) = &config.agent("a").unwrap().kind else { unreachable!() };
        Self { toolbox: Toolbox::new(&config), grants: llm.tools.clone(), folder, cwd }
    }

    async fn tool(&self, name: &str) -> Granted {
        let tools = self.toolbox.tools(&self.grants).await.unwrap();
        tools.into_iter().find(|it| it.tool.spec().name == name).unwrap()
    }

    async fn call(&self, name: &str, arguments: Value) -> Result<String, String> {
        let tool = self.tool(name).await.tool;
        let output =
            tool.call(&arguments.to_string(), Context { cwd: &self.cwd, session_id: "" }).await;
        if output.is_error { Err(output.text) } else { Ok(output.text) }
    }

    async fn refuses(&self, name: &str, arguments: Value, why: &str) {
        let result = self.call(name, arguments.clone()).await;
        assert!(
            result.as_ref().is_err_and(|it| it.contains(why)),
            "{name} {arguments}: {result:?}"
        );
    }

    fn put(&self, path: &str, text: &str) {
        put(&self.cwd.join(path), text);
    }

    fn get(&self, path: &str) -> String {
        std::fs::read_to_string(self.cwd.join(path)).unwrap_or_default()
    }
}

fn put(path: &Path, text: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait).await.unwrap();
}

fn is_gone(pid: &str) -> bool {
    let pid: u32 = pid.trim().parse().unwrap();
    let ps =
        std::process::Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output();
    matches!(ps.unwrap().stdout.trim_ascii().first(), None | Some(b'Z'))
}
