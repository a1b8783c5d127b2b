//! A real Prometheus scrapes the four services, and answers the dashboard's and the alerts' queries.

use serde_json::Value;
use threadle_client::pb;
use threadle_tests::{
    Home, Layout, Part, Port, Process, Server, in_time, program, repository, wait_for, wait_until,
};

use crate::common::{CHORE, home, message_to, outcome, reading_model, run_request, text};

const MONITORING: &str = "deploy/helm/threadle/monitoring";
const PARTS: [Part; 4] = [Part::Thread, Part::Gateway, Part::Step, Part::Bus];

fn metrics_address(process: &Process) -> String {
    let address = || {
        Some(process.stdout().split_once("its metrics are on ")?.1.split_once('\n')?.0.to_owned())
    };
    wait_for("the address of the metrics", address)
}

fn curl(home: &Home, arguments: &[&str]) -> String {
    Process::spawn(home.program("curl").arg("-s").args(arguments)).finish().stdout
}

#[tokio::test(flavor = "multi_thread")]
async fn prometheus_sees_what_happened_and_every_panel_has_data() {
    let (Some(prometheus), Some(_)) = (program("prometheus"), program("curl")) else { return };
    let (_model, agents) = reading_model();
    let home =
        home(&format!("{agents}[agents.'team-*']\nkind = 'worker'\n[bus]\nretry.attempts = 0"));
    home.write("work/note", "A note.");
    let mut server = Server::start(&home.with("THREADLE_METRICS", "127.0.0.1:0"), Layout::Apart);
    server.launch(Part::Bus);
    let targets = PARTS.map(|part| metrics_address(server.process(part)));
    let (monitoring, port) = (repository().join(MONITORING), Port::reserve());
    home.write(
        "work/prometheus.yml",
        format!(
            "global: {{ scrape_interval: 1s, evaluation_interval: 1s }}\nrule_files: [{:?}]\n\
             scrape_configs: [{{ job_name: threadle, static_configs: [{{ targets: {targets:?} }}] }}]",
            monitoring.join("alerts.yaml")
        ),
    );
    let listen = format!("--web.listen-address={}", port.address);
    let files = ["--config.file=prometheus.yml", "--storage.tsdb.path=series", &listen];
    let _prometheus = Process::spawn(home.program(prometheus).args(files));

    let client = server.client();
    outcome(client.run(run_request(CHORE, "x", "model"))).await;
    client.thread("0000").await.unwrap_err();
    for agent in ["team-a", "team-b"] {
        let options = Some(pb::RunOptions { detach: true, ..Default::default() });
        outcome(client.run(pb::RunThreadRequest { options, ..run_request(CHORE, "x", agent) }))
            .await;
    }
    for recipient in ["picky", "absent", "absent"] {
        client.mailbox("a").send(message_to(recipient)).await.unwrap();
    }
    let mut picky = client.mailbox("picky").subscribe(&[], 1).await.unwrap();
    let delivery = in_time("the message", picky.next()).await.unwrap();
    picky.refuse(delivery.delivery_id, String::new());
    picky.leave().await.unwrap();

    let ask = |query: &str| {
        let url = format!("http://{}/api/v1/query", port.address);
        let answer = curl(&home, &[&url, "--data-urlencode", &format!("query={query}")]);
        let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
        assert_ne!(answer["errorType"], "bad_data", "{query}: {answer}");
        answer["data"]["result"][0]["value"][1].as_str().map(str::to_owned)
    };
    for (query, wanted) in [
        ("sum(up)", "4"),
        ("threadle_steps_total", "1"),
        ("threadle_thread_halts_total{state='ended'}", "1"),
        ("threadle_threads_active", "0"),
        ("threadle_calls_total{method='ThreadService/GetThread', code='NotFound'}", "1"),
        ("threadle_calls_total{method='ThreadService/RunThread', code='Ok'}", "3"),
        ("threadle_turns_total{agent='model', outcome='replied'}", "1"),
        ("threadle_tokens_total{agent='model', kind='input'}", "40"),
        ("threadle_tokens_total{agent='model', kind='cached'}", "20"),
        ("threadle_model_request_seconds_count{provider='test', outcome='ok'}", "2"),
        ("threadle_tool_calls_total{outcome='ok'}", "1"),
        ("threadle_queue_depth{queue='worker', agent='team-*'}", "2"),
        ("threadle_bus_sent_total", "3"),
        ("threadle_bus_depth", "2"),
        ("threadle_bus_dead_letters", "1"),
        (
            "count(ALERTS{alertname=~'ThreadleDeadLetters|ThreadleQueueStuck', queue=~'|worker'})",
            "2",
        ),
    ] {
        wait_until(&format!("{query} to be {wanted}"), || ask(query).as_deref() == Some(wanted));
    }

    let read = |name| std::fs::read_to_string(monitoring.join(name)).unwrap();
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    for target in panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query =
            text(&target["expr"]).replace("$namespace", ".*").replace("$__rate_interval", "5m");
        wait_for(&format!("data for {query}"), || ask(&query));
    }
    let alerts = read("alerts.yaml");
    let words = alerts.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    for metric in words.filter(|word| word.starts_with("threadle_")) {
        wait_for(&format!("the metric {metric}"), || ask(metric));
    }
}

#[test]
fn each_alert_fires_when_it_should_and_only_then() {
    let Some(promtool) = program("promtool") else { return };
    let cases = repository().join("deploy/tests/alerts.yaml");
    Process::spawn(home("").program(promtool).args(["test", "rules"]).arg(cases)).finish().exits(0);
}

#[test]
fn a_service_whose_store_is_away_is_alive_but_not_ready() {
    let Some(_) = program("curl") else { return };
    let silent = Port::reserve();
    let home = home(&format!("[bus]\nurl = 'redis://{}'", silent.address));
    let mut server = Server::start(&home.with("THREADLE_METRICS", "127.0.0.1:0"), Layout::Apart);
    server.launch(Part::Bus);
    let get = |part, path| {
        curl(
            &home,
            &[
                "-w",
                "%{http_code}",
                &format!("http://{}/{path}", metrics_address(server.process(part))),
            ],
        )
    };
    wait_until("the step service to be ready", || get(Part::Step, "readyz") == "ready\n200");
    assert_eq!(
        [get(Part::Bus, "livez"), get(Part::Bus, "readyz")],
        ["alive\n200", "not ready\n503"]
    );
    let scraped = get(Part::Bus, "metrics");
    assert!(scraped.contains("threadle_unreadable_stores 1") && !scraped.contains("bus_depth"));
}
