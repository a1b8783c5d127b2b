//! Status documents, as people see them.

use console::Style;
use threadle_client::pb::{self, StatusSource, WorkState};
use threadle_status::state_word;

use super::{Table, details, text, time};

const PHASE_COLUMNS: usize = 12;
const GOAL_COLUMNS: usize = 28;

fn state_style(state: WorkState) -> Style {
    match state {
        WorkState::Blocked => Style::new().yellow(),
        WorkState::Running => Style::new().cyan(),
        WorkState::Finished => Style::new().green(),
        WorkState::Idle | WorkState::Unspecified => Style::new(),
    }
}

fn source_name(source: StatusSource) -> &'static str {
    match source {
        StatusSource::Record | StatusSource::Unspecified => "the record",
        StatusSource::Light => "a light update",
        StatusSource::Refresh => "a full refresh",
        StatusSource::Deep => "a deep pull",
        StatusSource::Takeover => "a takeover",
    }
}

pub fn table(statuses: &[pb::StatusDocument]) -> String {
    let mut table = Table::new(["PROJECT", "ID", "STATE", "GOAL", "PHASE", "UPDATED", "LATEST"]);
    for status in statuses {
        let news = [&status.progress, &status.next_step].into_iter().find(|it| !it.is_empty());
        let row = table.row([
            &status.project,
            text::short(&status.id),
            &state_word(status.state()),
            &text::clipped(&status.goal, GOAL_COLUMNS),
            &text::clipped(&status.phase, PHASE_COLUMNS),
            &time::ago(status.updated_at),
            status.blockers.first().or(news).map_or("", String::as_str),
        ]);
        row.style(2, state_style(status.state()));
    }
    table.render()
}

pub fn document(status: &pb::StatusDocument) -> String {
    let updated =
        format!("{}, from {}", time::dated(status.updated_at), source_name(status.updated_from()));
    let fields = details(&[
        ("id", &status.id),
        ("name", &status.display_name),
        ("project", &status.project),
        ("folder", &status.folder),
        ("device", &status.device),
        ("state", &state_word(status.state())),
        ("goal", &status.goal),
        ("phase", &status.phase),
        ("progress", &status.progress),
        ("architecture", &status.architecture),
        ("blockers", &status.blockers.join("\n")),
        ("next step", &status.next_step),
        ("key files", &status.key_files.join("\n")),
        ("key commands", &status.key_commands.join("\n")),
        ("budget", &status.budget),
        ("risks", &status.risks.join("\n")),
        ("updated", &updated),
        ("refreshed", &time::dated(status.refreshed_at)),
        ("usage", &text::tokens(status.usage)),
        ("upkeep", &text::tokens(status.upkeep_usage)),
    ]);
    let mut events = Table::new(["WHEN", "EVENT", "FROM", "SUMMARY"]);
    for event in &status.events {
        let kind = match event.count {
            0 | 1 => event.kind.clone(),
            count => format!("{} ×{count}", event.kind),
        };
        events.row([&time::ago(event.at), &kind, source_name(event.source()), &event.summary]);
    }
    text::joined(&[&fields, &events.render()], "\n")
}

/// What some upkeep cost, in a sentence.
pub fn cost(usage: Option<pb::Usage>) -> String {
    match text::tokens(usage).as_str() {
        "" => "Upkeep used no tokens.".to_owned(),
        tokens => format!("Upkeep used {tokens}."),
    }
}
