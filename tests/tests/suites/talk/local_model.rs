//! Chat, a tool call and btw on a real model, which is too small to be asked for more.

use super::rig::*;

#[tokio::test]
async fn a_real_model_chats_calls_a_tool_and_answers_a_btw() {
    let Some(url) = threadle_tests::local_model() else { return };
    let settings = "temperature = 0\nmax_tokens = 40\n[session]\nquestion_timeout = '10ms'\n[limits]\nmodel_calls = 2";
    let home = Home::new(&config(&url, settings).replacen(
        "max_tokens = 40",
        "max_tokens = 60\nparams = { tool_choice = 'required' }",
        1,
    ));
    let server = Server::start(&home, Layout::Together);
    let sessions = Sessions::at(server.endpoint());

    let id = sessions.create("claude").await;
    assert!(sessions.say(&id, "Say hello.").await.usage.unwrap().output_tokens > 0);
    let exchange =
        sessions.btw(&id, "What is the capital of France?", pb::BtwKind::Question).await.unwrap();
    assert!(exchange.usage.unwrap().output_tokens > 0 && exchange.note.is_empty());

    // This agent must call a tool each time, so its turn may run into the limit.
    let id = sessions.create("gpt").await;
    drop(sessions.send(message(&id, "", "Ask the user: Tea?")).await);
    let messages = sessions.messages(&id, false, 100).await;
    assert_eq!(messages[1].tool_calls[0].name, "ask_human", "{messages:?}");
    assert_eq!(messages[2].tool_call_id, messages[1].tool_calls[0].id);
    assert_eq!(messages[3].role(), pb::MessageRole::Assistant, "the model took the result");
}
