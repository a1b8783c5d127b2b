//! Workflows and requests that several suites use.

use threadle_client::pb;
use threadle_tests::Home;

/// A home with the workflows `chore` (a doer is done) and `review` (a writer drafts until a
/// reviewer approves).
pub fn home(config: &str) -> Home {
    let home = Home::new(config);
    home.write("work/.workflows/chore.yaml", CHORE);
    home.write("work/.workflows/review.yaml", REVIEW);
    home
}

pub const CHORE: &str = include_str!("../../../crates/cli/tests/cli/fixtures/chore.yaml");
pub const REVIEW: &str = include_str!("../../../crates/cli/tests/cli/fixtures/review.yaml");

pub fn new_thread(workflow: &str, prompt: &str, agent: &str) -> Option<pb::NewThread> {
    let file = pb::SourceFile { path: "workflow.yaml".into(), text: workflow.into() };
    let source = pb::WorkflowSource { files: vec![file] };
    Some(pb::NewThread {
        workflow: Some(pb::new_thread::Workflow::Source(source)),
        prompt: prompt.into(),
        agent: agent.into(),
        ..Default::default()
    })
}

pub fn run_request(workflow: &str, prompt: &str, agent: &str) -> pb::RunThreadRequest {
    pb::RunThreadRequest { thread: new_thread(workflow, prompt, agent), ..Default::default() }
}
