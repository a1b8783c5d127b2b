//! Small values as people read them. The templates call these.

use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use askama::Template;
use askama::filters::HtmlSafe;
use serde::Serialize;
use threadle_client::pb;

/// How many colours the style sheet has for roles and agents.
const HUES: usize = 6;

/// Markup that a template includes as it is. Any text in it has been escaped.
#[derive(Clone, Default, Serialize)]
pub struct Html(pub(super) String);

impl Html {
    pub fn of(template: &impl Template) -> Self {
        Self(template.render().expect("a template only formats texts and numbers"))
    }
}

impl fmt::Display for Html {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl HtmlSafe for Html {}

/// `running` for `THREAD_STATE_RUNNING`.
pub fn word(variant: &str) -> String {
    variant.splitn(3, '_').last().unwrap_or_default().replace('_', " ").to_lowercase()
}

/// The class that gives a state its colour.
pub fn tone(variant: &str) -> &'static str {
    match word(variant).as_str() {
        "running" | "open" => "busy",
        "ended" | "finished" | "revised" | "active" => "good",
        "suspended" | "blocked" | "paused" | "awaiting approval" => "warn",
        "failed" | "rejected" => "bad",
        _ => "calm",
    }
}

/// A badge for the name of an enum's variant.
pub fn state(variant: &'static str) -> Html {
    Html(format!(r#"<span class="badge {}">{}</span>"#, tone(variant), word(variant)))
}

/// The class that gives a name a colour of its own, the same on every page.
pub fn hue(name: &str) -> String {
    // These factors keep common roles apart: writer, reviewer, planner, developer and tester.
    let hash = name.bytes().fold(0, |hash, byte| (hash * 28 + usize::from(byte)) % 251);
    format!("hue-{}", hash % HUES)
}

pub fn initial(name: &str) -> String {
    name.chars().take(1).flat_map(char::to_uppercase).collect()
}

/// As much of an id as people type.
pub fn short(id: &str) -> &str {
    &id[..id.floor_char_boundary(10)]
}

pub fn clip(text: &str, characters: usize) -> Cow<'_, str> {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// How long ago, with the exact time as its tooltip.
pub fn ago(time: &Option<pb::Timestamp>) -> Html {
    let Some(time) = time else { return Html::default() };
    let time = UNIX_EPOCH + Duration::from_secs(u32::try_from(time.seconds).unwrap_or(0).into());
    let age = match time.elapsed().unwrap_or_default().as_secs() {
        0..60 => "just now".to_owned(),
        seconds @ 60..3600 => format!("{} min ago", seconds / 60),
        seconds @ 3600..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    };
    let exact = humantime::format_rfc3339_seconds(time);
    Html(format!(r#"<time datetime="{exact}" title="{exact}">{age}</time>"#))
}

pub fn took(duration: &Option<pb::Duration>) -> String {
    let duration: Duration = duration.and_then(|it| it.try_into().ok()).unwrap_or_default();
    match duration.as_secs() {
        0 => format!("{} ms", duration.as_millis()),
        1..60 => format!("{:.1} s", duration.as_secs_f64()),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}

/// Empty if no model was called.
pub fn tokens(usage: &Option<pb::Usage>) -> String {
    match usage.filter(|usage| usage.input_tokens > 0 || usage.output_tokens > 0) {
        Some(usage) => {
            format!("{} tokens in, {} out", amount(usage.input_tokens), amount(usage.output_tokens))
        }
        None => String::new(),
    }
}

pub fn amount(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// `1 step`, `2 steps`.
pub fn count(number: impl fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// A fraction from 0 to 1 as a whole percentage.
pub fn percent(fraction: &f64) -> String {
    format!("{:.0}%", fraction * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_clipped_between_characters_and_only_if_it_is_too_long() {
        assert_eq!(clip("åäö", 2), "åä…");
        assert_eq!(clip("åäö", 3), "åäö");
    }

    #[test]
    fn a_state_is_named_without_its_enum() {
        assert_eq!(word(pb::ReflectionState::AwaitingApproval.as_str_name()), "awaiting approval");
        assert_eq!(tone(pb::ThreadState::Suspended.as_str_name()), "warn");
    }
}
