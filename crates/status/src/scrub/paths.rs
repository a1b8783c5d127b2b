//! Rewrites absolute paths: those inside the working directory become relative to it, and the rest
//! keep only their last name.

const SEPARATORS: [char; 2] = ['/', '\\'];

pub fn relative(text: &str, root: &str) -> String {
    let (text, root) = (text.replace("file://", ""), root.trim_end_matches(SEPARATORS));
    let (mut out, mut rest) = (String::with_capacity(text.len()), text.as_str());
    while let Some(next) = rest.chars().next() {
        if !(opens_path(rest) && is_boundary(&out)) {
            out.push(next);
            rest = &rest[next.len_utf8()..];
            continue;
        }
        match rest.strip_prefix(root).filter(|_| !root.is_empty()) {
            Some(after) if after.starts_with(SEPARATORS) => {
                rest = after.trim_start_matches(SEPARATORS);
            }
            Some(after) if after.trim_start_matches('.').chars().next().is_none_or(ends_path) => {
                out.push('.');
                rest = after;
            }
            _ => {
                // Past a drive's colon.
                let from = rest.find(SEPARATORS).unwrap_or(0);
                let end = rest[from..].find(ends_path).map_or(rest.len(), |end| from + end);
                let name = rest[from..end].rsplit(SEPARATORS).find(|name| !name.is_empty());
                out.extend(["…/", name.unwrap_or_default()]);
                rest = &rest[end..];
            }
        }
    }
    out
}

fn opens_path(text: &str) -> bool {
    let mut letters = text.chars();
    match (letters.next(), letters.next(), letters.next()) {
        (Some('/'), Some(next), _) => next.is_alphanumeric() || matches!(next, '.' | '_'),
        (Some('~'), Some('/'), _) => true,
        (Some(drive), Some(':'), Some('\\' | '/')) => drive.is_ascii_uppercase(),
        _ => false,
    }
}

/// Whether a path can begin after this text, as it cannot in `and/or` or in a URL.
fn is_boundary(before: &str) -> bool {
    let mut letters = before.chars().rev();
    match (letters.next(), letters.next(), letters.next()) {
        (None, ..) => true,
        // An option such as `-I`.
        (Some(_), Some('-'), None | Some(' ')) => true,
        (Some('*'), Some('*'), None | Some(' ')) => true,
        (Some(last), ..) => !last.is_ascii_alphanumeric() && !"./\\_-*~)]}…".contains(last),
    }
}

fn ends_path(letter: char) -> bool {
    letter.is_whitespace() || "\"'`()[]{}<>,;:|".contains(letter)
}
