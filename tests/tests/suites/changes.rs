//! Every change records who made it, once.

use serde_json::json;
use threadle_client::{Client, Endpoint, Reply, Worker, pb};
use threadle_scripted_model::{Answer, ScriptedModel};
use threadle_tests::{Home, Layout, Part, Server, eventually, wait_until};

use crate::common::{
    CHORE, WORKER, home, outcome, run_request, serve, step_ids, suspends, text, wait_until_parked,
};

/// Each as `TOKEN METHOD`, oldest first.
fn changes(home: &Home, arguments: &str) -> Vec<String> {
    let listed = home.json(&format!("changes {arguments}"));
    let line = |change: &serde_json::Value| {
        let tool = if change["byTool"] == true { " tool" } else { "" };
        format!("{}{tool} {}", text(&change["token"]), text(&change["method"]))
    };
    listed["changes"].as_array().unwrap().iter().rev().map(line).collect()
}

fn holder(server: &Server, name: &str) -> Home {
    let bearer =
        server.remote().field(&format!("token create {name} --scope read,operate"), "/bearer");
    server.remote().with("THREADLE_TOKEN", &bearer)
}

#[test]
fn each_call_that_changes_a_thread_is_recorded_under_its_token_and_outlives_the_thread() {
    for layout in Layout::BOTH {
        let home = home("default_agent = 'rehearsal'");
        let server = Server::start(&home, layout);
        let (ada, bob) = (holder(&server, "ada"), holder(&server, "bob"));
        let id = ada.field("run review -p x", "/id");
        let step = step_ids(&bob, &id).remove(0);
        bob.json(&format!("thread poke {id} -p again"));
        ada.json(&format!("step ask {step} -p why"));
        bob.json(&format!("btw {id} hello --note"));
        let fork = bob.field(&format!("step fork {step}"), "/id");
        ada.json(&format!("thread cancel {fork}"));
        bob.error(&format!("thread exec {fork}"));
        ada.json(&format!("thread delete {id}"));

        let wanted =
            ["ada RunThread", "bob PokeThread", "ada AskStep", "bob BtwThread", "ada DeleteThread"];
        assert_eq!(changes(&bob, &id), wanted, "{layout:?}");
        assert_eq!(changes(&bob, &fork[..10].to_lowercase()), ["bob ForkStep", "ada CancelThread"]);
        assert_eq!(changes(&bob, "--by bob --limit 2"), ["bob BtwThread", "bob ForkStep"]);
        assert_eq!(changes(&bob, "ada"), ["user CreateToken"]);
        assert_eq!(changes(&bob, "").len(), 9);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn chats_tools_bulk_resumes_and_the_bus_are_recorded_too() {
    let model = ScriptedModel::start(|seen| match seen.number {
        0 => Answer::tool_call(
            "plans",
            json!({ "action": "solve", "input": "Tidy up.", "wait_seconds": 0 }),
        ),
        _ => Answer::text("Begun."),
    });
    let home = home(&format!(
        "default_agent = 'rehearsal'\n[providers.test]\napi = 'openai'\nbase_url = '{}'\n\
         [agents.helper]\nkind = 'llm'\nmodel = 'test/m'\ntools = ['plans']",
        model.url()
    ));
    let mut server = Server::start(&home, Layout::Apart);
    server.launch(Part::Bus);
    let ada = holder(&server, "ada");

    let chat = ada.field("chat --agent helper -p go", "/sessionId");
    ada.json(&format!("session close {chat}"));
    assert_eq!(changes(&ada, &chat), ["ada CreateSession", "ada SendMessage", "ada CloseSession"]);
    assert_eq!(changes(&ada, &ada.field("plan list", "/plans/0/id")), ["ada tool StartPlan"]);

    let threads =
        [(); 2].map(|()| suspends(&home.with("USER", "eve"), "run review -p x --max-steps 1").0);
    ada.json("thread resume --all");
    for thread in threads {
        assert_eq!(changes(&ada, &thread), ["local:eve RunThread", "ada ResumeThreads"]);
    }

    server.client().mailbox("nobody").purge(&["1-1".into()]).await.unwrap();
    let purges = || changes(&ada, "").iter().filter(|it| *it == "user PurgeDeadLetters").count();
    wait_until("the purge's record", || purges() == 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_adds_no_record_and_a_caller_cannot_name_another_token() {
    let home = home("");
    let server = Server::start(&home, Layout::Together);
    let request =
        pb::RunThreadRequest { request_id: "once".into(), ..run_request(CHORE, "x", "rehearsal") };
    let mut first = tonic::Request::new(request.clone());
    first.metadata_mut().insert("threadle-for-token", "somebody".parse().unwrap());
    server.client().thread_service().run_thread(first).await.unwrap();
    outcome(server.client().run(request)).await;
    assert_eq!(changes(&home, ""), ["user RunThread"]);
}

#[test]
fn old_records_are_deleted() {
    let home = home("[server]\nkeep_changes = '1h'");
    let keeper = Server::start(&home, Layout::Together);
    holder(&keeper, "ada");
    assert_eq!(changes(&home, "").len(), 1);
    home.write("config.toml", "[server]\nkeep_changes = '100ms'");
    let _forgetful = Server::start(&home, Layout::Together);
    wait_until("the record to go", || changes(&home, "").is_empty());
    assert_eq!(home.field("token list", "/tokens/0/name"), "ada");
}

#[test]
fn commands_without_a_server_and_retention_are_named_in_place_of_a_token() {
    for layout in Layout::BOTH {
        let home =
            home("default_agent = 'rehearsal'\n[store]\nretention = '1s'").with("USER", "eve");
        home.write("work/plan.yaml", "name: one\ntasks: { only: { prompt: Go. } }");
        let [thread, plan] =
            ["run chore -p x", "plan run plan.yaml"].map(|it| home.field(it, "/id"));
        let task = home.field(&format!("plan show {plan}"), "/tasks/0/threadId");
        let chat = home.field("chat -p x", "/sessionId");
        home.json(&format!("session close {chat}"));
        home.json("store gc");
        assert_eq!(changes(&home, "--limit 1"), ["local:eve CollectStore"]);
        home.json("bus send --from a --to b 1");
        assert_eq!(home.field("bus receive --as b -n 1", "/sentBy"), "local:eve");

        let _server = Server::start(&home, layout);
        wait_until("the deletions", || {
            changes(&home, "--by server:retention").len() >= 4 && changes(&home, &chat).len() == 4
        });
        assert_eq!(
            changes(&home, &thread),
            ["local:eve RunThread", "server:retention DeleteThread"]
        );
        assert_eq!(
            changes(&home, &plan)[..2],
            ["local:eve StartPlan", "server:retention DeletePlan"]
        );
        assert_eq!(changes(&home, &task).pop().unwrap(), "server:retention DeletePlan");
        assert_eq!(changes(&home, &chat)[3], "server:retention DeleteSession");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_leads_to_the_token_of_the_worker_that_served_it() {
    let home = home(WORKER);
    let mut server = Server::start(&home, Layout::Together);
    let mut steps = Vec::new();
    for name in ["first", "second"] {
        let token = Some(home.field(&format!("token create {name} --scope worker"), "/bearer"));
        let client = Client::connect(Endpoint { token, ..server.endpoint() }).unwrap();
        let id = server.remote().field("run chore -p x --agent remote --background", "/id");
        wait_until_parked(&home, &id, "worker remote");
        let serving =
            serve(Worker::new("remote", |_| async { Ok(Reply::status("done")) }), &client);
        steps.push(home.field(&format!("thread join {id}"), "/head"));
        if name == "first" {
            drop(serving);
            eventually("it to leave", async || (changes(&home, "remote").len() == 2).then_some(()))
                .await;
        } else {
            server.kill(Part::Serve);
        }
    }
    assert_eq!(changes(&home, &steps[0]), ["first ConnectWorker", "first DisconnectWorker"]);
    assert_eq!(changes(&home, &steps[1][..12]), ["second ConnectWorker"]);

    // The next worker's arrival closes the record that the crash left open.
    server.launch(Part::Serve);
    let _serving =
        serve(Worker::new("remote", |_| async { Ok(Reply::status("done")) }), &server.client());
    let closed = ["second ConnectWorker", "second DisconnectWorker"];
    eventually("the record", async || (changes(&home, &steps[1]) == closed).then_some(())).await;
}

#[test]
fn checking_a_backup_is_no_change_and_restoring_it_is_one() {
    let (source, home) = (home(""), home(""));
    let file = source.path("backup").display().to_string();
    source.json(&format!("store backup {file}"));
    let restores = || home.run("changes").exits(0).stdout.matches("RestoreStore").count();
    home.json(&format!("store restore --check {file}"));
    assert_eq!(restores(), 0);
    home.json(&format!("store restore {file}"));
    assert_eq!(restores(), 1);
}
