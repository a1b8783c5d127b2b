//! Tasks that talk over the bus, and tasks that are bid for.

use serde_json::{Value, json};
use threadle_client::{Client, Reply, Turn, TurnError, Worker, pb};
use threadle_scripted_model::{Answer, ScriptedModel};
use threadle_tests::{Layout, PATIENCE, Port, Server, in_time};

use super::{home, model_config, reply, role, text};

const WORKERS: &str = "[agents.'w-*']\nkind = 'worker'\n";

async fn run(server: &Server) -> Value {
    let remote = server.remote();
    tokio::task::spawn_blocking(move || remote.run("plan run plan.yaml --json").json())
        .await
        .unwrap()
}

fn to_plan(topic: &str, payload: Value) -> pb::BusMessage {
    let (topic, payload_json) = (topic.to_owned(), payload.to_string());
    pb::BusMessage { recipient: "plans".into(), topic, payload_json, ..Default::default() }
}

async fn ask(client: &Client, address: &str, task: &str) -> Value {
    let question = to_plan("task.ask", json!({ "task": task }));
    let answer = client.mailbox(address).request(question, PATIENCE).await.unwrap();
    serde_json::from_str(&answer.payload_json).unwrap()
}

#[tokio::test]
async fn two_tasks_that_ask_each_other_first_do_not_deadlock() {
    let plan = "name: p\ntasks:
  left: { prompt: L, agent: w-asker }
  right: { prompt: R, agent: w-asker }
  late: { prompt: L, agent: w-asker, needs: [left, right] }";
    let server = Server::start(&home(WORKERS, plan), Layout::Together);
    let client = server.client();
    let mut news = client.mailbox("watcher").subscribe(&["task.result".into()], 8).await.unwrap();
    let bus = client.clone();
    let worker = Worker::new("w-asker", move |turn: Turn| {
        let bus = bus.clone();
        async move {
            let address = format!("{}/{}", turn.context.clone().unwrap().thread_id, turn.role());
            let answer =
                ask(&bus, &address, if turn.role() == "left" { "right" } else { "left" }).await;
            let heard = answer["result"].as_str().unwrap_or("nothing");
            Ok(Reply::status("done").body(format!("{} heard {heard}", turn.role())))
        }
    });
    let plan = tokio::select! {
        plan = run(&server) => plan,
        ended = worker.concurrency(2).run(&client) => panic!("{ended:?}"),
    };
    let outcomes = ["late heard left heard nothing", "late heard left heard right heard nothing"];
    assert!(outcomes.contains(&text(&plan["result"])), "{plan}");

    let mut results = Vec::new();
    for _ in 0..3 {
        let message = in_time("a result", news.next()).await.unwrap().message.unwrap();
        results.push(serde_json::from_str::<Value>(&message.payload_json).unwrap());
    }
    let last = results.iter().find(|it| it["task"] == "late").unwrap();
    assert_eq!((&last["plan"], &last["result"]), (&plan["id"], &plan["result"]));
    assert_eq!(ask(&client, "stranger", "left").await["available"], false);
}

#[test]
fn a_plan_that_sends_no_messages_finishes_while_the_bus_is_down() {
    let nobody = Port::reserve();
    let config = format!("[bus]\nurl = 'redis://{}'", nobody.address);
    let home =
        home(&config, "name: p\ntasks:\n  a: { prompt: A }\n  b: { prompt: '{{ tasks.a }}B' }");
    assert_eq!(home.field("plan run plan.yaml", "/result"), "AB");
}

#[tokio::test]
async fn the_best_bid_wins_and_the_next_best_takes_over() {
    let model = ScriptedModel::start(|request| match role(request).as_str() {
        "bidder" => reply(json!({ "$status": "bid", "confidence": 0.6, "reason": "I can." })),
        _ => Answer::text("Done by the model."),
    });
    let plan = "name: p\ntasks:\n  job: { prompt: Translate., candidates: [w-shy, model, w-bold] }";
    let server = Server::start(&home(&(model_config(&model) + WORKERS), plan), Layout::Together);
    let client = server.client();
    let topics = ["task.announce".to_owned(), "task.award".to_owned()];
    let mut news = client.mailbox("watcher").subscribe(&topics, 8).await.unwrap();
    let shy = Worker::new("w-shy", |_: Turn| async {
        Ok(Reply::status("decline").field("reason", "Busy."))
    });
    let bold = Worker::new("w-bold", |turn: Turn| async move {
        match turn.role() {
            "bidder" => Ok(Reply::status("bid").field("confidence", 0.9).field("reason", "Easy.")),
            _ => Err(TurnError::permanent("it was not easy")),
        }
    });
    let plan = tokio::select! {
        plan = run(&server) => plan,
        ended = shy.run(&client) => panic!("{ended:?}"),
        ended = bold.run(&client) => panic!("{ended:?}"),
    };
    let task = &plan["tasks"][0];
    assert_eq!(
        (&plan["result"], &task["awards"]),
        (&json!("Done by the model."), &json!(["w-bold", "model"]))
    );
    let bids =
        task["bids"].as_array().unwrap().iter().map(|it| json!([it["confidence"], it["reason"]]));
    assert_eq!(Value::from_iter(bids), json!([[null, "Busy."], [0.6, "I can."], [0.9, "Easy."]]));
    for (topic, part) in
        [("task.announce", "Translate."), ("task.award", "w-bold"), ("task.award", "model")]
    {
        let message = in_time(topic, news.next()).await.unwrap().message.unwrap();
        assert!(message.topic == topic && message.payload_json.contains(part), "{message:?}");
    }
}

#[test]
fn no_bids_before_the_deadline_is_a_clear_failure() {
    let plan = "name: p\ntasks:\n  job: { prompt: J, candidates: [w-away], bid_timeout: 300ms }";
    let plan = home(WORKERS, plan).run("plan run plan.yaml --json").exits(1).json();
    let reason = text(&plan["reason"]);
    assert!(reason.starts_with("task job failed: no candidate bid for it (w-away: "), "{reason}");
}
