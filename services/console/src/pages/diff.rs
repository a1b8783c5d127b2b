//! What a poke changed, between two revisions of a step.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

/// After this long the diff is coarser, and still right.
const EFFORT: Duration = Duration::from_millis(100);
/// Texts that have less than this in common are easier to compare by lines than by words.
const ALIKE: f32 = 0.6;

pub struct Change {
    /// The element that shows it: `ins`, `del` or `span`.
    pub element: &'static str,
    pub text: String,
}

pub fn changes(old: &str, new: &str) -> Vec<Change> {
    let mut config = TextDiff::configure();
    let by_words = config.timeout(EFFORT).diff_words(old, new);
    let diff = if by_words.ratio() < ALIKE { config.diff_lines(old, new) } else { by_words };
    // Each run is what was removed, what was added, and what stayed after that.
    let mut runs = Vec::<[String; 3]>::new();
    for change in diff.iter_all_changes() {
        let is_kept = change.tag() == ChangeTag::Equal;
        if runs.last().is_none_or(|[.., kept]| !is_kept && !kept.is_empty() && kept != " ") {
            runs.push(Default::default());
        }
        let [removed, added, kept] = runs.last_mut().expect("there is a run");
        if !is_kept && !kept.is_empty() {
            // A space alone does not split a change, or a new phrase would be shown word by word.
            removed.push_str(kept);
            added.push_str(&std::mem::take(kept));
        }
        match change.tag() {
            ChangeTag::Delete => removed.push_str(change.value()),
            ChangeTag::Insert => added.push_str(change.value()),
            ChangeTag::Equal => kept.push_str(change.value()),
        }
    }
    let parts = runs.into_iter().flat_map(|run| ["del", "ins", "span"].into_iter().zip(run));
    parts
        .filter(|(_, text)| !text.is_empty())
        .map(|(element, text)| Change { element, text })
        .collect()
}

#[cfg(test)]
mod tests {
    fn marked(old: &str, new: &str) -> Vec<String> {
        super::changes(old, new).iter().map(|it| format!("{} {}", it.element, it.text)).collect()
    }

    #[test]
    fn an_edit_is_shown_by_words_and_a_rewrite_by_lines() {
        assert_eq!(
            marked("a b c d e", "a b x y e"),
            ["span a b ", "del c d", "ins x y", "span  e"]
        );
        assert_eq!(marked("a b c\n", "x y z\n"), ["del a b c\n", "ins x y z\n"]);
    }
}
