//! Reads the side assistant's JSON. A wrong note is worse than a missed one, so anything but one
//! clear object that says `info` and holds a memory is only an answer.

use serde::Deserialize;

#[derive(Debug, PartialEq, Eq)]
pub struct Verdict {
    pub answer: String,
    /// Empty for a question.
    pub note: String,
}

#[derive(Deserialize)]
struct Reply {
    kind: String,
    answer: Option<String>,
    memory: Option<String>,
}

impl Verdict {
    pub fn answer(text: &str) -> Self {
        Self { answer: text.trim().to_owned(), note: String::new() }
    }
}

pub fn read(text: &str) -> Verdict {
    // A fence or a preface may surround the object. A second object makes this slice invalid.
    let said = text.rsplit_once("</think>").map_or(text, |(_, said)| said);
    let object = said.find('{').zip(said.rfind('}')).and_then(|(start, end)| said.get(start..=end));
    let Some(reply) = object.and_then(|object| serde_json::from_str::<Reply>(object).ok()) else {
        return Verdict::answer(text);
    };
    let (answer, memory) = (reply.answer.unwrap_or_default(), reply.memory.unwrap_or_default());
    if reply.kind.trim().eq_ignore_ascii_case("info") && !memory.trim().is_empty() {
        return Verdict { note: memory.trim().to_owned(), ..Verdict::answer(&answer) };
    }
    Verdict::answer(if answer.trim().is_empty() { text } else { &answer })
}

/// As much of the `answer` field as an unfinished reply has.
pub fn answer_so_far(text: &str) -> String {
    /// The length of the longest escape, a surrogate pair.
    const ESCAPE: usize = 12;
    let value =
        text.split_once("\"answer\"").and_then(|(_, rest)| rest.trim_start().strip_prefix(':'));
    let value = value.unwrap_or_default().trim_start();
    let closed_at = |end: usize| {
        let closed = format!("{}\"", value.get(..end)?);
        String::deserialize(&mut serde_json::Deserializer::from_str(&closed)).ok()
    };
    (value.len().saturating_sub(ESCAPE)..=value.len()).rev().find_map(closed_at).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const INFO: &str =
        r#"{"kind": "info", "answer": "Ok \"\ud83d\ude00\" 好", "memory": "It is done."}"#;

    #[test]
    fn a_fence_or_a_preface_does_not_hide_the_verdict() {
        for reply in [
            INFO.to_owned(),
            format!("Sure:\r\n```json\r\n{INFO}\r\n```"),
            format!("<think>{{?}}</think>{INFO}"),
        ] {
            assert_eq!(read(&reply).note, "It is done.", "{reply}");
        }
    }

    #[test]
    fn nothing_doubtful_becomes_a_note() {
        for reply in [
            &format!("{INFO} or {INFO}"),
            r#"{"kind": "info", "answer": "Ok", "memory": " "}"#,
            r#"{"kind": "info", "answer": "Ok", "memory": 7}"#,
            r#"{"kind": "question", "answer": "Ok", "memory": "x"}"#,
            r#"{"kind": "note", "answer": "Ok", "memory": "x"}"#,
            "} info {",
        ] {
            let verdict = read(reply);
            assert!(verdict.note.is_empty() && !verdict.answer.is_empty(), "{reply}");
        }
    }

    #[test]
    fn a_reply_cut_anywhere_gives_no_note_and_a_start_of_its_answer() {
        let whole = read(INFO).answer;
        for (end, _) in INFO.char_indices() {
            assert_eq!(read(&INFO[..end]).note, "");
            assert!(whole.starts_with(&answer_so_far(&INFO[..end])), "{}", &INFO[..end]);
        }
        assert_eq!(answer_so_far(r#"{"answer": "Ok \u00"#), "Ok ");
        assert_eq!(answer_so_far(INFO), whole);
    }
}
