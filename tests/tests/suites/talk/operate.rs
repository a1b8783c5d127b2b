//! A chat that is granted the tools which drive Threadle.

use serde_json::Value;

use super::rig::*;

/// A chat's model calls the tool that it is sent as JSON, and repeats the result. A role's runs a
/// command, which needs approval.
fn rig(layout: Layout) -> Rig {
    Rig::laid_out(layout, "tools = ['operate', 'shell']\napprove = ['shell']", |seen| {
        let (speaker, last) = seen.messages().pop().unwrap();
        match (speaker.as_str(), serde_json::from_str::<(String, Value)>(&last)) {
            ("tool", _) if seen.all_text().contains("Thread Progress") => Answer::text(DONE),
            ("tool", _) => Answer::text(last),
            (_, Ok((tool, arguments))) => Answer::tool_call(&tool, arguments),
            _ => shell("touch approved"),
        }
    })
}

async fn call(rig: &Rig, tool: &str, arguments: Value) -> Value {
    let sessions = rig.sessions();
    let chat = sessions.create("gpt").await;
    let said = sessions.say(&chat, &json!([tool, arguments]).to_string()).await.answer;
    serde_json::from_str(&said).unwrap_or(said.into())
}

#[tokio::test]
async fn a_chat_starts_a_thread_and_sees_its_approval_but_cannot_give_it() {
    for layout in Layout::BOTH {
        let rig = rig(layout);
        let started = call(&rig, "start_workflow", json!({ "yaml": CHORE, "prompt": "Go." })).await;
        let wait = json!({ "id": started["id"], "timeout_seconds": 120 });
        let waiting = call(&rig, "wait", wait.clone()).await;
        let question = &waiting["questions"][0];
        assert_eq!(question["approval"], true, "{waiting}");

        let answer = json!({ "id": question["id"], "answer": "yes" });
        let refusal = call(&rig, "answer_question", answer).await;
        assert!(refusal.to_string().contains("no agent's tool can approve"), "{refusal}");
        let open = rig.sessions().questions(1).await;
        assert!(!rig.home.path("work/approved").exists());

        rig.sessions().answer(&open[0], "yes").await.unwrap();
        until("the command", || rig.home.path("work/approved").exists()).await;
        assert_eq!(call(&rig, "wait", wait).await["state"], "ended");
    }
}

#[tokio::test]
async fn a_chat_chooses_only_among_the_configured_agents() {
    let rig = rig(Layout::Together);
    let arguments = json!({ "yaml": CHORE, "prompt": "Go.", "agent": "gpt/costly" });
    let refusal = call(&rig, "start_workflow", arguments).await;
    assert!(refusal.to_string().contains("the config has no agent"), "{refusal}");
    assert_eq!(call(&rig, "list_threads", json!({})).await["threads"], json!([]));
}
