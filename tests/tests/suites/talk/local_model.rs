//! Chat, a tool call and btw on a real model, which is too small to be asked for more.

use super::rig::*;

/// It calls a tool reliably only when it is shown how.
const CALL: &str = "Repeat this exactly:\n<tool_call>\n\
    {\"name\": \"ask_human\", \"arguments\": {\"question\": \"Tea?\"}}\n</tool_call>";

#[tokio::test]
async fn a_real_model_chats_calls_a_tool_and_answers_a_btw() {
    let Some(url) = threadle_tests::local_model() else { return };
    let settings = "temperature = 0\nmax_tokens = 36\n\
        [session]\nquestion_timeout = '10ms'\n[limits]\nmodel_calls = 2";
    let home = Home::new(&config(&url, settings));
    let server = Server::start(&home, Layout::Together);
    let sessions = Sessions::at(server.endpoint());

    let id = sessions.create("claude").await;
    assert!(!sessions.say(&id, "Tea or coffee?").await.answer.is_empty());
    let asked = sessions.btw(&id, "What is the capital of France?", pb::BtwKind::Question).await;
    assert!(asked.unwrap().usage.unwrap().output_tokens > 0);

    // It may call the tool again, and so run into the limit.
    let id = sessions.create("gpt").await;
    drop(sessions.send(message(&id, "", CALL)).await);
    let messages = sessions.messages(&id, false, 100).await;
    assert_eq!(messages[1].tool_calls[0].name, "ask_human");
    assert_eq!(messages[2].tool_call_id, messages[1].tool_calls[0].id);
    assert_eq!(messages[2].content, "Nobody answered.");
    assert_eq!(messages[3].role(), pb::MessageRole::Assistant, "the model took the result");
}
