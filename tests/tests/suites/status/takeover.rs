//! Handoff cards, and the work that starts from them.

use super::*;
use crate::common::{home, state};

#[tokio::test]
async fn a_takeover_refreshes_pulls_and_starts_a_chat_from_the_card_once() {
    let rig = Rig::laid_out(Layout::Apart, "", obliging);
    let (id, client) =
        (stepped(&rig.home, "-p Go --project shop --agent claude", 2), rig.server.client());
    let request = pb::TakeOverRequest {
        request_id: "one".into(),
        id: id.clone(),
        prompt: "Be quick.".into(),
        ..Default::default()
    };
    let first = client.take_over(request.clone()).await.unwrap();
    assert_eq!(client.take_over(request).await.unwrap(), first);
    assert_eq!([Asked::Refresh, Asked::Deep].map(|kind| requests(&rig, kind).len()), [1, 1]);
    assert_eq!(first.usage.unwrap().input_tokens, 20);

    let card = first.card.unwrap();
    assert_holds(
        &card.text,
        &["Take over: Ship the till", "## Progress\n- Deep report", "Be quick."],
        &[],
    );
    rig.sessions().say(&card.session_id, "Go on").await;
    assert_holds(
        &rig.model.requests().pop().unwrap().all_text(),
        &[card.text.trim(), "Go on"],
        &[],
    );
    let heir = client.status(&card.session_id).await.unwrap();
    assert_eq!(
        [heir.project, heir.display_name, heir.goal],
        ["shop", "claude in work", "Take over: Ship the till"]
    );
    assert_eq!(client.status(&id).await.unwrap().events.pop().unwrap().kind, "handoff_ready");
}

#[tokio::test]
async fn an_imported_session_is_taken_over_by_a_thread_and_a_refusal_costs_nothing() {
    let rig = Rig::start("", obliging);
    let id = import(&rig.server.client(), 0, "Half done").await;
    assert_eq!(
        rig.home.error(&format!("takeover {id} --workflow none"))["reason"],
        "WORKFLOW_NOT_FOUND"
    );
    assert_eq!(rig.model.requests().len(), 0);

    let thread = rig.home.field(&format!("takeover {id} --workflow chore"), "/threadId");
    assert_eq!(state(&rig.home.json(&format!("thread resume {thread}"))), "ended");
    let prompt = requests(&rig, Asked::Agent).remove(0).all_text();
    assert_holds(&prompt, &["codex in till on laptop", "Refresh report"], &["/home/ann"]);
}

#[test]
fn with_no_model_the_card_holds_what_the_record_says() {
    let home = home("");
    let id = stepped(&home, "-p 'Mend the till' --agent rehearsal", 1);
    let shown = home.run(&format!("takeover {id}")).exits(0);
    assert_holds(&shown.stdout, &["Take over: Mend the till", "Step 1: ping replied done"], &[]);
    assert_holds(&shown.stderr, &["made without a refresh", "threadle chat --session"], &[]);
}
