//! Replaces what looks like a key, a token or a password.

pub const HIDDEN: &str = "[hidden]";

const PREFIXES: [&str; 16] = [
    "sk-",
    "sk_",
    "rk_",
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "hf_",
    "AKIA",
    "ASIA",
    "AIza",
    "eyJ",
];
/// How the names of secrets end.
const NAMES: [&str; 8] =
    ["key", "token", "secret", "password", "passwd", "passphrase", "credentials", "authorization"];
/// One more than a thread's id has.
const OPAQUE_CHARS: usize = 25;

/// The text's words, joined by spaces, up to the first that lies beyond `chars` characters.
pub fn without(text: &str, chars: usize) -> String {
    let (mut out, mut words) = (Vec::<String>::new(), text.split_whitespace());
    let (mut before, mut length) = (["", ""], 0);
    while let Some(word) = words.next().filter(|_| length <= chars + 1) {
        let value = if is_announced(before, word) { Some(0) } else { assigned_at(word) };
        let shown = match value {
            Some(start) => {
                // A quoted value may have spaces in it.
                let quote = word[start..].chars().next().filter(|it| matches!(it, '"' | '\''));
                if let Some(quote) = quote.filter(|&it| word[start..].matches(it).count() == 1) {
                    words.find(|later| later.contains(quote));
                }
                without_shapes(&word[..start]) + HIDDEN
            }
            None => without_shapes(word),
        };
        length += shown.chars().count() + 1;
        out.push(shown);
        before = [before[1], word];
    }
    out.join(" ")
}

pub fn names_secret(text: &str) -> bool {
    let name = text.trim_end_matches(['"', '\'', '`', '\\', '*']).as_bytes();
    NAMES.iter().any(|end| {
        let start = name.len().checked_sub(end.len());
        start.is_some_and(|start| name[start..].eq_ignore_ascii_case(end.as_bytes()))
    })
}

/// Whether the two words before this one say that it is a secret.
fn is_announced([earlier, last]: [&str; 2], word: &str) -> bool {
    let is = |word: &str, name| word.trim_matches(['"', '\'']).eq_ignore_ascii_case(name);
    let is_header = earlier.strip_suffix(':').is_some_and(names_secret);
    let is_scheme = |word| ["bearer", "basic", "token"].iter().any(|name| is(word, name));
    match last {
        _ if is(last, "bearer") || (is_header && is_scheme(last)) => true,
        _ if is_scheme(word) => false,
        "=" | ":" | ":=" => names_secret(earlier),
        "is" => is(earlier, "password"),
        "-u" | "--user" => word.contains(':'),
        _ if last.starts_with('-') && !last.contains('=') => names_secret(last),
        _ => last.strip_suffix([':', '=']).is_some_and(names_secret),
    }
}

/// Where the value begins in a word such as `TOKEN=value`.
fn assigned_at(word: &str) -> Option<usize> {
    let mut starts = word.match_indices(['=', ':']).map(|(at, _)| at + 1);
    starts.find(|&start| {
        let value = &word[start..];
        !value.is_empty() && !value.starts_with([':', '=']) && names_secret(&word[..start - 1])
    })
}

/// A word without its URL's password, and without whatever has the shape of a key.
fn without_shapes(word: &str) -> String {
    let (mut out, mut rest) = (String::new(), word);
    if let Some((scheme, after)) = word.split_once("://")
        && let Some(at) = after.split('/').next().and_then(|authority| authority.rfind('@'))
    {
        out.extend([scheme, "://", HIDDEN]);
        rest = &after[at..];
    }
    let is_part = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-');
    for piece in rest.split_inclusive(|letter| !is_part(letter)) {
        let run = piece.trim_end_matches(|letter| !is_part(letter));
        out.extend([if is_key(run) { HIDDEN } else { run }, &piece[run.len()..]]);
    }
    out
}

fn is_key(run: &str) -> bool {
    let is_opaque = |part: &str| {
        part.len() >= OPAQUE_CHARS
            && part.contains(|it: char| it.is_ascii_digit())
            && part.contains(|it: char| it.is_ascii_alphabetic())
    };
    PREFIXES.iter().any(|prefix| run.strip_prefix(prefix).is_some_and(|rest| rest.len() >= 8))
        || run.split(['_', '-']).any(is_opaque)
}
