use std::path::PathBuf;

use threadle_config::{AgentKind, Scope};

use super::*;

#[test]
fn the_manuals_examples_mean_what_it_says() {
    let config = parse(&manual());
    let AgentKind::Llm(local) = &config.agent("local").unwrap().kind else { panic!() };
    assert_eq!((local.provider.name.as_str(), local.max_tokens), ("llama", Some(2000)));
    assert_eq!(local.params["top_p"], 0.9);
    assert_eq!(config.agent_for(None, "solve-issue", "reviewer"), Ok("review-rust"));
    assert_eq!((config.limits.text_bytes, config.limits.steps), (8 << 20, 100));
    assert_eq!(config.server.listen.unwrap().port(), 7460);
    assert!(config.notify.is_set() && !parse("").notify.is_set());
    let [token] = &config.tokens[..] else { panic!() };
    assert_eq!(token.scopes, [Scope::Worker]);
    assert!(token.allows_agent("review-go") && !token.allows_agent("local"));
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_change_nothing() {
    let clean = manual() + "[agents.x]\nkind = 'llm'\nmodel = 'ollama/m'\nsystem = '''\na\nb'''";
    let saved = format!("\u{feff}{}", clean.replace("'llm'", "'LLM'").replace('\n', "\r\n"));
    assert_eq!(format!("{:?}", parse(&saved)), format!("{:?}", parse(&clean)));
}

#[test]
fn relative_paths_start_at_the_config_file_and_bare_programs_are_left_to_path() {
    for (written, program) in
        [("./lint", "/etc/threadle/lint"), ("/bin/x", "/bin/x"), ("git", "git")]
    {
        let config = parse(&format!("notify.command = ['{written}', './argument']"));
        assert_eq!(config.notify.command.unwrap(), [program, "./argument"]);
    }
    let roots = parse("server.roots = ['work', '~/code']").server.roots;
    assert_eq!(
        roots,
        [PathBuf::from("/etc/threadle/work"), dirs::home_dir().unwrap().join("code")]
    );
}

#[test]
fn a_named_file_must_exist() {
    let folder = tempfile::tempdir().unwrap();
    let (file, data) = (folder.path().join("threadle.toml"), Some(Path::new("data")));
    let error = Config::load(Some(&file), data).unwrap_err();
    assert!(error.to_string().contains("threadle.toml"), "{error}");

    std::fs::write(&file, "limits.steps = 3").unwrap();
    let config = Config::load(Some(&file), data).unwrap();
    assert_eq!(config.limits.steps, 3);
    assert_eq!(config.data, std::env::current_dir().unwrap().join("data"));
}

#[test]
fn a_services_replicas_are_a_list_or_are_joined_by_commas() {
    for urls in ["['http://a:1', 'http://b:1']", "'http://a:1, http://b:1'"] {
        assert_eq!(
            parse(&format!("services.step = {urls}")).services.step,
            "http://a:1,http://b:1"
        );
    }
}

#[test]
fn every_configured_program_and_private_key_is_guarded() {
    let config = parse(
        "agents.a = { kind = 'command', command = ['./role'] }
         agents.b = { kind = 'acp', command = ['node', 'coder.js'] }
         mcp.c.command = ['./server']
         notify.command = ['./tell']
         server.tls = { cert = 'server.pem', key = 'server.key' }
         services = { cert = 'client.pem', key = 'client.key' }",
    );
    let path = |name| Path::new("/etc/threadle").join(name);
    for program in ["role", "coder.js", "server", "tell"] {
        assert!(config.program_paths().contains(&path(program)), "{program}");
    }
    for key in ["server.key", "client.key"] {
        assert!(config.private_paths().contains(&path(key)), "{key}");
    }
}
