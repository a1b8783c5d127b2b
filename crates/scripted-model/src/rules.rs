//! The rules by which each provider refuses a history.

use std::collections::HashSet;

use serde_json::Value;

fn assert_not_blank(text: &Value) {
    assert!(!text.as_str().expect("a text").trim().is_empty());
}

fn assert_fresh<'a>(id: &'a Value, seen: &mut HashSet<&'a str>) {
    let id = id.as_str().expect("a text");
    assert!(!id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
    assert!(seen.insert(id));
}

/// Panics unless the API would accept these messages.
pub fn assert_valid_for_anthropic(messages: &[Value]) {
    let (mut ids, mut open) = (HashSet::new(), Vec::new());
    assert_eq!(messages.len() % 2, 1);
    for (message, role) in messages.iter().zip(["user", "assistant"].into_iter().cycle()) {
        assert_eq!(message["role"], role);
        let blocks = message["content"].as_array().expect("a list");
        assert_ne!(blocks.last().expect("a block")["type"], "thinking");
        let (results, rest) = blocks.split_at(open.len());
        assert!(results.iter().map(|block| &block["tool_use_id"]).eq(open.drain(..)));
        for block in rest {
            match (role, block["type"].as_str().expect("a text")) {
                (_, "text") => assert_not_blank(&block["text"]),
                ("assistant", "thinking") => assert_not_blank(&block["signature"]),
                ("assistant", "tool_use") => {
                    assert!(block["input"].is_object());
                    assert_fresh(&block["id"], &mut ids);
                    open.push(&block["id"]);
                }
                misplaced => panic!("{misplaced:?}"),
            }
        }
    }
}

/// Likewise, for the messages after the system prompt.
pub fn assert_valid_for_openai(messages: &[Value]) {
    let (mut ids, mut open, mut previous) = (HashSet::new(), Vec::new(), "assistant");
    for message in messages {
        let role = message["role"].as_str().expect("a text");
        if role == "tool" {
            assert_eq!(&message["tool_call_id"], open.remove(0));
        } else {
            assert!(open.is_empty() && role != previous && role != "system");
        }
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            let arguments = call["function"]["arguments"].as_str().expect("a text");
            assert!(serde_json::from_str::<Value>(arguments).expect("JSON").is_object());
            assert_fresh(&call["id"], &mut ids);
            open.push(&call["id"]);
        }
        if message.get("tool_calls").is_none() {
            assert_not_blank(&message["content"]);
        }
        previous = role;
    }
    assert!(open.is_empty() && previous != "assistant");
}
