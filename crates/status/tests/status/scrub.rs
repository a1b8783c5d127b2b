use proptest::prelude::*;
use threadle_status::line;

const ROOT: &str = "/home/ann/my app";

#[test]
fn paths_become_relative_or_keep_only_their_name() {
    for (text, clean) in [
        ("edited /home/ann/my app/src/a.rs, twice", "edited src/a.rs, twice"),
        ("cd '/home/ann/my app' && ls", "cd '.' && ls"),
        ("read `/etc/ssl/cert.pem` and ~/notes/x.md", "read `…/cert.pem` and …/x.md"),
        ("cc -I/usr/include >/tmp/log", "cc -I…/include >…/log"),
        ("PATH=/opt/a/bin:/usr/bin", "PATH=…/bin:…/bin"),
        (r"in C:\Users\ann\a.txt or file:///srv/b.txt", "in …/a.txt or …/b.txt"),
        ("and/or 1/2 https://example.com/a/b ./x", "and/or 1/2 https://example.com/a/b ./x"),
    ] {
        assert_eq!(line(text, ROOT), clean);
    }
}

#[test]
fn keys_are_hidden_by_their_shape_or_their_name() {
    for (text, clean) in [
        ("use sk-made-up-for-a-test.", "use [hidden]."),
        ("API_KEY=abc make", "API_KEY=[hidden] make"),
        ("PGPASSWORD='two words' psql", "PGPASSWORD=[hidden] psql"),
        ("login --token abc --quiet", "login --token [hidden] --quiet"),
        ("-H 'Authorization: Bearer abc' x", "-H 'Authorization: Bearer [hidden] x"),
        (r#"{"secret": "abc", "n": 1}"#, r#"{"secret": [hidden] "n": 1}"#),
        ("the password is abc", "the password is [hidden]"),
        ("postgres://ann:abc@db/app", "postgres://[hidden]@db/app"),
        ("got 0123456789abcdef0123456789abcdef", "got [hidden]"),
        ("a\n-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----\nb", "a b"),
        ("500 tokens, and the key point of Key::new", "500 tokens, and the key point of Key::new"),
    ] {
        assert_eq!(line(text, ROOT), clean);
    }
}

#[test]
fn diffs_and_code_are_left_out_and_lists_are_not() {
    let diff =
        "diff --git a/x b/x\r\nindex 1..2\r\n--- a/x\r\n+++ b/x\r\n@@ -1 +1 @@\r\n-old\r\n+new";
    assert_eq!(line(&format!("Fixed:\r\n{diff}\r\nDone."), ROOT), "Fixed: Done.");
    assert_eq!(line("See\n```rust\nfn a() {}\n```\n- one\n- two", ROOT), "See - one - two");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_becomes_one_short_line(text in "(\\PC|[\n\r\t\x1b/\\\\:=~'\" ]){0,600}") {
        let clean = line(&text, ROOT);
        prop_assert!(clean.chars().count() <= 300 && !clean.contains(char::is_control));
    }

    #[test]
    fn neither_a_key_nor_a_path_survives_among_other_words(
        before in "[a-z ]{0,320}",
        after in "[a-z .,]{0,40}",
        (open, close) in prop::sample::select(vec![("", ""), ("(", ")"), ("`", "`"), ("x=", ";")]),
    ) {
        let around = |it: &str| line(&format!("{before} {open}{it}{close} {after}"), ROOT);
        prop_assert!(!around("ghp_000000000000").contains('0'));
        prop_assert!(!around("/srv0/deep/file").contains('0'));
    }
}
