//! United Workforce's public workflow files, unchanged.

use threadle_tests::{Home, shared};

use crate::common::{state, text};

#[test]
fn every_public_workflow_validates_and_rehearses_to_its_end_and_can_be_poked_and_asked() {
    let Some(folder) = shared("workflows") else { return };
    let home = Home::new("default_agent = 'rehearsal'");
    let names = [
        "analyze-topic",
        "brainstorm",
        "debate",
        "eval-simple",
        "socratic-questioning",
        "solve-issue",
    ];
    for name in names {
        let file = format!("'{}/{name}.yaml'", folder.display());
        assert_eq!(home.json(&format!("workflow validate {file}"))["valid"], true);
        let thread = home.json(&format!("run {file} -p 'A task.'"));
        assert_eq!(state(&thread), "ended", "{name}");
        let poked = home.json(&format!("thread poke {} -p Again.", text(&thread["id"])));
        assert_eq!(
            (&poked["state"], &poked["stepCount"]),
            (&thread["state"], &thread["stepCount"])
        );
        let answer = home.field(&format!("step ask {} -p Why?", text(&poked["head"])), "/answer");
        assert!(answer.contains("rehearsal") && answer.contains("Why?"), "{answer}");
    }
}
