use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn every_fault_names_its_file_line_and_cause() {
    // The fault is on the last line of each.
    for (text, cause) in [
        ("default_agnet = 'x'", "nearest known key is `default_agent`"),
        ("[limits]\nSteps = 1", "`limits.Steps`; the nearest known key is `steps`"),
        ("[agents.a]\nkind = 'command'\ncomand = ['x']", "nearest known key is `command`"),
        ("[agents.a]\nknid = 'worker'", "nearest known key is `kind`"),
        ("[agents.a]\nkind = 'worker'\nmodel = 'openai/m'", "unknown key `agents.a.model`"),
        ("[agents.a]\nkind = 'worker'\ntools = []", "unknown key `agents.a.tools`"),
        ("[agents.a]\nkind = 'llm'\nmodel = 'ollama/m'\ntools = ['sh']", "one of \"read\""),
        ("[agents.a]\nkind = 'llm'\nmodel = 'ollama/m'\napprove = ['shell']", "grants nothing"),
        ("[agents.a]\nkind = 'worker'\nrate = '0/s'", "such as \"60/m\""),
        ("[agents.a]\nkind = 'worker'\nconcurrency = 0", "from 1 to"),
        ("services.step = 'http://a,'", "starts with http://"),
        ("[mcp.shell]", "the name of another grant"),
        ("[mcp.a__b]", "single underscores"),
        ("[mcp.a]", "either `command` or `url`"),
        ("[mcp.a]\ncommand = ['x']\ntoken_env = 'T'", "unknown key `mcp.a.token_env`"),
        ("[agents.a]\nkind = 'worker'\nretry = { attempt = 1 }", "key is `attempts`"),
        (
            "[agents.a]\nkind = 'robot'",
            "one of \"llm\", \"acp\", \"command\", \"worker\", \"rehearsal\"",
        ),
        ("[agents.a]", "`agents.a` needs the key `kind`"),
        ("[agents.a]\nkind = 'llm'\nmodel = 'nobody/m'", "one of anthropic, ollama, openai"),
        ("[agents.a]\nkind = 'llm'\nmodel = 'ollama/m'\nparams.stream = true", "sets itself"),
        ("[agents.a]\nkind = 'llm'\nmodel = 'ollama/m'\ntemperature = nan", "from 0 to 2"),
        ("[agents.a]\nkind = 'command'\ncommand = []", "a program and its arguments"),
        ("[agents.a]\nkind = 'command'\ncommand = 'ls -l'", "a program and its arguments"),
        ("[agents.a]\nkind = 'command'\ncommand = ['ls',\n 1]", "`agents.a.command[1]`"),
        ("[agents.a]\nkind = 'worker'\nask_with = 'b'", "no agent named \"b\""),
        ("agents.'a*' = { kind = 'rehearsal' }", "only `kind = \"worker\"`"),
        ("default_agent = 'rehersal'", "did you mean `rehearsal`?"),
        ("[workflows.w.agents]\nrole = 'b'", "`workflows.w.agents.role` cannot be used"),
        ("providers.p.api = 'openai'", "needs the key `base_url`"),
        ("providers.openai.base_url = 'localhost:8080'", "starts with http://"),
        ("[limits]\ntext_bytes = '257MiB'", "256.0 MiB"),
        ("[limits]\nsteps = -1", "a whole number from 1"),
        ("[limits]\nturn_time = 'soon'", "a duration"),
        ("[limits]\nturn_time = 0", "longer than zero"),
        ("[limits]\nturn_time = 9223372036854775807", "at most ten years"),
        ("[server]\nlisten = 'localhost'", "an IP address and a port"),
        ("[server]\ntls = { cert = 'c' }", "needs the key `key`"),
        ("[store]\nurl = 'mysql://db'", "starts with postgres://"),
        ("[store]\nurl = 'postgres://db'\nurl_env = 'DB'", "together with `store.url`"),
        ("[store]\nca = 'ca.pem'", "needs `store.url`"),
        ("[store]\nretention = 0", "longer than zero"),
        ("[bus]\nurl = 'localhost:6379'", "starts with redis://"),
        ("[bus]\nbest_effort = true", "needs `bus.url`"),
        ("[bus]\nurl = 'REDIS://host'\nca = 'ca.pem'", "must start with rediss://"),
        ("[bus]\ndedup_window = '1us'", "at least a millisecond"),
        ("[tokens.t]\ntoken_env = 'T'\nscopes = ['root']", "one of \"read\""),
        ("[tokens.t]\ntoken_env = 'T'\nscopes = []", "at least one scope"),
        ("notify.retry = { initial = 9, max = 1 }", "longer than its `max`"),
        ("[limits]\nsteps =\u{a0}1", "a no-break space"),
        ("[limits]\nsteps = 1\nsteps = 2", "not valid TOML"),
    ] {
        let text = format!("\u{feff}# é\n\n{text}").replace('\n', "\r\n");
        let error = try_parse(&text).expect_err(&text).to_string();
        let place = format!("/etc/threadle/config.toml:{}: ", text.lines().count());
        assert!(error.starts_with(&place) && error.contains(cause), "{text}\n{error}");
    }
}

#[test]
fn a_pasted_key_is_refused_and_not_repeated() {
    for line in [
        "api_key = 'sk-secret'",
        "api_key_env = 'sk-secret'",
        "api_key_env = sk-secret",
        "base_url = 'https://me:sk-secret@host'",
        "stream = 'sk-secret'",
    ] {
        let error = try_parse(&format!("[providers.openai]\n{line}")).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("secret"), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_wrong_value_anywhere_is_accepted_or_blamed_on_its_own_line(
        pick: prop::sample::Index,
        value in prop::sample::select(vec![
            "''", "'é/'", "-1", "0", "1e99", "true", "[]", "['']", "[[]]", "1979-05-27", "'9999999y'",
        ]),
    ) {
        let mut lines: Vec<_> = manual().lines().map(String::from).collect();
        let settings: Vec<_> = (0..lines.len()).filter(|n| lines[*n].contains(" = ")).collect();
        let index = *pick.get(&settings);
        lines[index] = format!("{} = {value}", lines[index].split(" = ").next().unwrap());
        if let Err(error) = try_parse(&lines.join("\n")) {
            prop_assert!(matches!(error, ConfigError::Invalid { line, .. } if line == index + 1), "{error}");
        }
    }
}
