//! The handoff card: a status document as the first thing that a new agent reads.

use std::fmt::Write;

use threadle_proto::pb;

const EVENTS: usize = 5;

/// Its first line is a title. Each of the document's texts is one line, so none can pose as a
/// heading.
pub fn card(status: &pb::StatusDocument, instructions: &str) -> String {
    let mut text = format!(
        "Take over: {}\n\nYou are going on with the work of {} ({}), in the project {}. This card \
         is its agent's report, which may be wrong or out of date: check it against the files.\n",
        status.goal, status.display_name, status.id, status.project
    );
    let latest = &status.events[status.events.len().saturating_sub(EVENTS)..];
    let events: Vec<_> = latest.iter().map(|event| event.summary.clone()).collect();
    let one = std::slice::from_ref;
    let sections = [
        ("Goal", one(&status.goal)),
        ("Phase", one(&status.phase)),
        ("Progress", one(&status.progress)),
        ("Architecture", one(&status.architecture)),
        ("Blockers", &status.blockers),
        ("Next step", one(&status.next_step)),
        ("Key files", &status.key_files),
        ("Key commands", &status.key_commands),
        ("Latest events", &events),
    ];
    for (heading, lines) in sections {
        if lines.iter().any(|line| !line.is_empty()) {
            let _ = write!(text, "\n## {heading}\n- {}\n", lines.join("\n- "));
        }
    }
    if !instructions.trim().is_empty() {
        let _ = write!(text, "\n## Instructions\n{}\n", instructions.trim());
    }
    text
}
