//! Imports the logs that real agents write, while they are still writing them.

use super::rig::{Rig, isolated};
use crate::common::assert_holds;

fn import_its_log(agent: &'static str, logs: &str) {
    let config = format!("[agents.{agent}]\nkind = 'acp'\npermissions = 'allow'\n");
    isolated(agent, &config, |Rig { home, model: _model, .. }| {
        let chat = home.field(&format!("chat --agent {agent} -p CUE_edit"), "/sessionId");
        let import = || home.json(&format!("import ../{logs}"))["sessions"].take();
        let first = import();
        let session = &first[0]["session"];
        assert_eq!(first.as_array().unwrap().len(), 1, "{first}");
        assert!(session["agent"] == agent && session["imported"]["project"] == "work", "{first}");
        assert_eq!(session["title"], "CUE_edit");
        assert_eq!(import()[0]["added"], 0);

        home.json(&format!("chat --session {chat} -p CUE_more"));
        assert_eq!(import()[0]["added"], 2);
        let read = home.run(&format!("session messages {}", session["id"].as_str().unwrap()));
        let said = ["CUE_edit", "edited.txt", "answer-to-edit", "CUE_more", "answer-to-more"];
        assert_holds(&read.exits(0).stdout, &said, &["environment_context", "system-reminder"]);
    });
}

#[test]
fn claude_codes_log_is_imported_as_it_grows() {
    import_its_log("claude-code", ".claude/projects");
}

#[test]
fn codexs_log_is_imported_as_it_grows() {
    import_its_log("codex", ".codex/sessions");
}
