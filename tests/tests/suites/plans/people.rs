//! Plans that people have a hand in: approved revisions, and plans that a chat starts.

use serde_json::{Value, json};
use threadle_client::pb::session_service_client::SessionServiceClient;
use threadle_client::{Problem, Transport, pb};
use threadle_scripted_model::{Answer, ScriptedModel};
use threadle_tests::{Home, Layout, Server, Signal, wait_for};

use super::{diagnosis, failing_plan, home, latest, mender, model_config, reply, role, runs, text};

fn sessions(server: &Server) -> SessionServiceClient<Transport> {
    SessionServiceClient::new(server.endpoint().connect().unwrap())
}

async fn answer(server: &Server, id: &str, answer: &str) -> Result<pb::Question, Problem> {
    let (question_id, answer) = (id.to_owned(), answer.to_owned());
    let request = pb::AnswerQuestionRequest { question_id, answer, ..Default::default() };
    Ok(sessions(server).answer_question(request).await?.into_inner().question.unwrap())
}

/// The question of the reflection with this index, once it is asked.
fn question(home: &Home, plan: &str, index: usize) -> String {
    wait_for("a question", || {
        let plan = home.json(&format!("plan show {plan}"));
        plan["reflections"][index]["questionId"]
            .as_str()
            .filter(|id| !id.is_empty())
            .map(Into::into)
    })
}

#[tokio::test]
async fn a_human_refuses_one_revision_and_confirms_the_next_after_a_crash() {
    let model = mender("build", "echo");
    let home = home(&model_config(&model), &failing_plan("enabled: true, approve: true"));
    // The plan is a command's, and the answers come through a server on the same data.
    let server = Server::start(&home, Layout::Together);
    let run = home.spawn("plan run plan.yaml");
    let id = latest(&home);
    let first = question(&home, &id, 0);
    assert!(answer(&server, &first, "no").await.unwrap().text.contains("changed build: agent"));
    let second = question(&home, &id, 1);
    assert_eq!(runs(&home, "build"), 1);
    run.signal(Signal::KILL);
    run.finish();

    answer(&server, &second, "YES").await.unwrap();
    let plan = home.json(&format!("plan resume {id}"));
    assert_eq!(plan["reflections"][0]["reason"], "a human rejected the revision");
    assert_eq!((&plan["result"], runs(&home, "build")), (&json!("shipped built from sources"), 2));
}

#[tokio::test]
async fn cancelling_a_plan_withdraws_its_question() {
    let model = mender("build", "echo");
    let home = home(&model_config(&model), &failing_plan("enabled: true, approve: true"));
    let server = Server::start(&home, Layout::Together);
    let (remote, _run) = (server.remote(), server.remote().spawn("plan run plan.yaml"));
    let id = latest(&remote);
    let asked = question(&remote, &id, 0);
    remote.run(&format!("plan cancel {id}")).exits(0);
    assert_eq!(answer(&server, &asked, "yes").await.unwrap_err().reason, "QUESTION_CLOSED");
}

/// Calls the tool with whatever JSON it is sent, and then replies with the tool's result.
fn chatting() -> (ScriptedModel, String) {
    let model = ScriptedModel::start(|request| {
        let (speaker, last) = request.messages().pop().unwrap();
        match (role(request).as_str(), speaker.as_str(), serde_json::from_str(&last)) {
            ("reflector", ..) => diagnosis(),
            ("replanner", ..) => reply(json!({ "tasks": [{ "name": "build", "agent": "echo" }] })),
            (_, "tool", _) => Answer::text(last),
            (_, _, Ok(arguments)) => Answer::tool_call("plans", arguments),
            _ if request.all_text().contains("The mirror is down.") => Answer::text("The mirror."),
            _ => Answer::text("I do not know."),
        }
    });
    let lead = "[agents.lead]\nkind = 'llm'\nmodel = 'scripted/model'\ntools = ['plans']\n";
    let config = model_config(&model) + lead;
    (model, config)
}

async fn say(server: &Server, session: &str, content: String) -> String {
    let request =
        pb::SendMessageRequest { session_id: session.into(), content, ..Default::default() };
    sessions(server).send_message(request).await.unwrap().into_inner().reply.unwrap().answer
}

/// Has a new chat call the tool, and returns the chat and what the tool said.
async fn call(server: &Server, arguments: Value) -> (String, Value) {
    let request = pb::CreateSessionRequest { agent: "lead".into(), ..Default::default() };
    let session =
        sessions(server).create_session(request).await.unwrap().into_inner().session.unwrap().id;
    let said = say(server, &session, arguments.to_string()).await;
    (session, serde_json::from_str(&said).unwrap_or(said.into()))
}

#[tokio::test]
async fn a_chat_starts_a_failing_pipeline_sees_it_recover_and_goes_on_talking() {
    let (_model, config) = chatting();
    for layout in Layout::BOTH {
        let server = Server::start(&home(&config, ""), layout);
        let arguments = json!({ "action": "run", "plan": failing_plan("enabled: true") });
        let (session, report) = call(&server, arguments).await;
        assert_eq!(report["result"], "shipped built from sources", "{report}");
        assert_eq!(report["reflections"][0]["outcome"], "revised");
        assert_eq!(report["id"], latest(&server.remote()));
        assert_eq!(say(&server, &session, "What went wrong?".into()).await, "The mirror.");
    }
}

#[tokio::test]
async fn a_chat_runs_a_workflow_and_is_told_what_is_wrong_with_its_plan() {
    let (_model, config) = chatting();
    let server = Server::start(&home(&config, ""), Layout::Together);
    server.remote().run("workflow add chore").exits(0);
    let arguments = json!({ "action": "workflow", "workflow": "chore", "input": "Sweep." });
    let (_, ran) = call(&server, arguments).await;
    assert!(ran["state"] == "ended" && text(&ran["result"]).contains("Sweep."), "{ran}");
    assert_eq!(call(&server, json!({ "action": "show", "id": ran["id"] })).await.1, ran);
    let plan = "name: p\ntasks:\n  a: { prompt: A, agent: scripted/costly }";
    let (_, refusal) = call(&server, json!({ "action": "run", "plan": plan })).await;
    assert!(text(&refusal).contains("plan:3: a plan cannot choose the model"), "{refusal}");
}
