//! What the record says, with no model.

use super::*;
use crate::common::{home, suspends};

fn kinds(status: &Value) -> Vec<&str> {
    status["events"].as_array().unwrap().iter().map(|event| text(&event["kind"])).collect()
}

#[test]
fn a_steps_result_is_in_its_status_as_soon_as_the_step_is_acknowledged() {
    let home = home("");
    home.write("work/shop/.git/HEAD", "");
    home.write("work/shop/web/index.html", "");
    let id = home
        .field("thread start review -p 'Mend the till' --agent rehearsal --cwd shop/web", "/id");
    assert_eq!(home.field(&format!("status {id}"), "/phase"), "not started");
    home.json(&format!("thread exec {id}"));

    let status = home.json(&format!("status {}", id[..8].to_lowercase()));
    let fields = ["project", "folder", "displayName", "goal", "phase", "nextStep", "updatedFrom"];
    assert_eq!(
        fields.map(|name| text(&status[name])),
        [
            "shop",
            "web",
            "review in web",
            "Mend the till",
            "writer",
            "reviewer takes the next step",
            "STATUS_SOURCE_RECORD"
        ]
    );
    assert!(text(&status["progress"]).starts_with("Step 1: writer replied drafted; title: "));
    assert_ne!(status["device"], "");
    assert_eq!(kinds(&status), ["phase_changed", "progress_updated", "next_step_changed"]);
    assert_holds(
        &home.run(&format!("status {id}")).exits(0).stdout,
        &["updated", "from the record", "Phase: writer"],
        &[],
    );
    assert_eq!(home.error(&format!("status {id} --refresh"))["reason"], "NO_ANSWERER");
    assert_eq!(home.error("status ZZZZZZZZ")["reason"], "STATUS_NOT_FOUND");
}

#[test]
fn a_suspension_is_a_blocker_until_the_thread_goes_on() {
    let home = home("default_agent = 'rehearsal'");
    let (id, reason) = suspends(&home, "run endless -p Go --max-steps 30");
    let status = home.json(&format!("status {id}"));
    assert_eq!(status["blockers"], json!([format!("Suspended: {reason}")]));
    assert_eq!(kinds(&status).len(), 20);
    let repeats =
        status["events"].as_array().unwrap().iter().map(|it| it["count"].as_u64().unwrap());
    assert_eq!(repeats.max(), Some(15), "every turn of one role is one event");

    home.json(&format!("thread resume {id} --until pong"));
    let status = home.json(&format!("status {id}"));
    assert_eq!(status["blockers"], json!([]));
    assert!(kinds(&status).contains(&"blocker_resolved"));
}

#[test]
fn files_and_commands_come_from_tool_calls_without_keys_diffs_or_absolute_paths() {
    let rig = Rig::start("tools = ['write', 'shell']", |seen| match results(seen).len() {
        0 => shell("pwd; API_TOKEN=made-up true /etc/made/up.conf")
            .and_tool_call("write", json!({ "path": "src/till.rs", "content": "" })),
        _ => {
            let here = results(seen).into_iter().find(|it| it.starts_with('/')).unwrap();
            let diff = "--- a/till.rs\n+++ b/till.rs\n@@ -1 +1 @@\n-before\n+afterwards";
            Answer::text(format!(
                "{DONE} Wrote {}/src/till.rs with sk-made-up-for-a-test\n{diff}",
                here.trim()
            ))
        }
    });
    let thread = rig.home.field("run chore -p Go", "/id");
    let chat = rig.home.field("chat -p Go", "/sessionId");
    for id in [thread, chat] {
        let status = rig.home.json(&format!("status {id}"));
        assert_eq!(status["keyFiles"], json!(["src/till.rs"]));
        assert_eq!(status["keyCommands"], json!(["pwd; API_TOKEN=[hidden] true …/up.conf"]));
        let root = rig.home.path("").display().to_string();
        assert_holds(
            &status.to_string(),
            &["Wrote src/till.rs with [hidden]"],
            &[&root, "made-up", "afterwards"],
        );
    }
    assert_eq!(rig.model.requests().len(), 4, "only the work itself called the model");
}

#[tokio::test]
async fn an_open_question_or_a_failed_turn_blocks_a_chat() {
    let rig =
        Rig::start("\n[session]\nquestion_timeout = '10m'", |seen| match results(seen).len() {
            0 => Answer::tool_call("ask_human", json!({ "question": "Which till?" })),
            _ => Answer::error(400, "no such model"),
        });
    let (sessions, client) = (rig.sessions(), rig.server.client());
    let id = sessions.create("gpt").await;
    let reply = sessions.send(message(&id, "", "Mend it"));
    let question = sessions.questions(1).await.remove(0);
    let listed = client.status_page(Default::default()).await.unwrap();
    assert_eq!(
        (listed.blocked_count, &listed.statuses[0].blockers[..]),
        (1, &["Asks: Which till?".to_owned()][..])
    );
    assert_eq!(listed.statuses[0].next_step, format!("Answer question {:.10}", question.id));

    sessions.answer(&question, "Ours").await.unwrap();
    reply.await.unwrap_err();
    let status = client.status(&id).await.unwrap();
    assert_eq!(status.state(), pb::WorkState::Blocked);
    assert_holds(&status.blockers.join("\n"), &["Failed: ", "no such model"], &["Which till?"]);
}

#[tokio::test]
async fn the_list_has_the_blocked_first_then_projects_and_pages_to_its_end() {
    let home = home("default_agent = 'rehearsal'");
    let server = Server::start(&home, Layout::Apart);
    let (remote, client) = (server.remote(), server.client());
    remote.json("run chore -p 'old end' --project b");
    remote.json("thread start chore -p 'b older' --project b");
    suspends(&remote, "run endless -p 'z blocked' --project z --max-steps 1");
    remote.json("chat -p 'a chat' --project a");
    remote.json("thread start chore -p 'b newer' --project B");
    suspends(&remote, "run endless -p 'b blocked' --project b --max-steps 1");
    remote.json("run chore -p 'new end' --project a");

    let goals = |options: &str| {
        let listed = remote.json(&format!("status {options}"));
        listed["statuses"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| text(&it["goal"]).to_owned())
            .collect::<Vec<_>>()
    };
    let all = ["b blocked", "z blocked", "a chat", "b newer", "b older", "new end", "old end"];
    assert_eq!(goals(""), all[..5]);
    assert_eq!(goals("--blocked"), all[..2]);
    assert_eq!(goals("--project b --all"), ["b blocked", "b newer", "b older", "old end"]);
    assert_eq!(goals("--search 'OLD chore' --all"), ["b older", "old end"]);
    for page_size in [1, 2, 5, 7] {
        let request = pb::ListStatusesRequest { all: true, page_size, ..Default::default() };
        let paged: Vec<_> =
            client.statuses(request).map_ok(|it| it.goal).try_collect().await.unwrap();
        assert_eq!(paged, all);
    }
    let table = remote.run("status --limit 3").exits(0);
    assert_eq!(table.stdout.lines().count(), 4);
    assert_holds(&table.stderr, &["5 are active and 2 blocked"], &[]);
}

/// Like a thread that is older than status documents, a plan's task has none recorded.
#[test]
fn work_with_no_recorded_project_has_that_of_its_directory() {
    let home = home("default_agent = 'rehearsal'");
    home.write("work/plan.yaml", "name: one\ntasks:\n  only: { prompt: Go }\n");
    let id = home.field("plan run plan.yaml", "/tasks/0/threadId");
    assert_eq!(home.field("status --all --project work", "/statuses/0/id"), id);
}
